// y[i][j] = a[i] . b[j] / (|a[i]| |b[j]|), in f32, since a temperature of 0.01 magnifies any rounding.
//
// The papers' matrices have few rows and long vectors, so the work is split along the vectors. The lengths
// come from the same loads as the products: no normalised copy is ever written. For large matrices cuBLASLt
// makes the products, and cosine_passes.cu does the rest.
#include "cosine.cuh"

// A warp takes a 4 x 4 tile of y. Blocks are small, to spread the few warps over the whole GPU.
extern "C" __global__ void __launch_bounds__(64, 4)
    cosine_forward(float *__restrict__ y, float *__restrict__ a_inverse, float *__restrict__ b_inverse,
                   const float *__restrict__ a, const float *__restrict__ b, int n, int m, int width) {
    const int tiles_across = (m + 3) / 4, lane = lane_index();
    const int tile = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    const int top = tile / tiles_across * 4, left = tile % tiles_across * 4;
    if (top >= n) return;
    float dots[4][4] = {}, a_square[4] = {}, b_square[4] = {};
#pragma unroll 3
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

namespace cosine {

// The rows of its own operand that a block takes, and how many of the other's it weighs at a time.
constexpr int kRows = 4, kChunk = 512;

// One operand in the backward pass. Its rows lie `stride` apart in y. It has `blocks` blocks, none if it
// needs no gradient, and in each `lanes` threads stand side by side, four columns each.
struct Side {
    float *gradient;
    const float *vectors, *inverses;
    int rows, stride, lanes, blocks;
};

} // namespace cosine

// gradient[i] = sum_j dy[i][j] (unit(other[j]) - y[i][j] unit(own[i])) / |own[i]|, for both operands. A
// block's groups of lanes share out j, and add up their sums at the end.
extern "C" __global__ void __launch_bounds__(kBlock, RESIDENT(2))
    cosine_backward(cosine::Side a, cosine::Side b, const float *__restrict__ dy, const float *__restrict__ y,
                    int width) {
    using cosine::kChunk, cosine::kRows;
    const bool of_a = blockIdx.x < a.blocks;
    const cosine::Side own = of_a ? a : b, other = of_a ? b : a;
    const int block = of_a ? blockIdx.x : blockIdx.x - a.blocks;
    const int across = (width / 4 + own.lanes - 1) / own.lanes, top = block / across * kRows;
    const int lane = threadIdx.x % own.lanes, group = threadIdx.x / own.lanes, groups = kBlock / own.lanes;
    const int wanted_col = 4 * (block % across * own.lanes + lane), col = min(wanted_col, width - 4);
    float *weights = shared_memory<float>() + BlockReducer::kWords, *partials = weights + kRows * kChunk;

    Floats<4> sums[kRows] = {}, vectors[kRows];
    float along[kRows] = {};
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
        const int row = min(top + i, own.rows - 1);
        vectors[i] = load4(own.vectors + size_t(row) * width + col);
    }
    for (int start = 0; start < other.rows; start += kChunk) {
        const int count = min(kChunk, other.rows - start);
        if (start > 0) __syncthreads();
#pragma unroll
        for (int pass = 0; pass < kChunk / kBlock; ++pass) {
            const int place = pass * kBlock + threadIdx.x, j = start + min(place, count - 1);
            Floats<kRows> weight;
#pragma unroll
            for (int i = 0; i < kRows; ++i) {
                const size_t at = size_t(min(top + i, own.rows - 1)) * own.stride + size_t(j) * other.stride;
                weight[i] = dy[at] * other.inverses[j];
                along[i] += place < count ? dy[at] * y[at] : 0.0f;
            }
            store(weights + kRows * place, weight);
        }
        __syncthreads();
#pragma unroll 8
        for (int place = group; place < count; place += groups) {
            const Floats<4> vector = load4(other.vectors + size_t(start + place) * width + col);
            const Floats<kRows> weight = load4(weights + kRows * place);
#pragma unroll
            for (int i = 0; i < kRows; ++i) sums[i].add(vector, weight[i]);
        }
    }

#pragma unroll
    for (int i = 0; i < kRows; ++i) store(partials + 4 * (i * kBlock + threadIdx.x), sums[i]);
    // Its barriers also show the partials to every thread.
    BlockReducer reducer;
    const float2 upper = reducer.sum(along[0], along[1]), lower = reducer.sum(along[2], along[3]);
    const float alongs[kRows] = {upper.x, upper.y, lower.x, lower.y};
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
        if (group != i % groups || top + i >= own.rows || wanted_col >= width) continue;
        const float inverse = own.inverses[top + i];
        Floats<4> sum = vectors[i].times(-alongs[i] * inverse);
#pragma unroll 4
        for (int thread = lane; thread < kBlock; thread += own.lanes)
            sum.add(load4(partials + 4 * (i * kBlock + thread)));
        store(own.gradient + size_t(top + i) * width + col, sum.times(inverse));
    }
}
