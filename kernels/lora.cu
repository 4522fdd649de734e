// LoRA, y += scale drop(x) A^T B, for up to three projections of one x, each with its own dropout mask.
//
// Its six products are of three kinds, since A and B are both kept as `rank` long rows:
//     shrink:  h = scale drop(x) A^T      dh = scale dy B^T
//     expand:  y += h B                   dx += drop(dh A)
//     outer:   dB = h^T dy                dA = dh^T drop(x)
// Each reads its wide operand from memory once: blocks that share it are neighbours. That operand goes
// straight from 16-byte loads to the tensor cores: which column stands where in a fragment is free, as long
// as both factors agree. Dropout only zeroes values, and its factor is part of `scale`.
#include "dropout.cuh"

namespace lora {

constexpr int kWarps = kBlock / 32;

// A or B, or its gradient. Every part of A has all the columns and `rank` rows of its own; the parts of B
// share `rank` rows and divide the columns, the second starting at `second` and the third at `third`.
// The rank is a multiple of 8, as is every column count.
struct Side {
    bf16 *values;
    int cols, rank, parts, second, third, shared;

    __device__ __forceinline__ bool owns(int part, int col, int count = 1) const {
        const int first = shared || part == 0 ? 0 : part == 1 ? second : third;
        const int end = shared || part + 1 == parts ? cols : part == 0 ? second : third;
        return col + count > first && col < end;
    }

    __device__ __forceinline__ size_t offset(int part, int row, int col) const {
        return size_t((shared ? part * rank : 0) + row) * cols + col;
    }

    // Eight values of a row of a part, or zeros outside its columns.
    __device__ __forceinline__ uint4 load(int part, int row, int col) const {
        return owns(part, col) ? *reinterpret_cast<const uint4 *>(values + offset(part, row, col)) : uint4{};
    }
};

__device__ __forceinline__ uint4 load(const bf16 *x, int row, int col, int rows, int cols) {
    return row < rows && col < cols ? *reinterpret_cast<const uint4 *>(x + size_t(row) * cols + col)
                                    : uint4{};
}

__device__ __forceinline__ unsigned word(const uint4 &v, int i) {
    return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w;
}

// The low values of two pairs as one pair, or else the high ones.
__device__ __forceinline__ unsigned join(unsigned first, unsigned second, bool high) {
    return __byte_perm(first, second, high ? 0x7632 : 0x5410);
}

} // namespace lora

// partials[slice] = drop(x) side^T over one slice of 1,024 columns. A block takes 16 rows, and each of its
// warps 128 of the columns.
extern "C" __global__ void __launch_bounds__(kBlock)
    lora_shrink(float *__restrict__ partials, const bf16 *__restrict__ x, lora::Side side, Dropout dropout,
                int rows) {
    constexpr int kSteps = 4, kSlice = lora::kWarps * kSteps * 32;
    const int warp = threadIdx.x / 32, g = lane_index() / 4, t = lane_index() % 4, top = 16 * blockIdx.x;
    const int left = kSlice * blockIdx.y + kSteps * 32 * warp + 8 * t;
    uint4 values[kSteps][2];
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i)
        values[i / 2][i % 2] = lora::load(x, top + 8 * (i % 2) + g, left + 32 * (i / 2), rows, side.cols);
    const PairMask mask(dropout);
    float *sums = shared_memory<float>();

    for (int part = 0; part < side.parts; ++part) {
        const bool present = side.owns(part, kSlice * blockIdx.y, kSlice);
        if (present) {
            uint4 kept[kSteps][2];
#pragma unroll
            for (int i = 0; i < 2 * kSteps; ++i)
                kept[i / 2][i % 2] = mask.apply(
                    values[i / 2][i % 2], (top + 8 * (i % 2) + g) * side.parts + part, left + 32 * (i / 2));
            if (part > 0) __syncthreads();
            for (int first = 0; first < side.rank; first += 8) {
                float c[4] = {};
#pragma unroll
                for (int step = 0; step < kSteps; ++step) {
                    const uint4 b = side.load(part, first + g, left + 32 * step), &a = kept[step][0],
                                &below = kept[step][1];
                    mma(c, {a.x, below.x, a.y, below.y}, b.x, b.y);
                    mma(c, {a.z, below.z, a.w, below.w}, b.z, b.w);
                }
#pragma unroll
                for (int half = 0; half < 2; ++half)
                    *reinterpret_cast<float2 *>(sums + (16 * warp + 8 * half + g) * side.rank + first +
                                                2 * t) = float2{c[2 * half], c[2 * half + 1]};
            }
            __syncthreads();
        }
        for (int at = threadIdx.x; at < 16 * side.rank; at += kBlock) {
            const int row = top + at / side.rank;
            float total = 0.0f;
#pragma unroll
            for (int other = 0; other < lora::kWarps; ++other)
                total += present ? sums[16 * other * side.rank + at] : 0.0f;
            if (row < rows)
                partials[((size_t(blockIdx.y) * rows + row) * side.parts + part) * side.rank +
                         at % side.rank] = total;
        }
    }
}

// h = scale times the sum of the slices' partials, four values a thread.
extern "C" __global__ void __launch_bounds__(kBlock)
    lora_finish(bf16 *__restrict__ h, const float *__restrict__ partials, float scale, int quads,
                int slices) {
    if (thread_index() >= quads) return;
    Floats<4> total{};
#pragma unroll 4
    for (int slice = 0; slice < slices; ++slice)
        total.add(load4(partials + 4 * (size_t(slice) * quads + thread_index())));
    store(h + 4 * size_t(thread_index()), total.times(scale));
}

// y += the sum over parts of drop(h side). A warp takes 16 rows and 32 columns, arranged so that each thread
// ends with eight neighbours in each of two rows.
extern "C" __global__ void __launch_bounds__(kBlock)
    lora_expand(bf16 *__restrict__ y, const bf16 *__restrict__ h, lora::Side side, Dropout dropout,
                int rows) {
    const int g = lane_index() / 4, t = lane_index() % 4, top = 16 * blockIdx.x + g;
    const int left = kBlock * blockIdx.y + threadIdx.x / 32 * 32, col = left + 8 * t;
    const uint4 before[2] = {lora::load(y, top, col, rows, side.cols),
                             lora::load(y, top + 8, col, rows, side.cols)};
    const PairMask mask(dropout);
    const auto pair_of_h = [&](int row, int at) {
        return *reinterpret_cast<const unsigned *>(h + size_t(min(row, rows - 1)) * side.parts * side.rank +
                                                   at);
    };

    Floats<8> totals[2] = {};
    for (int part = 0; part < side.parts; ++part) {
        if (!side.owns(part, left, 32)) continue;
        float c[4][4] = {};
        for (int row = 2 * t; row < side.rank; row += 8) {
            const int at = part * side.rank + row, from = left + g / 2 * 8;
            const unsigned a[4] = {pair_of_h(top, at), pair_of_h(top + 8, at), 0, 0};
            const uint4 even = side.load(part, row, from), odd = side.load(part, row + 1, from);
#pragma unroll
            for (int i = 0; i < 4; ++i)
                mma(c[i], a, lora::join(lora::word(even, i), lora::word(odd, i), g % 2), 0);
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const uint4 kept =
                mask.apply(uint4{~0u, ~0u, ~0u, ~0u}, (top + 8 * half) * side.parts + part, col);
#pragma unroll
            for (int i = 0; i < 8; ++i)
                if (lora::word(kept, i / 2) >> 16 * (i % 2) & 1)
                    totals[half][i] += c[i / 2][2 * half + i % 2];
        }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        totals[half].add(unpack8(before[half]));
        if (top + 8 * half < rows && col < side.cols)
            store(y + size_t(top + 8 * half) * side.cols + col, totals[half]);
    }
}

// dside = h^T drop(x), in f32. A block takes 64 columns and 16 rows of one part. It goes down x 256 rows at a
// time, 32 a warp, and its warps add up their sums only at the end.
extern "C" __global__ void __launch_bounds__(kBlock, 2)
    lora_outer(float *__restrict__ dside, const bf16 *__restrict__ h, const bf16 *__restrict__ x,
               lora::Side side, Dropout dropout, int rows) {
    const int warp = threadIdx.x / 32, g = lane_index() / 4, t = lane_index() % 4;
    const int part = blockIdx.x % side.parts, first = blockIdx.x / side.parts * 16;
    const int left = 64 * blockIdx.y, col = left + 8 * g;
    if (!side.owns(part, left, 64)) return;
    const PairMask mask(dropout);

    // By eight rows of the result, and by pair of this thread's columns.
    float c[2][4][4] = {};
    for (int top = 32 * warp; top < rows; top += 32 * lora::kWarps) {
        // This thread's rows are pairs of neighbours, eight rows apart.
        const auto row_of = [&](int i) { return top + i / 2 * 8 + 2 * t + i % 2; };
        uint4 kept[8];
        unsigned b[2][4] = {};
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            kept[i] = lora::load(x, row_of(i), col, rows, side.cols);
            const bf16 *narrow = h + (size_t(row_of(i)) * side.parts + part) * side.rank + first + g;
#pragma unroll
            for (int octet = 0; octet < 2; ++octet)
                if (row_of(i) < rows && first + 8 * octet < side.rank)
                    b[octet][i / 2] |= unsigned(narrow[8 * octet].bits) << 16 * (i % 2);
        }
#pragma unroll
        for (int i = 0; i < 8; ++i) kept[i] = mask.apply(kept[i], row_of(i) * side.parts + part, col);
#pragma unroll
        for (int w = 0; w < 4; ++w) {
            const auto down = [&](int i, bool high) {
                return lora::join(lora::word(kept[i], w), lora::word(kept[i + 1], w), high);
            };
#pragma unroll
            for (int i = 0; i < 8; i += 4) {
                const unsigned a[4] = {down(i, false), down(i, true), down(i + 2, false), down(i + 2, true)};
                mma(c[0][w], a, b[0][i / 2], b[0][i / 2 + 1]);
                if (first + 8 < side.rank) mma(c[1][w], a, b[1][i / 2], b[1][i / 2 + 1]);
            }
        }
    }

    // [warp][16 rows][64 columns]
    float *sums = shared_memory<float>();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        Floats<8> products;
#pragma unroll
        for (int j = 0; j < 8; ++j) products[j] = c[i / 2][j / 2][2 * (j % 2) + i % 2];
        store(sums + (16 * warp + i / 2 * 8 + 2 * t + i % 2) * 64 + 8 * g, products);
    }
    __syncthreads();
    const int row = threadIdx.x / 16, at = threadIdx.x % 16 * 4;
    if (first + row >= side.rank || !side.owns(part, left + at)) return;
    Floats<4> total{};
#pragma unroll
    for (int other = 0; other < lora::kWarps; ++other) total.add(load4(sums + (16 * other + row) * 64 + at));
    store(dside + side.offset(part, first + row, left + at), total);
}
