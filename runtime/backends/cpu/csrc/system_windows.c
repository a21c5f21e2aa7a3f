#ifdef _WIN32
#include "system.h"

#include <malloc.h>
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

// Windows counts a whole region against the page file, touched or not.
enum { STACK_BYTES = 1 << 20, REGION_BYTES = 128 << 20 };

static SRWLOCK lock = SRWLOCK_INIT;
static CONDITION_VARIABLE wake = CONDITION_VARIABLE_INIT;
static DWORD slot;
static void (*thread_work)(intptr_t);

int64_t nanoseconds(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (int64_t)(1e9 * ticks.QuadPart / rate.QuadPart);
}

void yield_thread(void) { SwitchToThread(); }

static DWORD WINAPI run_thread(void *number) {
    thread_work((intptr_t)number);
    return 0;
}

void prepare_threads(void (*work)(intptr_t),
                     __attribute__((unused)) void (*in_forked_child)(void)) {
    thread_work = work;
}

void start_thread(intptr_t number) {
    const HANDLE thread = CreateThread(NULL, STACK_BYTES, run_thread, (void *)number,
                                       STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread)
        CloseHandle(thread);
}

void lock_pool(void) { AcquireSRWLockExclusive(&lock); }
void unlock_pool(void) { ReleaseSRWLockExclusive(&lock); }
void wait_in_pool(void) { SleepConditionVariableSRW(&wake, &lock, INFINITE, 0); }
void wake_pool(void) { WakeAllConditionVariable(&wake); }

static void WINAPI free_storage(void *block) { _aligned_free(block); }
bool start_thread_storage(void) { return (slot = FlsAlloc(free_storage)) != FLS_OUT_OF_INDEXES; }
void *thread_storage(void) { return FlsGetValue(slot); }
bool set_thread_storage(void *block) { return FlsSetValue(slot, block); }

void *allocate_aligned(size_t size) { return _aligned_malloc(size, ALIGNMENT); }
void free_aligned(void *block) { _aligned_free(block); }

size_t region_bytes(void) { return REGION_BYTES; }

size_t page_bytes(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwPageSize;
}

void *map_region(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_region(void *start, __attribute__((unused)) size_t size) {
    VirtualFree(start, 0, MEM_RELEASE);
}

// Unlocking pages that were never locked takes them out of the working set.
void discard_pages(void *start, size_t size) {
    VirtualAlloc(start, size, MEM_RESET, PAGE_READWRITE);
    VirtualUnlock(start, size);
}

void trim_heap(void) { _heapmin(); }
#endif
