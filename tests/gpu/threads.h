// Enough of CUDA for our kernels to run on a processor. A block's threads are coroutines, which
// take turns at each barrier. So a missing barrier shows as a wrong result, and not as luck.

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

struct alignas(16) float4 {
    float x, y, z, w;
};

struct Dimensions {
    unsigned x, y;
};
static Dimensions threadIdx, blockIdx, blockDim, gridDim;

struct Barrier {
    unsigned waiting, turn;
};
constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 1 << 15;
static struct Thread {
    void *resume[5];
    bool is_started, is_done;
    char stack[STACK_BYTES];
} threads[MAX_THREADS];
static void *scheduler[5];
static Barrier block_barrier, warp_barriers[MAX_THREADS / 32];
static unsigned long long offered[MAX_THREADS], progress;
static std::function<void()> kernel;

__attribute__((noinline)) static void jump(void **to) { __builtin_longjmp(to, 1); }

__attribute__((noinline)) static void switch_from(void **own, void **to) {
    if (!__builtin_setjmp(own))
        jump(to);
}

static void wait(Barrier &barrier, unsigned count) {
    unsigned turn = barrier.turn;
    progress++;
    if (++barrier.waiting == count)
        barrier = {0, turn + 1};
    while (barrier.turn == turn)
        switch_from(threads[threadIdx.x].resume, scheduler);
}

static void thread_main() {
    for (;;) {
        kernel();
        threads[threadIdx.x].is_done = true;
        progress++;
        switch_from(threads[threadIdx.x].resume, scheduler);
    }
}

__attribute__((noinline)) static void start(Thread &thread) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {thread.stack, 0, STACK_BYTES};
    makecontext(&context, thread_main, 0);
    thread.is_started = true;
    if (!__builtin_setjmp(scheduler))
        setcontext(&context);
}

static void run_grid(unsigned x, unsigned y, unsigned size, std::function<void()> body) {
    gridDim = {x, y}, blockDim = {size, 1}, kernel = body;
    for (unsigned block = 0; block < x * y; block++) {
        blockIdx = {block % x, block / x};
        for (unsigned i = 0; i < size; i++)
            threads[i].is_done = false;
        for (unsigned running = size; running;) {
            unsigned long long before = progress;
            running = 0;
            for (unsigned i = 0; i < size; i++) {
                threadIdx = {i, 0};
                if (!threads[i].is_started)
                    start(threads[i]);
                else if (!threads[i].is_done)
                    switch_from(scheduler, threads[i].resume);
                running += !threads[i].is_done;
            }
            if (running && progress == before)
                abort(); // Some wait for a thread that has left.
        }
    }
}

inline void __syncthreads() { wait(block_barrier, blockDim.x); }

template <typename T> T __shfl_sync(unsigned, T x, int from) {
    unsigned own = threadIdx.x;
    memcpy(offered + own, &x, sizeof x);
    wait(warp_barriers[own / 32], 32);
    memcpy(&x, offered + own / 32 * 32 + from, sizeof x);
    wait(warp_barriers[own / 32], 32);
    return x;
}

template <typename T> T __shfl_xor_sync(unsigned mask, T x, int step) {
    return __shfl_sync(mask, x, threadIdx.x % 32 ^ step);
}

inline void atomicAdd(float *target, float x) { *target += x; }

inline unsigned __float_as_uint(float x) {
    unsigned bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

inline unsigned short half_bits(float x) {
    _Float16 half = x;
    unsigned short bits;
    memcpy(&bits, &half, sizeof bits);
    return bits;
}
