// y = u Phi(u) with u = x + bias, and dx = dy (Phi(u) + u phi(u)).
//
// Every value is read and written once, 16 bytes a thread. The backward pass also sums dx down each strip
// of rows, for the bias's gradient.
#include "curves.cuh"

extern "C" __global__ void __launch_bounds__(kBlock)
    gelu_forward(bf16 *__restrict__ y, const bf16 *__restrict__ x, const float *__restrict__ bias, int rows,
                 int cols) {
    const Piece<8> piece(cols);
    if (piece.row >= rows) return;
    Floats<8> u = load8(x + piece.offset);
    u.add(load8(bias + piece.col));
#pragma unroll
    for (int i = 0; i < 8; ++i) u[i] *= normal_cdf_and_density(u[i]).x;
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
            const float2 normal = normal_cdf_and_density(u[i]);
            d[i] *= normal.x + u[i] * normal.y;
        }
        store(dx + at, d);
        sum.add(d);
    }
    store(partials + strip.offset, sum);
}
