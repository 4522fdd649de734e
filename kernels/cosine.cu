// y[i][j] = a[i] . b[j] / (|a[i]| |b[j]|), in f32, since a temperature of 0.01 magnifies any rounding.
//
// The papers' matrices have few rows and long vectors, so the work is split along the vectors. The lengths
// come from the same loads as the products: no normalised copy is ever written. For large
// matrices cuBLASLt makes the products, and the last three kernels do the rest, a warp a row.
#include "common.cuh"

namespace cosine {

// 0 for a zero vector, which then has cosine 0 with everything and no gradient.
__device__ __forceinline__ float inverse_length(float square) {
    return square < 1e-24f ? 0.0f : rsqrtf(square);
}

__device__ __forceinline__ float warp_dot(const float *a, const float *b, int width) {
    float sum = 0.0f;
    for (int col = 4 * lane_index(); col < width; col += 128) sum = load4(a + col).dot(load4(b + col), sum);
    return warp_sum(sum);
}

} // namespace cosine

// A warp takes a 4 x 4 tile of y.
extern "C" __global__ void __launch_bounds__(kBlock)
    cosine_forward(float *__restrict__ y, float *__restrict__ a_inverse, float *__restrict__ b_inverse,
                   const float *__restrict__ a, const float *__restrict__ b, int n, int m, int width) {
    const int tiles_across = (m + 3) / 4, lane = lane_index();
    const int top = warp_index() / tiles_across * 4, left = warp_index() % tiles_across * 4;
    if (top >= n) return;
    float dots[4][4] = {}, a_square[4] = {}, b_square[4] = {};
    for (int col = 4 * lane; col < width; col += 128) {
        Floats<4> u[4], v[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            u[i] = load4(a + size_t(min(top + i, n - 1)) * width + col);
            v[i] = load4(b + size_t(min(left + i, m - 1)) * width + col);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            a_square[i] = u[i].dot(u[i], a_square[i]);
            b_square[i] = v[i].dot(v[i], b_square[i]);
#pragma unroll
            for (int j = 0; j < 4; ++j) dots[i][j] = u[i].dot(v[j], dots[i][j]);
        }
    }

    // Lane 4i + j keeps entry (i, j).
    float dot = 0.0f, row_square = 0.0f, col_square = 0.0f;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const float of_a = warp_sum(a_square[i]), of_b = warp_sum(b_square[i]);
        if (lane / 4 == i) row_square = of_a;
        if (lane % 4 == i) col_square = of_b;
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            const float total = warp_sum(dots[i][j]);
            if (lane == 4 * i + j) dot = total;
        }
    }
    const int row = top + lane / 4, col = left + lane % 4;
    if (lane >= 16 || row >= n || col >= m) return;
    const float row_inverse = cosine::inverse_length(row_square),
                col_inverse = cosine::inverse_length(col_square);
    y[size_t(row) * m + col] = dot * (row_inverse * col_inverse);
    if (col == 0) a_inverse[row] = row_inverse;
    if (row == 0) b_inverse[col] = col_inverse;
}

// down[i] = sum_j dy[i][j] (unit(other[j]) - y[i][j] unit(own[i])) / |own[i]|. The strides let it serve
// either operand. A block takes 128 columns of one row, and its warps share out j.
extern "C" __global__ void __launch_bounds__(kBlock)
    cosine_backward(float *__restrict__ down, const float *__restrict__ dy, const float *__restrict__ y,
                    const float *__restrict__ own, const float *__restrict__ own_inverse,
                    const float *__restrict__ other, const float *__restrict__ other_inverse, int m,
                    int width, int own_stride, int other_stride) {
    const int row = blockIdx.x, col = 128 * blockIdx.y + 4 * lane_index();
    Floats<4> sum{};
    float along = 0.0f;
    if (col < width) {
#pragma unroll 8
        for (int j = threadIdx.x / 32; j < m; j += kBlock / 32) {
            const size_t at = size_t(row) * own_stride + size_t(j) * other_stride;
            sum.add(load4(other + size_t(j) * width + col), dy[at] * other_inverse[j]);
            along += dy[at] * y[at];
        }
    }
    float *sums = shared_memory<float>(), *alongs = sums + 4 * kBlock;
    store(sums + 4 * threadIdx.x, sum);
    alongs[threadIdx.x] = along;
    __syncthreads();
    if (threadIdx.x >= 32 || col >= width) return;
#pragma unroll
    for (int thread = 32; thread < kBlock; thread += 32) {
        sum.add(load4(sums + 4 * (thread + threadIdx.x)));
        along += alongs[thread + threadIdx.x];
    }
    const size_t at = size_t(row) * width + col;
    sum.add(load4(own + at), -along * own_inverse[row]);
    store(down + at, sum.times(own_inverse[row]));
}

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
