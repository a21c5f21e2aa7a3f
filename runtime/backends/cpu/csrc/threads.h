// The one pool of worker threads, which any number of callers share.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef ptrdiff_t Index;

bool start_pool(void); // Once, before all else.

// Does the items from `begin` up to `end` of some job.
typedef void (*Task)(const void *job, Index begin, Index end);

// Runs `task` over [0, count) in pieces of `grain` items, on at most `threads` threads, of which
// the caller is one. The pieces do not depend on the number of threads.
void parallel_for(int threads, Index count, Index grain, Task task, const void *job);

// Guided scheduling: the ranges shrink from `grain` to about `least` as the work runs out, so that
// the threads end together. Where they are cut depends on timing, and so must change no result.
void parallel_for_guided(int threads, Index count, Index least, Index grain, Task task,
                         const void *job);

// Returns this thread's aligned scratch buffer of SCRATCH_BYTES, or NULL if it cannot be allocated.
// No kernel runs on a thread that has none.
enum { SCRATCH_BYTES = 3 << 20 };
void *thread_scratch(void);

// Makes this thread treat denormals as zero, and returns the mode to restore afterwards.
uint64_t flush_denormals(void);
void restore_float_mode(uint64_t mode);

static inline Index min_index(Index a, Index b) { return a < b ? a : b; }
static inline Index max_index(Index a, Index b) { return a > b ? a : b; }
static inline Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
static inline Index round_up(Index a, Index b) { return divide_up(a, b) * b; }
