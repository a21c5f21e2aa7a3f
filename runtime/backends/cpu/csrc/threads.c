// A caller posts its job in a free slot and works on it; idle workers join in.
//
// A job's work items are divided into parts. Each thread starts with the same part of every job, so
// the rows that it wrote in one kernel are in its cache for the next. It then steals from the rest.
#include "threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

enum {
    MAX_JOBS = 16,
    MAX_WORKERS = 255,
    MAX_PARTS = 32,
    STACK_BYTES = 1 << 20,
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
    Index count, grain;
    Task task;
    const void *job;
    Part parts[MAX_PARTS];
} Slot;

static Slot slots[MAX_JOBS];
static atomic_uint jobs_posted;
static atomic_int workers, sleepers;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;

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
        sched_yield();
    return yields;
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void work_on(Slot *slot, int thread) {
    for (int i = 0; i < slot->part_count; i++) {
        Part *part = &slot->parts[(thread + i) % slot->part_count];
        Index begin;
        while ((begin = atomic_fetch_add(&part->next, slot->grain)) < part->end)
            slot->task(slot->job, begin, min_index(begin + slot->grain, slot->count));
    }
}

static void wait_for_job(unsigned seen) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned spins = 0; jobs_posted == seen;) {
        if (spin(&spins) && nanoseconds() > deadline) {
            pthread_mutex_lock(&mutex);
            sleepers++;
            while (jobs_posted == seen)
                pthread_cond_wait(&wake, &mutex);
            sleepers--;
            pthread_mutex_unlock(&mutex);
        }
    }
}

static void *worker(void *number) {
    if (!thread_scratch())
        return NULL; // The others do its share.
    flush_denormals();
    for (;;) {
        unsigned seen = jobs_posted;
        for (Slot *slot = slots; slot < slots + MAX_JOBS; slot++) {
            if (!slot->open)
                continue;
            // While a helper is counted, the caller cannot leave, so an open job stays valid.
            int others = slot->helpers++;
            if (slot->open && others < slot->max_helpers)
                work_on(slot, (int)(intptr_t)number);
            slot->helpers--;
        }
        wait_for_job(seen);
    }
    return NULL;
}

// A forked child has none of its parent's threads.
static void forget_workers(void) {
    memset(slots, 0, sizeof slots);
    workers = sleepers = 0;
    pthread_mutex_init(&mutex, NULL);
    pthread_cond_init(&wake, NULL);
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

// If the system refuses a thread, the others do its share.
static void start_workers(int wanted) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigset_t all, previous; // Signals are for Python's threads.
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_mutex_lock(&mutex);
    for (pthread_t thread; workers < wanted; workers++)
        pthread_create(&thread, &attributes, worker, (void *)(intptr_t)(workers + 1));
    pthread_mutex_unlock(&mutex);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
}

static Slot *take_slot(void) {
    for (Slot *slot = slots; slot < slots + MAX_JOBS; slot++)
        if (!atomic_exchange(&slot->taken, true))
            return slot;
    return NULL;
}

void parallel_for(int threads, Index count, Index grain, Task task, const void *job) {
    int helpers = (int)min_index(min_index(threads, divide_up(count, grain)) - 1, MAX_WORKERS);
    Slot *slot = helpers > 0 ? take_slot() : NULL;
    if (!slot) {
        for (Index begin = 0; begin < count; begin += grain)
            task(job, begin, min_index(begin + grain, count));
        return;
    }
    if (workers < helpers)
        start_workers(helpers);
    const Index pieces = divide_up(count, grain), parts = min_index(helpers + 1, MAX_PARTS);
    for (Index i = 0; i < parts; i++) {
        slot->parts[i].next = pieces * i / parts * grain;
        slot->parts[i].end = pieces * (i + 1) / parts * grain;
    }
    slot->part_count = (int)parts;
    slot->max_helpers = helpers;
    slot->count = count;
    slot->grain = grain;
    slot->task = task;
    slot->job = job;
    slot->open = true;
    jobs_posted++;
    if (sleepers) {
        pthread_mutex_lock(&mutex);
        pthread_cond_broadcast(&wake);
        pthread_mutex_unlock(&mutex);
    }
    work_on(slot, 0);
    slot->open = false;
    for (unsigned spins = 0; slot->helpers;)
        spin(&spins);
    slot->taken = false;
}
