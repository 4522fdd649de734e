// y = sum_m a_m x_m over a run of L rows, with a = softmax(x t) and t = sum_j x_j / (L sqrt(cols)).
//
// Summing first makes it linear in L. A block takes a run: its threads go down the columns for sums of rows,
// and its warps along the rows for dot products. With e_m = a_m (dy . x_m - dy . y):
//     dx_m = a_m dy + e_m t + sum_j e_j x_j / (L sqrt(cols)).
#include "common.cuh"

namespace local_pool {

struct Run {
    const bf16 *x;
    int first, length, cols;

    __device__ __forceinline__ Run(const bf16 *all, const int *offsets, int cols)
        : x(all + size_t(offsets[blockIdx.x]) * cols), first(offsets[blockIdx.x]),
          length(offsets[blockIdx.x + 1] - offsets[blockIdx.x]), cols(cols) {}

    __device__ __forceinline__ float scale() const { return rsqrtf(float(cols)) / max(length, 1); }

    // Eight columns of the sum of the rows, each times its weight if there are weights.
    __device__ __forceinline__ Floats<8> mix(const float *weights, int col) const {
        Floats<8> sum{};
#pragma unroll 8
        for (int row = 0; row < length; ++row)
            sum.add(load8(x + size_t(row) * cols + col), weights ? weights[row] : 1.0f);
        return sum;
    }

    // Ends in a barrier, after which every thread sees the products.
    __device__ __forceinline__ void dots(float *products, const float *vector) const {
        for (int row = threadIdx.x / 32; row < length; row += kBlock / 32) {
            float sum = 0.0f;
#pragma unroll 4
            for (int col = 8 * lane_index(); col < cols; col += 256)
                sum = load8(x + size_t(row) * cols + col).dot(load8(vector + col), sum);
            sum = warp_sum(sum);
            if (lane_index() == 0) products[row] = sum;
        }
        __syncthreads();
    }
};

} // namespace local_pool

extern "C" __global__ void __launch_bounds__(kBlock)
    local_pool_forward(float *y, float *totals, float *weights, const bf16 *x, const int *offsets, int cols) {
    const local_pool::Run run(x, offsets, cols);
    const size_t at = size_t(blockIdx.x) * cols;
    for (int col = 8 * threadIdx.x; col < cols; col += 8 * kBlock)
        store(totals + at + col, run.mix(nullptr, col).times(run.scale()));
    __syncthreads();
    run.dots(weights + run.first, totals + at);
    softmax(BlockReducer(), weights + run.first, run.length);
    __syncthreads();
    for (int col = 8 * threadIdx.x; col < cols; col += 8 * kBlock)
        store(y + at + col, run.mix(weights + run.first, col));
}

// `shifts` is room for e. dx has only `rows` rows, and those in no run were zeroed beforehand.
extern "C" __global__ void __launch_bounds__(kBlock)
    local_pool_backward(bf16 *dx, float *shifts, const float *dy, const float *totals, const float *weights,
                        const bf16 *x, const int *offsets, int cols, int rows) {
    const local_pool::Run run(x, offsets, cols);
    const size_t at = size_t(blockIdx.x) * cols;
    run.dots(shifts + run.first, dy + at);
    softmax_backward(BlockReducer(), shifts + run.first, weights + run.first, run.length, 1.0f);
    __syncthreads();
    for (int col = 8 * threadIdx.x; col < cols; col += 8 * kBlock) {
        const Floats<8> common = run.mix(shifts + run.first, col).times(run.scale()),
                        d = load8(dy + at + col), t = load8(totals + at + col);
        for (int row = run.first; row < min(run.first + run.length, rows); ++row) {
            Floats<8> sum = common;
            sum.add(d, weights[row]);
            sum.add(t, shifts[row]);
            store(dx + size_t(row) * cols + col, sum);
        }
    }
}
