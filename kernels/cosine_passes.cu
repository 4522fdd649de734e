// The passes before and after cuBLASLt's products, for cosines of large matrices. The first three take a warp
// a row.
#include "cosine.cuh"

namespace cosine {

__device__ __forceinline__ float warp_dot(const float *a, const float *b, int width) {
    float sum = 0.0f;
    for (int col = 4 * lane_index(); col < width; col += 128) sum = load4(a + col).dot(load4(b + col), sum);
    return warp_sum(sum);
}

} // namespace cosine

extern "C" __global__ void __launch_bounds__(kBlock)
    cosine_measure(float *__restrict__ inverses, const float *__restrict__ vectors, int rows, int width) {
    if (warp_index() >= rows) return;
    const float *vector = vectors + size_t(warp_index()) * width;
    const float square = cosine::warp_dot(vector, vector, width);
    if (lane_index() == 0) inverses[warp_index()] = cosine::inverse_length(square);
}

extern "C" __global__ void __launch_bounds__(kBlock)
    cosine_scale(float *__restrict__ out, const float *__restrict__ x, const float *__restrict__ a_inverse,
                 const float *__restrict__ b_inverse, int n, int m) {
    if (warp_index() >= n) return;
    const size_t start = size_t(warp_index()) * m;
    const float row_inverse = a_inverse[warp_index()];
#pragma unroll 8
    for (int col = lane_index(); col < m; col += 32)
        out[start + col] = x[start + col] * (row_inverse * b_inverse[col]);
}

extern "C" __global__ void __launch_bounds__(kBlock)
    cosine_project(float *__restrict__ gradients, const float *__restrict__ vectors,
                   const float *__restrict__ inverses, int rows, int width) {
    if (warp_index() >= rows) return;
    float *gradient = gradients + size_t(warp_index()) * width;
    const float *vector = vectors + size_t(warp_index()) * width;
    const float inverse = inverses[warp_index()],
                along = cosine::warp_dot(gradient, vector, width) * inverse * inverse;
    for (int col = 4 * lane_index(); col < width; col += 128) {
        Floats<4> d = load4(gradient + col);
        d.add(load4(vector + col), -along);
        store(gradient + col, d);
    }
}

// Writes x[i][j] row_scales[i] col_scales[j] as a sum of bf16 parts, for the tensor cores. Part 0 is the
// value rounded, and each later part is what the ones before left over. Either scale may be null.
//
// It writes `count` matrices, side by side or one below the other. Hexadecimal digit t of `parts` says which
// part goes in matrix t.
extern "C" __global__ void __launch_bounds__(kBlock)
    cosine_split(bf16 *__restrict__ out, const float *__restrict__ x, const float *__restrict__ row_scales,
                 const float *__restrict__ col_scales, int parts, int count, int side_by_side, int rows,
                 int cols) {
    const Piece<8> piece(cols);
    if (piece.row >= rows) return;
    Floats<8> rest = load8(x + piece.offset);
    if (row_scales) rest = rest.times(row_scales[piece.row]);
    if (col_scales) rest = rest.times(load8(col_scales + piece.col));
    bf16 *first = out + (side_by_side ? size_t(piece.row) * count * cols + piece.col : piece.offset);
    const size_t apart = side_by_side ? cols : size_t(rows) * cols;
#pragma unroll
    for (int part = 0; part < 3; ++part) {
        const uint4 rounded = pack8(rest);
        rest.add(unpack8(rounded), -1.0f);
        for (int matrix = 0; matrix < count; ++matrix)
            if ((parts >> 4 * matrix & 15) == part)
                *reinterpret_cast<uint4 *>(first + matrix * apart) = rounded;
    }
}
