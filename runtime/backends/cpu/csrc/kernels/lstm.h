// The gates of an LSTM, forward and backward. A row of `gates` is [i; j; f; o].
#pragma once
#include "vector.h"

enum { LSTM_WORK = 8 }; // Of one unit, in simple operations.

typedef struct {
    Vector i, j, f, o, old_c, c, squashed_c;
} Gates;

INLINE Gates activate(const Lstm *l, Index row, Index unit, Index n) {
    const float *gates = l->gates + 4 * row * l->units + unit;
    Gates g = {
        .i = sigmoid(load(gates, n)),
        .j = hyperbolic_tangent(load(gates + l->units, n)),
        .f = sigmoid(load(gates + 2 * l->units, n) + l->forget_bias),
        .o = sigmoid(load(gates + 3 * l->units, n)),
        .old_c = load(l->c + row * l->units + unit, n),
    };
    g.c = multiply_add(g.f, g.old_c, g.i * g.j);
    g.squashed_c = hyperbolic_tangent(g.c);
    return g;
}

static void lstm_rows(const void *job, Index row, Index end) {
    const Lstm l = *(const Lstm *)job;
    for (; row < end; row++)
        FOR_VECTORS(unit, n, 0, l.units, {
            Gates g = activate(&l, row, unit, n);
            store(l.new_c + row * l.units + unit, g.c, n);
            store(l.new_h + row * l.units + unit, g.o * g.squashed_c, n);
        });
}

static void lstm_gradient_rows(const void *job, Index row, Index end) {
    const Lstm l = *(const Lstm *)job;
    for (; row < end; row++)
        FOR_VECTORS(unit, n, 0, l.units, {
            Gates g = activate(&l, row, unit, n);
            Index at = row * l.units + unit;
            Vector dh = load(l.dh + at, n);
            Vector dc = load(l.dc + at, n) + dh * g.o * (1 - g.squashed_c * g.squashed_c);
            float *dgates = l.dgates + 4 * row * l.units + unit;
            store(dgates, dc * g.j * g.i * (1 - g.i), n);
            store(dgates + l.units, dc * g.i * (1 - g.j * g.j), n);
            store(dgates + 2 * l.units, dc * g.old_c * g.f * (1 - g.f), n);
            store(dgates + 3 * l.units, dh * g.squashed_c * g.o * (1 - g.o), n);
            store(l.dold_c + at, dc * g.f, n);
        });
}

static void lstm(int threads, const Lstm *l) {
    parallel_for(threads, l->rows, row_grain(LSTM_WORK * l->units), lstm_rows, l);
}

static void lstm_gradient(int threads, const Lstm *l) {
    parallel_for(threads, l->rows, row_grain(LSTM_WORK * l->units), lstm_gradient_rows, l);
}
