#include "processor.h"

#if defined(__x86_64__)
#include <cpuid.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

typedef struct {
    unsigned a, b, c, d;
} Registers;

static Registers leaf(unsigned number, unsigned part) {
    Registers r;
    return __get_cpuid_count(number, part, &r.a, &r.b, &r.c, &r.d) ? r : (Registers){0};
}

static bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// Each part of these leaves describes one cache, in the same form. The first is L1 for data.
static const unsigned INTEL_CACHES = 4, AMD_CACHES = 0x8000001D;

// Its ways, times a line's bytes, times its sets; or 0 if it has another level.
static Index cache_bytes(Registers cache, unsigned level) {
    const Index bytes = (Index)((cache.b >> 22) + 1) * ((cache.b & 0xFFF) + 1) * (cache.c + 1);
    return (cache.a >> 5 & 7) == level ? bytes : 0;
}

// Linux saves AMX's tile registers only for a process that has asked for them.
static bool may_use_tiles(void) {
#ifdef __linux__
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return !syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA);
#else
    return false;
#endif
}

Processor find_processor(void) {
    const Registers basic = leaf(1, 0), extended = leaf(7, 0);
    const Registers further = extended.a ? leaf(7, 1) : (Registers){0};
    unsigned saved = 0; // The registers that the system saves for each thread.
    if (basic.c & bit_OSXSAVE)
        __asm__("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    Processor p = {.level2_cache_bytes = (Index)(leaf(0x80000006, 0).c >> 16) << 10};
    const bool has_amd_leaf = leaf(0x80000001, 0).c & 1 << 22;
    p.level1_cache_bytes = cache_bytes(leaf(has_amd_leaf ? AMD_CACHES : INTEL_CACHES, 0), 1);
    p.victim_cache_bytes = has_amd_leaf ? cache_bytes(leaf(AMD_CACHES, 3), 3) : 0;
    p.avx2 = has(saved, 0x6) && basic.c & bit_FMA && extended.b & bit_AVX2;
    p.avx_vnni = p.avx2 && further.a & 1 << 4;
    p.avx512 = p.avx2 && has(saved, 0xE0) &&
               has(extended.b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
    p.avx512_vnni = p.avx512 && extended.c & 1 << 11;
    p.avx512_bf16 = p.avx512_vnni && further.a & 1 << 5;
    const unsigned amx_bf16 = 1 << 22, amx_tile = 1 << 24, amx_int8 = 1 << 25;
    p.lists_amx = has(extended.d, amx_bf16 | amx_tile | amx_int8);
    p.amx = p.lists_amx && p.avx512_bf16 && has(saved, 0x60000) && may_use_tiles();
    return p;
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

Processor find_processor(void) {
    const unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
    return (Processor){
        .dot_product = first & 1 << 20, .i8mm = second & 1 << 13, .bf16 = second & 1 << 14};
}
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>

static bool has(const char *name) {
    int value = 0;
    return !sysctlbyname(name, &value, &(size_t){sizeof value}, NULL, 0) && value;
}

Processor find_processor(void) {
    // Every Apple processor that runs macOS has the dot product.
    return (Processor){.dot_product = true,
                       .i8mm = has("hw.optional.arm.FEAT_I8MM"),
                       .bf16 = has("hw.optional.arm.FEAT_BF16")};
}
#else
Processor find_processor(void) { return (Processor){0}; }
#endif
