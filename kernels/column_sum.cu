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

// Adds up partials[strips][gridDim.y][cols] into one of three totals. A block takes eight columns, one
// 32-byte sector, with 32 threads down each.
extern "C" __global__ void __launch_bounds__(kBlock)
    column_sum_finish(float *first, float *second, float *third, const float *__restrict__ partials,
                      int strips, int cols) {
    float *sums = shared_memory<float>();
    const int col = 8 * blockIdx.x + threadIdx.x % 8;
    float sum = 0.0f;
#pragma unroll 8
    for (int strip = threadIdx.x / 8; strip < strips; strip += kBlock / 8)
        sum += partials[(size_t(strip) * gridDim.y + blockIdx.y) * cols + col];
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= 8) return;
#pragma unroll
    for (int other = 8; other < kBlock; other += 8) sum += sums[threadIdx.x + other];
    (blockIdx.y == 0 ? first : blockIdx.y == 1 ? second : third)[col] = sum;
}
