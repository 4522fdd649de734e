// Adam:  m = b1 m + (1 - b1) g,  v = b2 v + (1 - b2) g^2,  w -= rates[0] m / (rates[1] sqrt(v) + epsilon).
// The rates hold the learning rate and both bias corrections, and are in device memory for graph replay.
// With `decay`, it is AdamW: w first shrinks by rates[2] times that, except in the rows that are `spared`.
//
// A warp takes a row. Each array is read and written once, and the bf16 copy is refreshed in the same
// pass. A table has `touched` instead of that copy: rows that no gradient ever reached only decay,
// since their moments are zero, and the other rows' gradients are zeroed for the next step.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(kBlock)
    adam_step(float *__restrict__ weights, bf16 *__restrict__ rounded, float *__restrict__ gradient,
              float *__restrict__ mean, float *__restrict__ square, const int *__restrict__ touched,
              const int *__restrict__ spared, const float *__restrict__ rates, float beta1, float beta2,
              float epsilon, float decay, int rows, int cols) {
    const int row = warp_index();
    if (row >= rows) return;
    const bool idle = touched && !touched[row];
    if (idle && decay == 0.0f) return;
    const float step_size = rates[0], correction = rates[1];
    const float kept = decay == 0.0f || spared[row] ? 1.0f : 1.0f - rates[2] * decay;
    for (int col = 4 * lane_index(); col < cols; col += 128) {
        const size_t at = size_t(row) * cols + col;
        if (idle) {
            store(weights + at, load4(weights + at).times(kept));
            continue;
        }
        Floats<4> w = load4(weights + at).times(kept), g = load4(gradient + at), m = load4(mean + at),
                  v = load4(square + at);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            m[i] = beta1 * m[i] + (1.0f - beta1) * g[i];
            v[i] = beta2 * v[i] + (1.0f - beta2) * g[i] * g[i];
            w[i] -= step_size * m[i] * fast_reciprocal(sqrtf(v[i]) * correction + epsilon);
        }
        store(weights + at, w);
        store(mean + at, m);
        store(square + at, v);
        if (rounded) store(rounded + at, w);
        if (touched) store(gradient + at, Floats<4>{});
    }
}
