// The two products between one row and the few f32 rows of its episode, each computed by a block.
#pragma once

#include "common.cuh"

struct EpisodeRows {
    const float *first;
    int count, stride, cols;

    __device__ __forceinline__ EpisodeRows(const float *matrix, int episode, int count, int stride, int cols)
        : first(matrix + size_t(episode) * count * stride), count(count), stride(stride), cols(cols) {}

    // out[j] = scale (vector . row j), or with `distance` minus their squared distance. Ends in a barrier.
    __device__ __forceinline__ void dots(float *out, const float *vector, float scale,
                                         bool distance = false) const {
        for (int row = threadIdx.x / 32; row < count; row += blockDim.x / 32) {
            float sum = 0.0f;
#pragma unroll 4
            for (int col = 4 * lane_index(); col < cols; col += 128) {
                Floats<4> own = load4(vector + col);
                const Floats<4> other = load4(first + size_t(row) * stride + col);
                if (distance) own.add(other, -1.0f);
                sum = own.dot(distance ? own.times(-1.0f) : other, sum);
            }
            sum = warp_sum(sum);
            if (lane_index() == 0) out[row] = scale * sum;
        }
        __syncthreads();
    }

    // out = base + sum_j weights[j step] row j, with no base if it is null. With `origin`, each row stands
    // for twice its difference from that.
    __device__ __forceinline__ void mix(float *out, const float *weights, int step, const float *base,
                                        const float *origin = nullptr) const {
        for (int col = 4 * threadIdx.x; col < cols; col += 4 * blockDim.x) {
            Floats<4> sum = base ? load4(base + col) : Floats<4>{};
            const Floats<4> from = origin ? load4(origin + col) : Floats<4>{};
#pragma unroll 5
            for (int row = 0; row < count; ++row) {
                Floats<4> values = load4(first + size_t(row) * stride + col);
                values.add(from, -1.0f);
                sum.add(values, weights[row * step] * (origin ? 2.0f : 1.0f));
            }
            store(out + col, sum);
        }
    }
};
