// Copies between picked[i] and whole[indices[i]], 16 bytes a thread, whatever the element type.
#include "common.cuh"

// An index out of range gives zeros.
extern "C" __global__ void __launch_bounds__(kBlock)
    rows_gather(uint4 *__restrict__ picked, const uint4 *__restrict__ whole, const int *__restrict__ indices,
                int rows, int pieces, int whole_rows) {
    const Piece<1> piece(pieces);
    if (piece.row >= rows) return;
    const int index = indices[piece.row];
    picked[piece.offset] = within(index, whole_rows) ? whole[size_t(index) * pieces + piece.col] : uint4{};
}

// An index out of range is skipped.
extern "C" __global__ void __launch_bounds__(kBlock)
    rows_scatter(const uint4 *__restrict__ picked, uint4 *__restrict__ whole, const int *__restrict__ indices,
                 int rows, int pieces, int whole_rows) {
    const Piece<1> piece(pieces);
    if (piece.row >= rows) return;
    const int index = indices[piece.row];
    if (within(index, whole_rows)) whole[size_t(index) * pieces + piece.col] = picked[piece.offset];
}
