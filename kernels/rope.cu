// Rotary position embedding: in each of a row's first heads, value i of the first half and value i of the
// second are turned, as a point in the plane, by the angle for i at the token's position. The other heads
// are copied. The backward pass is the same turn the other way.
//
// A row of `turns` holds a position's cosines and then its sines. A thread takes eight pairs.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(kBlock)
    rope(bf16 *__restrict__ y, const bf16 *__restrict__ x, const float *__restrict__ turns,
         const int2 *__restrict__ spans, float direction, int rows, int cols, int head_size,
         int turned_heads) {
    const Piece<8> pairs(cols / 2);
    if (pairs.row >= rows) return;
    const int half = head_size / 2, head = pairs.col / half, pair = pairs.col % half;
    const size_t at = size_t(pairs.row) * cols + head * head_size + pair;
    Floats<8> first = load8(x + at), second = load8(x + at + half);
    if (head < turned_heads) {
        const float *turn = turns + size_t(pairs.row - spans[pairs.row].x) * head_size + pair;
        const Floats<8> cosine = load8(turn), sine = load8(turn + half), across = first.times(sine);
        first = first.times(cosine);
        first.add(second.times(sine), -direction);
        second = second.times(cosine);
        second.add(across, direction);
    }
    store(y + at, first);
    store(y + at + half, second);
}
