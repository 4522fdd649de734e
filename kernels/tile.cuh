// Tiles of bf16 rows in shared memory, and the two tensor-core products that attention is made of.
#pragma once

#include "common.cuh"

// A block has four warps, each with 16 rows of the block's own tiles.
constexpr int kBlockRows = 64;
constexpr int kTileThreads = 128;

// A warp's 16 x Cols matrix of f32, in mma's accumulator layout. Of its entries, a thread holds those in
// rows lane / 4 and lane / 4 + 8, the two `half`s, and in every group of 8 columns a pair.
template <int Cols> struct Fragment {
    float values[Cols / 8][4] = {};

    // Calls visit(value, half, column) for each entry that this thread holds.
    template <typename Visit> __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
        for (int group = 0; group < Cols / 8; ++group) {
#pragma unroll
            for (int i = 0; i < 4; ++i)
                visit(values[group][i], i / 2, 8 * group + 2 * (lane_index() % 4) + i % 2);
        }
    }

    // The same, with the matching entry of another fragment as the second argument.
    template <typename Visit> __device__ __forceinline__ void for_each_with(Fragment &other, Visit visit) {
#pragma unroll
        for (int group = 0; group < Cols / 8; ++group) {
#pragma unroll
            for (int i = 0; i < 4; ++i)
                visit(values[group][i], other.values[group][i], i / 2,
                      8 * group + 2 * (lane_index() % 4) + i % 2);
        }
    }
};

template <int Rows, int D> struct Tile {
    // 16 bytes of padding put the eight rows that ldmatrix reads together in different banks.
    bf16 rows[Rows][D + 8];

    // The block starts copying rows `first` onward of a matrix; those from `end` on repeat the last.
    __device__ __forceinline__ void load(const bf16 *matrix, int stride, int first, int end) {
        constexpr int kRowsAPass = kTileThreads / (D / 8);
        const int col = threadIdx.x % (D / 8) * 8;
        const char *column = reinterpret_cast<const char *>(matrix + col);
        const unsigned row_bytes = stride * sizeof(bf16);
#pragma unroll
        for (int pass = 0; pass < Rows / kRowsAPass; ++pass) {
            const int row = pass * kRowsAPass + threadIdx.x / (D / 8);
            copy_async(&rows[row][col], column + size_t(unsigned(min(first + row, end - 1))) * row_bytes);
        }
    }

    // Where this lane points ldmatrix for the 16 x 16 square at (row, col). Its four matrices are then the
    // top left, bottom left, top right and bottom right.
    __device__ __forceinline__ const bf16 *square(int row, int col) const {
        return &rows[row + lane_index() % 16][col + lane_index() / 16 * 8];
    }

    // The same, in the order top left, top right, bottom left, bottom right: mma wants the two halves of a
    // transposed operand in neighbouring registers.
    __device__ __forceinline__ const bf16 *square_by_rows(int row, int col) const {
        return &rows[row + lane_index() / 16 * 8 + lane_index() % 8][col + lane_index() / 8 % 2 * 8];
    }

    // sum += weights times the Count rows from `row`. Two accumulators side by side are one A operand.
    template <int Count>
    __device__ __forceinline__ void mix_into(Fragment<D> &sum, const Fragment<Count> &weights,
                                             int row) const {
#pragma unroll
        for (int depth = 0; depth < Count; depth += 16) {
            const auto &left = weights.values[depth / 8], &right = weights.values[depth / 8 + 1];
            const unsigned a[4] = {pack_bf16(left[0], left[1]), pack_bf16(left[2], left[3]),
                                   pack_bf16(right[0], right[1]), pack_bf16(right[2], right[3])};
#pragma unroll
            for (int col = 0; col < D; col += 16) {
                unsigned b[4];
                load_matrices_transposed(b, square(row + depth, col));
                mma(sum.values[col / 8], a, b[0], b[1]);
                mma(sum.values[col / 8 + 1], a, b[2], b[3]);
            }
        }
    }

    // Writes `scale` times this warp's result to a matrix of `end` rows, where the tile starts at `first`. It
    // goes by way of the warp's rows of this tile, which it overwrites, so that global stores are 16 bytes
    // wide.
    __device__ __forceinline__ void write_through(bf16 *matrix, int stride, int first, int end,
                                                  const Fragment<D> &result, float scale) {
        const int lane = lane_index(), top = threadIdx.x / 32 * 16;
        __syncwarp();
#pragma unroll
        for (int group = 0; group < D / 8; ++group) {
#pragma unroll
            for (int half = 0; half < 2; ++half)
                *reinterpret_cast<unsigned *>(&rows[top + 8 * half + lane / 4][8 * group + 2 * (lane % 4)]) =
                    pack_bf16(scale * result.values[group][2 * half],
                              scale * result.values[group][2 * half + 1]);
        }
        __syncwarp();
#pragma unroll
        for (int pass = 0; pass < 16 * D / 8 / 32; ++pass) {
            const int piece = 32 * pass + lane, row = top + piece / (D / 8), col = piece % (D / 8) * 8;
            if (first + row < end)
                *reinterpret_cast<uint4 *>(matrix + size_t(first + row) * stride + col) =
                    *reinterpret_cast<const uint4 *>(&rows[row][col]);
        }
    }
};

// This warp's 16 rows of one of the block's own tiles, as the left factor of products. They stay in
// registers, unless they are too wide for that.
template <int D> class WarpRows {
    static constexpr bool kHeld = D <= 64;
    const Tile<kBlockRows, D> *tile;
    unsigned squares[D / 16][4];

    __device__ __forceinline__ void fetch(int col) {
        load_matrices(squares[col / 16], tile->square(threadIdx.x / 32 * 16, col));
    }

  public:
    __device__ __forceinline__ explicit WarpRows(const Tile<kBlockRows, D> *tile) : tile(tile) {}

    // To be called once the tile has arrived.
    __device__ __forceinline__ void hold() {
#pragma unroll
        for (int col = 0; col < D; col += 16)
            if (kHeld) fetch(col);
    }

    // These rows, times the transpose of the Count rows of `other` from `row`.
    template <int Count, int Rows>
    __device__ __forceinline__ Fragment<Count> times_transposed(const Tile<Rows, D> &other, int row) {
        Fragment<Count> product;
#pragma unroll
        for (int col = 0; col < D; col += 16) {
            if (!kHeld) fetch(col);
#pragma unroll
            for (int at = 0; at < Count; at += 16) {
                unsigned b[4];
                load_matrices(b, other.square_by_rows(row + at, col));
                mma(product.values[at / 8], squares[col / 16], b[0], b[1]);
                mma(product.values[at / 8 + 1], squares[col / 16], b[2], b[3]);
            }
        }
        return product;
    }
};
