// What all files for AVX share. The code between BEGIN_TARGET and END_TARGET is compiled for more
// than the baseline processor.
#pragma once
#include <immintrin.h>
#include <math.h>
#include <string.h>

// x86 multiplies unsigned bytes by signed ones, so this is added to int8 weights.
#define WEIGHT_OFFSET 128

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define BEGIN_TARGET(names)                                                                        \
    PRAGMA(clang attribute push(__attribute__((target(names))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(names) PRAGMA(GCC target(names))
#define END_TARGET
#endif
