// y[token] = table[rows[token].x] + table[rows[token].y], where a negative row reads as zero.
//
// The backward pass gets (row, token) pairs sorted by row. The threads at a row's first pair add up all of
// that row's tokens, so each row has one writer, the order is fixed, and no atomics are needed. It covers
// only the rows that train, which start at `first_row`.
//
// A position or a common word may have hundreds of tokens. In a large batch, each chunk of pairs that all
// share a row is therefore summed first, side by side with the others.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(kBlock)
    embedding_forward(bf16 *__restrict__ y, const float *__restrict__ table, const int2 *__restrict__ rows,
                      int tokens, int cols, int table_rows) {
    const Piece<8> piece(cols);
    if (piece.row >= tokens) return;
    const int2 pair = rows[piece.row];
    Floats<8> sum{};
    if (within(pair.x, table_rows)) sum.add(load8(table + size_t(pair.x) * cols + piece.col));
    if (within(pair.y, table_rows)) sum.add(load8(table + size_t(pair.y) * cols + piece.col));
    store(y + piece.offset, sum);
}

namespace embedding {

constexpr int kChunk = 32;

// Eight columns of the sum of dy over the tokens of some pairs.
__device__ __forceinline__ Floats<8> sum_uses(const bf16 *dy, const int2 *uses, int first, int end,
                                              int cols) {
    Floats<8> sum{};
#pragma unroll 8
    for (int use = first; use < end; ++use) sum.add(load8(dy + size_t(uses[use].y) * cols));
    return sum;
}

// The pair after the last that has the row of pair `first`, found in steps that double and then halve.
__device__ __forceinline__ int end_of_row(const int2 *uses, int first, int count) {
    const auto shares_row = [&](int use) { return use < count && uses[use].x == uses[first].x; };
    int last = first, step = 1;
    for (; shares_row(last + step); step *= 2) last += step;
    for (step /= 2; step > 0; step /= 2) last += shares_row(last + step) ? step : 0;
    return last + 1;
}

} // namespace embedding

extern "C" __global__ void __launch_bounds__(kBlock)
    embedding_sum_chunks(float *__restrict__ chunk_sums, const bf16 *__restrict__ dy,
                         const int2 *__restrict__ uses, int chunks, int cols) {
    const Piece<8> piece(cols);
    const int first = piece.row * embedding::kChunk, end = first + embedding::kChunk;
    if (piece.row >= chunks || uses[first].x != uses[end - 1].x) return;
    store(chunk_sums + piece.offset, embedding::sum_uses(dy + piece.col, uses, first, end, cols));
}

// `chunk_sums` may be null.
extern "C" __global__ void __launch_bounds__(kBlock)
    embedding_backward(float *__restrict__ dtable, int *__restrict__ touched, const bf16 *__restrict__ dy,
                       const float *__restrict__ chunk_sums, const int2 *__restrict__ uses, int count,
                       int cols, int first_row, int table_rows) {
    using embedding::kChunk;
    const Piece<8> piece(cols);
    // The positions are the table's last rows and have the most tokens, so they start first.
    const int first = count - 1 - piece.row;
    if (first < 0) return;
    const int used = uses[first].x, row = used - first_row;
    if (!within(row, table_rows) || (first > 0 && uses[first - 1].x == used)) return;

    float *gradient = dtable + size_t(row) * cols + piece.col;
    Floats<8> sum = load8(gradient);
    const int end = embedding::end_of_row(uses, first, count);
    int use = chunk_sums ? min((first + kChunk - 1) / kChunk * kChunk, end) : end;
    sum.add(embedding::sum_uses(dy + piece.col, uses, first, use, cols));
#pragma unroll 4
    for (; use + kChunk <= end; use += kChunk)
        sum.add(load8(chunk_sums + size_t(use / kChunk) * cols + piece.col));
    sum.add(embedding::sum_uses(dy + piece.col, uses, use, end, cols));
    store(gradient, sum);
    if (piece.col == 0) touched[row] = 1;
}
