// y = g sigmoid(g) u, where a row of x holds all its gates g and then all its u.
//
// Every value is read and written once, 16 bytes a thread.
#include "common.cuh"

namespace swiglu {

__device__ __forceinline__ float sigmoid(float g) { return fast_reciprocal(1.0f + fast_exp2(-kLog2E * g)); }

} // namespace swiglu

extern "C" __global__ void __launch_bounds__(kBlock)
    swiglu_forward(bf16 *__restrict__ y, const bf16 *__restrict__ x, int rows, int cols) {
    const Piece<8> piece(cols);
    if (piece.row >= rows) return;
    const size_t at = 2 * piece.offset - piece.col;
    Floats<8> g = load8(x + at);
    const Floats<8> u = load8(x + at + cols);
#pragma unroll
    for (int i = 0; i < 8; ++i) g[i] *= swiglu::sigmoid(g[i]) * u[i];
    store(y + piece.offset, g);
}

// With s = sigmoid(g):  dg = dy u s (1 + g (1 - s)),  du = dy g s.
extern "C" __global__ void __launch_bounds__(kBlock)
    swiglu_backward(bf16 *__restrict__ dx, const bf16 *__restrict__ dy, const bf16 *__restrict__ x, int rows,
                    int cols) {
    const Piece<8> piece(cols);
    if (piece.row >= rows) return;
    const size_t at = 2 * piece.offset - piece.col;
    const Floats<8> g = load8(x + at), u = load8(x + at + cols), d = load8(dy + piece.offset);
    Floats<8> dg, du;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const float s = swiglu::sigmoid(g[i]);
        dg[i] = d[i] * u[i] * s * (1.0f + g[i] * (1.0f - s));
        du[i] = d[i] * g[i] * s;
    }
    store(dx + at, dg);
    store(dx + at + cols, du);
}
