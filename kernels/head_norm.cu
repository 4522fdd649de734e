// RMSNorm of each head of queries and keys by itself, with a frozen gamma. Later columns are copied.
//
// A thread takes eight columns, so a head is 4, 8 or 16 neighbouring lanes, which add up by shuffles. `share`
// is one over the number of a head's values that are not padding. Memory is crossed once.
#include "common.cuh"

namespace head_norm {

__device__ __forceinline__ float sum_over_head(float x, int head_size) {
    for (int step = head_size / 16; step > 0; step /= 2) x += __shfl_xor_sync(kAllLanes, x, step);
    return x;
}

} // namespace head_norm

extern "C" __global__ void __launch_bounds__(kBlock)
    head_norm_forward(bf16 *__restrict__ y, const bf16 *__restrict__ x, const float *__restrict__ gamma,
                      float share, float epsilon, int head_size, int normed_cols, int rows, int cols) {
    const Piece<8> piece(cols);
    Floats<8> values = piece.row < rows ? load8(x + piece.offset) : Floats<8>{};
    const float scale = rsqrtf(share * head_norm::sum_over_head(values.dot(values), head_size) + epsilon);
    if (piece.row >= rows) return;
    if (piece.col < normed_cols) values = values.times(scale).times(load8(gamma + piece.col));
    store(y + piece.offset, values);
}

// With d = gamma dy and s = 1 / root:  dx = s d - x s^3 mean(d x).
extern "C" __global__ void __launch_bounds__(kBlock)
    head_norm_backward(bf16 *__restrict__ dx, const bf16 *__restrict__ dy, const bf16 *__restrict__ x,
                       const float *__restrict__ gamma, float share, float epsilon, int head_size,
                       int normed_cols, int rows, int cols) {
    const Piece<8> piece(cols);
    const bool is_normed = piece.row < rows && piece.col < normed_cols;
    Floats<8> d = piece.row < rows ? load8(dy + piece.offset) : Floats<8>{}, values{};
    if (is_normed) {
        values = load8(x + piece.offset);
        d = d.times(load8(gamma + piece.col));
    }
    const float scale = rsqrtf(share * head_norm::sum_over_head(values.dot(values), head_size) + epsilon);
    const float along = share * head_norm::sum_over_head(d.dot(values), head_size);
    if (is_normed) {
        d = d.times(scale);
        d.add(values, -scale * scale * scale * along);
    }
    if (piece.row < rows) store(dx + piece.offset, d);
}
