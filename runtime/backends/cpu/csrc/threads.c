// A caller posts its job in a free slot and works on it; idle workers join in.
//
// A job's work items are divided into parts. Each thread starts with the same part of every job, so
// the rows that it wrote in one kernel are in its cache for the next. It then steals from the rest.
#include "threads.h"

#include "system.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MAX_JOBS = 16,
    MAX_WORKERS = 255,
    MAX_PARTS = 32,
    // Waking a thread costs more than most gaps between two kernels, so a worker waits this long
    // before it sleeps.
    SPIN_NANOSECONDS = 1000000,
    SPINS_PER_YIELD = 64,
};

typedef struct {
    _Alignas(64) _Atomic(Index) next;
    Index end;
} Part;

typedef struct {
    _Alignas(64) atomic_bool taken; // By a caller, from before it posts until all helpers left.
    atomic_bool open;
    atomic_int helpers;
    int max_helpers, part_count;
    Index least, grain;
    Task task;
    const void *job;
    Part parts[MAX_PARTS];
} Slot;

static Slot slots[MAX_JOBS];
static atomic_uint jobs_posted;
static atomic_int workers, sleepers;

#if defined(__x86_64__)
static void relax(void) { __builtin_ia32_pause(); }
void restore_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
uint64_t flush_denormals(void) {
    uint64_t mode = __builtin_ia32_stmxcsr();
    restore_float_mode(mode | 0x8040); // Flush to zero; denormals are zero.
    return mode;
}
#elif defined(__aarch64__)
static void relax(void) { __asm__ volatile("yield"); }
void restore_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
uint64_t flush_denormals(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    restore_float_mode(mode | 1 << 24);
    return mode;
}
#else
static void relax(void) {}
void restore_float_mode(uint64_t mode) { (void)mode; }
uint64_t flush_denormals(void) { return 0; }
#endif

// One iteration of a spin wait. It yields now and then, in case threads outnumber cores.
static bool spin(unsigned *spins) {
    relax();
    bool yields = ++*spins % SPINS_PER_YIELD == 0;
    if (yields)
        yield_thread();
    return yields;
}

// Half of what is left of the part, within the job's limits.
static Index next_size(const Slot *slot, const Part *part) {
    if (slot->least == slot->grain)
        return slot->grain;
    return max_index(slot->least, min_index((part->end - part->next) / 2, slot->grain));
}

static void work_on(Slot *slot, int thread) {
    for (int i = 0; i < slot->part_count; i++) {
        Part *part = &slot->parts[(thread + i) % slot->part_count];
        for (;;) {
            const Index size = next_size(slot, part), begin = atomic_fetch_add(&part->next, size);
            if (begin >= part->end)
                break;
            slot->task(slot->job, begin, min_index(begin + size, part->end));
        }
    }
}

static void wait_for_job(unsigned seen) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned spins = 0; jobs_posted == seen;) {
        if (spin(&spins) && nanoseconds() > deadline) {
            lock_pool();
            sleepers++;
            while (jobs_posted == seen)
                wait_in_pool();
            sleepers--;
            unlock_pool();
        }
    }
}

static void worker(intptr_t number) {
    if (!thread_scratch())
        return; // The others do its share.
    flush_denormals();
    for (;;) {
        unsigned seen = jobs_posted;
        for (Slot *slot = slots; slot < slots + MAX_JOBS; slot++) {
            if (!slot->open)
                continue;
            // While a helper is counted, the caller cannot leave, so an open job stays valid.
            int others = slot->helpers++;
            if (slot->open && others < slot->max_helpers)
                work_on(slot, (int)number);
            slot->helpers--;
        }
        wait_for_job(seen);
    }
}

// A forked child has none of its parent's threads.
static void forget_workers(void) {
    memset(slots, 0, sizeof slots);
    workers = sleepers = 0;
}

bool start_pool(void) {
    prepare_threads(worker, forget_workers);
    return start_thread_storage();
}

// It is not on the stack, since a caller's thread may have a small one. Only the pages that a
// kernel touches take memory.
void *thread_scratch(void) {
    void *scratch = thread_storage();
    if (scratch || !(scratch = allocate_aligned(SCRATCH_BYTES)) || set_thread_storage(scratch))
        return scratch;
    free_aligned(scratch);
    return NULL;
}

// If the system refuses a thread, the others do its share.
static void start_workers(int wanted) {
    lock_pool();
    for (; workers < wanted; workers++)
        start_thread(workers + 1);
    unlock_pool();
}

static Slot *take_slot(void) {
    for (Slot *slot = slots; slot < slots + MAX_JOBS; slot++)
        if (!atomic_exchange(&slot->taken, true))
            return slot;
    return NULL;
}

void parallel_for(int threads, Index count, Index grain, Task task, const void *job) {
    parallel_for_guided(threads, count, grain, grain, task, job);
}

void parallel_for_guided(int threads, Index count, Index least, Index grain, Task task,
                         const void *job) {
    int helpers = (int)min_index(min_index(threads, divide_up(count, least)) - 1, MAX_WORKERS);
    Slot *slot = helpers > 0 ? take_slot() : NULL;
    if (!slot) {
        for (Index begin = 0; begin < count; begin += grain)
            task(job, begin, min_index(begin + grain, count));
        return;
    }
    if (workers < helpers)
        start_workers(helpers);
    const Index pieces = divide_up(count, least), parts = min_index(helpers + 1, MAX_PARTS);
    for (Index i = 0; i < parts; i++) {
        slot->parts[i].next = pieces * i / parts * least;
        slot->parts[i].end = min_index(pieces * (i + 1) / parts * least, count);
    }
    slot->part_count = (int)parts;
    slot->max_helpers = helpers;
    slot->grain = grain;
    slot->least = least;
    slot->task = task;
    slot->job = job;
    slot->open = true;
    jobs_posted++;
    if (sleepers) {
        lock_pool();
        wake_pool();
        unlock_pool();
    }
    work_on(slot, 0);
    slot->open = false;
    for (unsigned spins = 0; slot->helpers;)
        spin(&spins);
    slot->taken = false;
}
