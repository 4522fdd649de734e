// y = u Phi(u) with u = x + bias, and dx = dy (Phi(u) + u phi(u)).
//
// Every value is read and written once, 16 bytes a thread. The backward pass also sums dx down each strip
// of rows, for the bias's gradient.
#include "common.cuh"

namespace gelu {

// Phi and phi of the standard normal distribution, from one exponential (Abramowitz and Stegun, 7.1.26).
__device__ __forceinline__ float2 cdf_and_density(float u) {
    const float gaussian = fast_exp2(-0.5f * kLog2E * u * u);
    const float t = fast_reciprocal(1.0f + 0.3275911f * 0.70710678f * fabsf(u));
    const float series =
        t *
        (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
    const float tail = 0.5f * series * gaussian;
    return float2{u < 0.0f ? tail : 1.0f - tail, 0.39894228f * gaussian};
}

} // namespace gelu

extern "C" __global__ void __launch_bounds__(kBlock)
    gelu_forward(bf16 *__restrict__ y, const bf16 *__restrict__ x, const float *__restrict__ bias, int rows,
                 int cols) {
    const Piece<8> piece(cols);
    if (piece.row >= rows) return;
    Floats<8> u = load8(x + piece.offset);
    u.add(load8(bias + piece.col));
#pragma unroll
    for (int i = 0; i < 8; ++i) u[i] *= gelu::cdf_and_density(u[i]).x;
    store(y + piece.offset, u);
}

extern "C" __global__ void __launch_bounds__(kBlock, 4)
    gelu_backward(bf16 *__restrict__ dx, float *__restrict__ partials, const bf16 *__restrict__ dy,
                  const bf16 *__restrict__ x, const float *__restrict__ bias, int rows, int cols,
                  int height) {
    const Piece<8> strip(cols);
    const int first = strip.row * height, end = min(rows, first + height);
    if (first >= rows) return;
    const Floats<8> shift = load8(bias + strip.col);
    Floats<8> sum{};
#pragma unroll 4
    for (int row = first; row < end; ++row) {
        const size_t at = size_t(row) * cols + strip.col;
        Floats<8> u = load8(x + at), d = load8(dy + at);
        u.add(shift);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            const float2 normal = gelu::cdf_and_density(u[i]);
            d[i] *= normal.x + u[i] * normal.y;
        }
        store(dx + at, d);
        sum.add(d);
    }
    store(partials + strip.offset, sum);
}
