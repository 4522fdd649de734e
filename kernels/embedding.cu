// y[token] = table[rows[token].x] + table[rows[token].y], where a negative row reads as zero.
//
// The backward pass gets (row, token) pairs sorted by row. The threads at a row's first pair add up all of
// that row's tokens, so each row has one writer, the order is fixed, and no atomics are needed. It covers
// only the rows that train, which start at `first_row`.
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

extern "C" __global__ void __launch_bounds__(kBlock)
    embedding_backward(float *__restrict__ dtable, int *__restrict__ touched, const bf16 *__restrict__ dy,
                       const int2 *__restrict__ uses, int count, int cols, int first_row, int table_rows) {
    const Piece<8> piece(cols);
    const int first = piece.row;
    if (first >= count) return;
    const int used = uses[first].x, row = used - first_row;
    if (!within(row, table_rows) || (first > 0 && uses[first - 1].x == used)) return;

    // With the end known, the loads below do not wait for each other.
    int end = first + 1;
    while (end < count && uses[end].x == used) ++end;
    float *gradient = dtable + size_t(row) * cols + piece.col;
    Floats<8> sum = load8(gradient);
#pragma unroll 4
    for (int use = first; use < end; ++use) sum.add(load8(dy + size_t(uses[use].y) * cols + piece.col));
    store(gradient, sum);
    if (piece.col == 0) touched[row] = 1;
}
