// Shared by all kernels. It is prepended to each .cu file, which includes nothing itself.
//
// A kernel's scalars are Index or double, as Python's int and float arrive. An absent array is
// null. An invalid index never accesses memory out of bounds, but it is not reported, since the
// host would have to synchronize.

typedef long long Index;
typedef unsigned long long Key;

#define KERNEL extern "C" __global__ void
#define HELPER static __device__ __forceinline__

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr float LOWEST = -3.402823466e38f;

HELPER Index thread_index() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }
HELPER int lane() { return threadIdx.x % WARP; }
HELPER Index smaller(Index a, Index b) { return a < b ? a : b; }
HELPER float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

struct Add {
    template <typename T> __device__ T operator()(T a, T b) const { return a + b; }
};
struct Larger {
    template <typename T> __device__ T operator()(T a, T b) const { return a > b ? a : b; }
};

// Every lane gets the result.
template <typename T, typename Join> HELPER T over_warp(T x, Join join) {
    for (int step = WARP / 2; step; step /= 2)
        x = join(x, __shfl_xor_sync(ALL_LANES, x, step));
    return x;
}

// Every thread gets the result.
template <typename T, typename Join> HELPER T over_block(T x, Join join) {
    __shared__ T parts[WARP];
    x = over_warp(x, join);
    __syncthreads(); // The last call's readers are done.
    if (!lane())
        parts[threadIdx.x / WARP] = x;
    __syncthreads();
    x = parts[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++)
        x = join(x, parts[warp]);
    return x;
}

// Online log-sum-exp. The sum of exp(x) so far is kept as sum * exp(most), which cannot overflow.
struct LogSumExp {
    float most = LOWEST, sum = 0.0f;

    // Returns the factor that the earlier terms have shrunk by.
    __device__ float add(float x) {
        float larger = fmaxf(most, x), shrink = expf(most - larger);
        sum = sum * shrink + expf(x - larger);
        most = larger;
        return shrink;
    }
    __device__ float of_warp() const {
        float overall = over_warp(most, Larger());
        return overall + logf(over_warp(sum * expf(most - overall), Add()));
    }
    __device__ float of_block() const {
        float overall = over_block(most, Larger());
        return overall + logf(over_block(sum * expf(most - overall), Add()));
    }
};

// In [0, 1): the same hash as the reference kernels'.
HELPER float uniform_at(Key key, Index index) {
    unsigned bits = (unsigned)index;
    for (int half = 0; half < 2; half++) {
        bits += (unsigned)(key >> 32 * half);
        bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
        bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
        bits ^= bits >> 16;
    }
    return (bits >> 8) * (1.0f / 16777216.0f);
}

// What dropout multiplies an element by.
HELPER float kept_at(Key key, Index index, float rate) {
    return rate == 0.0f ? 1.0f : uniform_at(key, index) >= rate ? 1.0f / (1.0f - rate) : 0.0f;
}

HELPER unsigned short as_bfloat16(float x) {
    unsigned bits = __float_as_uint(x);
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// It saturates, so a loss scale that is too large clips a gradient and does not destroy it.
HELPER unsigned short as_float16(float x) {
    x = x > 65504.0f ? 65504.0f : x < -65504.0f ? -65504.0f : x;
    unsigned short bits;
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    bits = half_bits(x);
#endif
    return bits;
}

HELPER unsigned short rounded(float x, bool is_bfloat16) {
    return is_bfloat16 ? as_bfloat16(x) : as_float16(x);
}
