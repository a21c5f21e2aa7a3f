#ifndef _WIN32
#include "system.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { STACK_BYTES = 1 << 20, REGION_BYTES = 1 << 30, REGIONS_IN_A_LIMIT = 32 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static pthread_key_t key;
static void (*thread_work)(intptr_t), (*after_fork)(void);

int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void yield_thread(void) { sched_yield(); }

static void *run_thread(void *number) {
    thread_work((intptr_t)number);
    return NULL;
}

static void start_child(void) {
    pthread_mutex_init(&mutex, NULL);
    pthread_cond_init(&wake, NULL);
    after_fork();
}

void prepare_threads(void (*work)(intptr_t), void (*in_forked_child)(void)) {
    thread_work = work, after_fork = in_forked_child;
    pthread_atfork(NULL, NULL, start_child);
}

void start_thread(intptr_t number) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigset_t all, previous; // Signals are for Python's threads.
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    pthread_create(&thread, &attributes, run_thread, (void *)number);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
}

void lock_pool(void) { pthread_mutex_lock(&mutex); }
void unlock_pool(void) { pthread_mutex_unlock(&mutex); }
void wait_in_pool(void) { pthread_cond_wait(&wake, &mutex); }
void wake_pool(void) { pthread_cond_broadcast(&wake); }

bool start_thread_storage(void) { return !pthread_key_create(&key, free); }
void *thread_storage(void) { return pthread_getspecific(key); }
bool set_thread_storage(void *block) { return !pthread_setspecific(key, block); }

void *allocate_aligned(size_t size) {
    void *block;
    return posix_memalign(&block, ALIGNMENT, size) ? NULL : block;
}

void free_aligned(void *block) { free(block); }

// Unused address space is free, unless `ulimit -v` or `-d` counts it. A large region would then
// leave none for the host program's threads and libraries.
size_t region_bytes(void) {
    const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
    size_t size = REGION_BYTES;
    struct rlimit limit;
    for (int i = 0; i < 2; i++)
        if (!getrlimit(resources[i], &limit) && limit.rlim_cur / REGIONS_IN_A_LIMIT < size)
            size = (limit.rlim_cur / REGIONS_IN_A_LIMIT / HUGE_PAGE + 1) * HUGE_PAGE;
    return size;
}

size_t page_bytes(void) { return sysconf(_SC_PAGESIZE); }

void *map_region(size_t size) {
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
#ifdef MADV_HUGEPAGE
    madvise(start, size, MADV_HUGEPAGE);
#endif
    return start;
}

void unmap_region(void *start, size_t size) { munmap(start, size); }
void discard_pages(void *start, size_t size) { madvise(start, size, MADV_DONTNEED); }

void trim_heap(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
#endif
