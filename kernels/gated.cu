// y = g w(g) u, where a row of x holds all its gates g and then all its u. For SwiGLU the weight w is the
// sigmoid, and for GeGLU it is Phi.
//
// Every value is read and written once, 16 bytes a thread.
#include "curves.cuh"

namespace gated {

// w(g) and its derivative.
__device__ __forceinline__ float2 weight(float g, int is_gelu) {
    if (is_gelu) return normal_cdf_and_density(g);
    const float s = sigmoid(g);
    return float2{s, s * (1.0f - s)};
}

} // namespace gated

extern "C" __global__ void __launch_bounds__(kBlock)
    gated_forward(bf16 *__restrict__ y, const bf16 *__restrict__ x, int is_gelu, int rows, int cols) {
    const Piece<8> piece(cols);
    if (piece.row >= rows) return;
    const size_t at = 2 * piece.offset - piece.col;
    Floats<8> g = load8(x + at);
    const Floats<8> u = load8(x + at + cols);
#pragma unroll
    for (int i = 0; i < 8; ++i) g[i] *= gated::weight(g[i], is_gelu).x * u[i];
    store(y + piece.offset, g);
}

// dg = dy u (w + g w'),  du = dy g w.
extern "C" __global__ void __launch_bounds__(kBlock)
    gated_backward(bf16 *__restrict__ dx, const bf16 *__restrict__ dy, const bf16 *__restrict__ x,
                   int is_gelu, int rows, int cols) {
    const Piece<8> piece(cols);
    if (piece.row >= rows) return;
    const size_t at = 2 * piece.offset - piece.col;
    const Floats<8> g = load8(x + at), u = load8(x + at + cols), d = load8(dy + piece.offset);
    Floats<8> dg, du;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const float2 w = gated::weight(g[i], is_gelu);
        dg[i] = d[i] * u[i] * (w.x + g[i] * w.y);
        du[i] = d[i] * g[i] * w.x;
    }
    store(dx + at, dg);
    store(dx + at + cols, du);
}
