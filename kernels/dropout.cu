// y = dropout(x), for activations. The mask is its own gradient, so one kernel serves both passes. A thread
// takes eight values.
#include "dropout.cuh"

extern "C" __global__ void __launch_bounds__(kBlock)
    dropout_apply(bf16 *__restrict__ y, const bf16 *__restrict__ x, Dropout dropout, int rows, int cols) {
    const Piece<8> piece(cols);
    if (piece.row >= rows) return;
    Floats<8> values = load8(x + piece.offset);
    Mask(dropout).apply(values, piece.row, piece.col);
    store(y + piece.offset, values);
}
