// Elementwise kernels: arithmetic, and activations and a GRU's gates, with their gradients.
#pragma once
#include "vector.h"

enum { POINTWISE_WORK = 4 }; // Of one element, in simple operations.

// GELU is x·sigmoid(x·(GELU_LINEAR + GELU_CUBIC·x²)).
static const float GELU_LINEAR = 1.5957691216f, GELU_CUBIC = 0.0713548163f;

INLINE Vector gelu_gate(Vector x) { return sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x)); }

INLINE Vector normal_density(Vector x) { return 0.3989422804f * exponential(-0.5f * x * x); }

// Within 1e-7, by formula 26.2.17 of Abramowitz and Stegun.
INLINE Vector normal_cdf(Vector x) {
    const Vector t = 1 / (1 + 0.2316419f * (Vector)((Bits)x & 0x7FFFFFFFu));
    Vector series = multiply_add(t, splat(1.330274429f), splat(-1.821255978f));
    series = multiply_add(t, series, splat(1.781477937f));
    series = multiply_add(t, series, splat(-0.356563782f));
    series = multiply_add(t, series, splat(0.319381530f));
    const Vector tail = normal_density(x) * t * series;
    return choose(x > 0, 1 - tail, tail);
}

// The last operand of a gradient function is the gradient of the forward function's result.
INLINE void evaluate(const Function function, const Vector *x, Vector *y) {
    Vector gate, candidate;
    switch (function) {
    case ADD:
        y[0] = x[0] + x[1];
        break;
    case MUL:
        y[0] = x[0] * x[1];
        break;
    case TANH:
        y[0] = hyperbolic_tangent(x[0]);
        break;
    case SIGMOID:
        y[0] = sigmoid(x[0]);
        break;
    case GELU:
        y[0] = x[0] * gelu_gate(x[0]);
        break;
    case GELU_GRAD:
        gate = gelu_gate(x[0]);
        y[0] = x[1] * gate * (1 + x[0] * (1 - gate) * (GELU_LINEAR + 3 * GELU_CUBIC * x[0] * x[0]));
        break;
    case EXACT_GELU:
        y[0] = x[0] * normal_cdf(x[0]);
        break;
    case EXACT_GELU_GRAD:
        y[0] = x[1] * (normal_cdf(x[0]) + x[0] * normal_density(x[0]));
        break;
    case SWISH:
        y[0] = x[0] * sigmoid(x[0]);
        break;
    case SWISH_GRAD:
        gate = sigmoid(x[0]);
        y[0] = x[1] * gate * (1 + x[0] * (1 - gate));
        break;
    case HIGHWAY:
        gate = sigmoid(x[0]);
        y[0] = gate * x[2] + (1 - gate) * x[1];
        break;
    case HIGHWAY_GRAD:
        gate = sigmoid(x[0]);
        y[2] = x[3] * gate;
        y[1] = x[3] * (1 - gate);
        y[0] = y[2] * (1 - gate) * (x[2] - x[1]);
        break;
    case GRU_RESET:
        y[0] = sigmoid(x[0]) * x[1];
        break;
    case GRU_RESET_GRAD:
        gate = sigmoid(x[0]);
        y[1] = x[2] * gate;
        y[0] = y[1] * x[1] * (1 - gate);
        break;
    case GRU_UPDATE:
        gate = sigmoid(x[0]);
        y[0] = gate * x[2] + (1 - gate) * hyperbolic_tangent(x[1]);
        break;
    default:
        gate = sigmoid(x[0]), candidate = hyperbolic_tangent(x[1]);
        y[2] = x[3] * gate;
        y[0] = y[2] * (1 - gate) * (x[2] - candidate);
        y[1] = x[3] * (1 - gate) * (1 - candidate * candidate);
    }
}

INLINE void evaluate_rows(const Function function, const Pointwise p, Index row, Index end) {
    for (; row < end; row++)
        FOR_VECTORS(i, n, 0, p.columns, {
            Vector x[MAX_OPERANDS], y[MAX_RESULTS];
            UNROLL for (int k = 0; k < FUNCTIONS[function].operands; k++) {
                x[k] = load(p.operands[k].data + row * p.operands[k].stride + i, n);
            }
            evaluate(function, x, y);
            UNROLL for (int k = 0; k < FUNCTIONS[function].results; k++) {
                store(p.results[k] + row * p.columns + i, y[k], n);
            }
        });
}

static void pointwise_rows(const void *job, Index row, Index end) {
    const Pointwise *p = job;
    // Unrolled, so that each function gets a loop of its own.
    UNROLL for (int function = 0; function < FUNCTION_COUNT; function++) {
        if ((Function)function == p->function)
            evaluate_rows(function, *p, row, end);
    }
}

static void pointwise(int threads, const Pointwise *p) {
    parallel_for(threads, p->rows, row_grain(POINTWISE_WORK * p->columns), pointwise_rows, p);
}
