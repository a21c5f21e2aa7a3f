// The inner loop of the float32 GEMM's full tiles with AVX2, in assembly.
//
// The plain loop spends a fifth of its instructions on counting, which slows a core that is narrow,
// or that runs a second thread. Compilers that unroll it move the sums between registers. Both
// forms add in the same order.
#pragma once

enum { UNROLLED_WORDS = 4 };
_Static_assert(TILE_ROWS == 6 && TILE_VECTORS == 2, "the loop names each sum");

// clang-format off

// Each row has its address in x, and the operands of its two sums.
#define EACH_ROW(DO, word)                                                                         \
    DO(word, "(%[upper])", "%0", "%1")                                                             \
    DO(word, "(%[upper],%[stride])", "%2", "%3")                                                   \
    DO(word, "(%[upper],%[stride],2)", "%4", "%5")                                                 \
    DO(word, "(%[lower])", "%6", "%7")                                                             \
    DO(word, "(%[lower],%[stride])", "%8", "%9")                                                   \
    DO(word, "(%[lower],%[stride],2)", "%10", "%11")

#define CLEAR_ROW(word, address, left, right)                                                      \
    "vxorps " left ", " left ", " left "\n"                                                        \
    "vxorps " right ", " right ", " right "\n"

#define ADD_ROW(word, address, left, right)                                                        \
    "vbroadcastss " word "*%c[step]" address ", %%ymm13\n"                                         \
    "vfmadd231ps %%ymm14, %%ymm13, " left "\n"                                                     \
    "vfmadd231ps %%ymm15, %%ymm13, " right "\n"

#define ADD_WORD(word)                                                                             \
    "vmovups " word "*64(%[words]), %%ymm14\n"                                                     \
    "vmovups " word "*64+32(%[words]), %%ymm15\n"                                                  \
    EACH_ROW(ADD_ROW, word)

// Sets `sums` to the products of `depth` words, a positive multiple of UNROLLED_WORDS. The rest is
// as in `multiply_tile`, but `x_step` must be a constant. Each turn prefetches one line.
#define SUM_FLOATS(sums, x, x_row, x_step, panel, depth, ahead, ahead_step)                        \
    do {                                                                                           \
        const void *upper = (x), *lower = (x) + 3 * (x_row), *words = (panel), *line = (ahead);    \
        __asm__(EACH_ROW(CLEAR_ROW, )                                                              \
                "1: prefetcht1 (%[line])\n"                                                        \
                ADD_WORD("0") ADD_WORD("1") ADD_WORD("2") ADD_WORD("3")                            \
                "add $4*%c[step], %[upper]\n"                                                      \
                "add $4*%c[step], %[lower]\n"                                                      \
                "add %[line_step], %[line]\n"                                                      \
                "add $4*64, %[words]\n"                                                            \
                "cmp %[end], %[words]\n"                                                           \
                "jne 1b"                                                                           \
                : "=x"(sums[0]), "=x"(sums[1]), "=x"(sums[2]), "=x"(sums[3]), "=x"(sums[4]),       \
                  "=x"(sums[5]), "=x"(sums[6]), "=x"(sums[7]), "=x"(sums[8]), "=x"(sums[9]),       \
                  "=x"(sums[10]), "=x"(sums[11]), [upper] "+&r"(upper), [lower] "+&r"(lower),      \
                  [words] "+&r"(words), [line] "+&r"(line)                                         \
                : [stride] "r"((x_row) * sizeof(float)), [step] "i"((x_step) * sizeof(float)),     \
                  [end] "r"((panel) + (depth) * PANEL_COLUMNS),                                    \
                  [line_step] "r"(UNROLLED_WORDS * (ahead_step))                                   \
                : "xmm13", "xmm14", "xmm15", "cc", "memory");                                      \
    } while (0)

// clang-format on
