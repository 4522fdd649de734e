// y[i] = the mean of rows offsets[i] to offsets[i + 1] of x. A thread takes eight columns of one run.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(kBlock)
    pool_forward(float *__restrict__ y, const bf16 *__restrict__ x, const int *__restrict__ offsets, int runs,
                 int cols) {
    const Piece<8> run(cols);
    if (run.row >= runs) return;
    const int first = offsets[run.row], end = offsets[run.row + 1];
    Floats<8> sum{};
#pragma unroll 8
    for (int row = first; row < end; ++row) sum.add(load8(x + size_t(row) * cols + run.col));
    store(y + run.offset, sum.times(1.0f / max(end - first, 1)));
}

// dx has only `rows` rows, and those in no run were zeroed beforehand.
extern "C" __global__ void __launch_bounds__(kBlock)
    pool_backward(bf16 *__restrict__ dx, const float *__restrict__ dy, const int *__restrict__ offsets,
                  int runs, int cols, int rows) {
    const Piece<8> run(cols);
    if (run.row >= runs) return;
    const int first = offsets[run.row], end = offsets[run.row + 1];
    const Floats<8> share = load8(dy + run.offset).times(1.0f / max(end - first, 1));
    for (int row = first; row < min(end, rows); ++row) store(dx + size_t(row) * cols + run.col, share);
}
