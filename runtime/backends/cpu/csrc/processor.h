// What this processor and its operating system can run.
#pragma once
#include "threads.h"

typedef struct {
    bool avx2, avx512; // AVX2 with FMA; AVX-512 F, DQ, BW and VL.
    bool avx_vnni, avx512_vnni, avx512_bf16, amx;
    bool lists_amx;               // Even if the system does not let us use it.
    bool dot_product, i8mm, bf16; // Arm's.
    // Of one core's data, or 0 if it does not say.
    Index level1_cache_bytes, level2_cache_bytes;
    // Of AMD's L3, which a non-temporal prefetch leaves alone; or 0. Intel's bypasses L2 too.
    Index victim_cache_bytes;
} Processor;

Processor find_processor(void);
