// The two products between a block's own rows and the few f32 rows of their episode.
#pragma once

#include "common.cuh"

// Where a matrix has the weight for a block's own row i and the episode's row j.
struct EpisodeWeights {
    const float *first;
    int per_own, per_other;
};

// The block has `height` rows of its own, at most Height. Each row of the episode is read once for them all.
template <int Height = 1> struct EpisodeRows {
    const float *first;
    int count, stride, cols, height;

    __device__ __forceinline__ EpisodeRows(const float *matrix, int episode, int count, int stride, int cols,
                                           int height = 1)
        : first(matrix + size_t(episode) * count * stride), count(count), stride(stride), cols(cols),
          height(height) {}

    // Places past the block's last row repeat it, and are not written.
    __device__ __forceinline__ int own(int i) const { return Height == 1 ? 0 : min(i, height - 1); }

    // out[i][j] = scale (vectors[i] . row j), or with `distance` minus their squared distance. Ends in a
    // barrier.
    __device__ __forceinline__ void dots(float *out, const float *vectors, float scale,
                                         bool distance = false) const {
        constexpr int kUnroll = Height == 1 ? 4 : 2;
        for (int row = threadIdx.x / 32; row < count; row += blockDim.x / 32) {
            float sums[Height] = {};
#pragma unroll kUnroll
            for (int col = 4 * lane_index(); col < cols; col += 128) {
                const Floats<4> other = load4(first + size_t(row) * stride + col);
#pragma unroll
                for (int i = 0; i < Height; ++i) {
                    Floats<4> vector = load4(vectors + own(i) * cols + col);
                    if (distance) vector.add(other, -1.0f);
                    sums[i] = vector.dot(distance ? vector.times(-1.0f) : other, sums[i]);
                }
            }
#pragma unroll
            for (int i = 0; i < Height; ++i) {
                const float sum = warp_sum(sums[i]);
                if (lane_index() == 0 && i < height) out[i * count + row] = scale * sum;
            }
        }
        __syncthreads();
    }

    // out[i] = base[i] + sum_j weights[i][j] row j, with no base if it is null. The rows of both lie
    // `out_stride` apart. With `origin`, each row stands for twice its difference from that.
    __device__ __forceinline__ void mix(float *out, int out_stride, EpisodeWeights weights, const float *base,
                                        const float *origin = nullptr) const {
        constexpr int kUnroll = Height == 1 ? 5 : 3;
        for (int col = 4 * threadIdx.x; col < cols; col += 4 * blockDim.x) {
            Floats<4> sums[Height];
#pragma unroll
            for (int i = 0; i < Height; ++i)
                sums[i] = base ? load4(base + own(i) * out_stride + col) : Floats<4>{};
            const Floats<4> from = origin ? load4(origin + col) : Floats<4>{};
#pragma unroll kUnroll
            for (int row = 0; row < count; ++row) {
                Floats<4> values = load4(first + size_t(row) * stride + col);
                if (origin) values.add(from, -1.0f), values = values.times(2.0f);
#pragma unroll
                for (int i = 0; i < Height; ++i)
                    sums[i].add(values, weights.first[own(i) * weights.per_own + row * weights.per_other]);
            }
#pragma unroll
            for (int i = 0; i < Height; ++i)
                if (i < height) store(out + i * out_stride + col, sums[i]);
        }
    }
};
