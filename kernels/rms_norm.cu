// y = gamma x / sqrt(mean(x^2) + epsilon), with a frozen gamma.
//
// A block holds a row in registers, eight columns a thread. The backward pass recomputes the root, since it
// reads x anyway, and adds to the gradient that the residual path has already left in dx.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(1024)
    rms_norm_forward(bf16 *__restrict__ y, const bf16 *__restrict__ x, const float *__restrict__ gamma,
                     float epsilon, int cols) {
    const int col = 8 * threadIdx.x;
    const size_t at = size_t(blockIdx.x) * cols + col;
    const Floats<8> values = col < cols ? load8(x + at) : Floats<8>{};
    const float scale = rsqrtf(BlockReducer().sum(values.dot(values)) / cols + epsilon);
    if (col < cols) store(y + at, values.times(scale).times(load8(gamma + col)));
}

// With d = gamma dy and s = 1 / root:  dx = s d - x s^3 mean(d x).
extern "C" __global__ void __launch_bounds__(1024)
    rms_norm_backward(bf16 *__restrict__ dx, const bf16 *__restrict__ dy, const bf16 *__restrict__ x,
                      const float *__restrict__ gamma, float epsilon, int cols, int accumulate) {
    const int col = 8 * threadIdx.x;
    const size_t at = size_t(blockIdx.x) * cols + col;
    Floats<8> values{}, d{}, total{};
    if (col < cols) {
        values = load8(x + at);
        d = load8(dy + at).times(load8(gamma + col));
        if (accumulate) total = load8(dx + at);
    }
    const float2 sums = BlockReducer().sum(values.dot(values), d.dot(values));
    const float scale = rsqrtf(sums.x / cols + epsilon);
    total.add(d, scale);
    total.add(values, -scale * scale * scale * sums.y / cols);
    if (col < cols) store(dx + at, total);
}
