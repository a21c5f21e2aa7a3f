// What the extension needs of the operating system: POSIX, or Windows.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int64_t nanoseconds(void);
void yield_thread(void);
// Once: says what each thread does with its number, and what a forked child must do first.
void prepare_threads(void (*work)(intptr_t), void (*in_forked_child)(void));
// The thread gets no signals. If the system refuses it, nothing happens.
void start_thread(intptr_t number);

// The one lock of the thread pool, and its condition variable.
void lock_pool(void);
void unlock_pool(void);
void wait_in_pool(void);
void wake_pool(void);

// One pointer for each thread, from `allocate_aligned`, which is freed when the thread ends.
bool start_thread_storage(void);
void *thread_storage(void);
bool set_thread_storage(void *block);

enum { ALIGNMENT = 64 };
void *allocate_aligned(size_t size);
void free_aligned(void *block);

// Large regions, whose pages take memory only once they are touched.
enum { HUGE_PAGE = 2 << 20 };
size_t region_bytes(void);
size_t page_bytes(void);
void *map_region(size_t size);
void unmap_region(void *start, size_t size);
void discard_pages(void *start, size_t size);
void trim_heap(void);
