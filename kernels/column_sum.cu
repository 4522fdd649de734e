// Sums over rows in two stages, so that their order is fixed and no atomics are needed.
#include "common.cuh"

// partials[s] = the sum of strip s of x. A thread takes eight columns of one strip.
extern "C" __global__ void __launch_bounds__(kBlock)
    column_sum_strips(float *__restrict__ partials, const bf16 *__restrict__ x, int rows, int cols,
                      int height) {
    const Piece<8> strip(cols);
    const int first = strip.row * height, end = min(rows, first + height);
    if (first >= rows) return;
    Floats<8> sum{};
#pragma unroll 8
    for (int row = first; row < end; ++row) sum.add(load8(x + size_t(row) * cols + strip.col));
    store(partials + strip.offset, sum);
}

namespace column_sum {

// total[cols] is the sum of `strips` rows of partials, which lie `stride` apart.
struct Sum {
    float *total;
    const float *partials;
    int strips, stride, cols;
};

// As many as a layer of BERT has.
struct Sums {
    Sum each[8];
};

} // namespace column_sum

// Finishes gridDim.y sums. A block takes eight columns of one, a 32-byte sector, with 32 threads down each.
extern "C" __global__ void __launch_bounds__(kBlock) column_sum_finish(const column_sum::Sums all) {
    const column_sum::Sum own = all.each[blockIdx.y];
    if (8 * blockIdx.x >= own.cols) return;
    float *sums = shared_memory<float>();
    const int col = 8 * blockIdx.x + threadIdx.x % 8;
    float sum = 0.0f;
#pragma unroll 8
    for (int strip = threadIdx.x / 8; strip < own.strips; strip += kBlock / 8)
        sum += own.partials[size_t(strip) * own.stride + col];
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= 8) return;
#pragma unroll
    for (int other = 8; other < kBlock; other += 8) sum += sums[threadIdx.x + other];
    own.total[col] = sum;
}
