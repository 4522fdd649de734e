// y = base + P V with P = softmax(Q K^T / sqrt(cols)), among the `way` rows of each episode. A row of kv
// holds a key and then a value. With dS = P (dy V^T - sum(P dy V^T)):
//     dQ = dS K,   dK = dS^T Q,   dV = P^T dy,
// for which one kernel owns rows of dQ and a second rows of dK and dV.
//
// A block does its rows' scores, softmax and sums in one launch, and reads the whole episode for that. A few
// episodes get a block a row, to keep the GPU busy. Many get a block for five rows, to read a fifth as much.
#include "episode.cuh"

namespace cross_attention {

template <int Height> struct Block {
    int way, cols, episode, place, height;
    size_t top;

    __device__ __forceinline__ Block(int way, int cols) : way(way), cols(cols) {
        const int per_episode = (way + Height - 1) / Height;
        episode = blockIdx.x / per_episode;
        place = blockIdx.x % per_episode * Height;
        height = min(Height, way - place);
        top = size_t(episode) * way + place;
    }

    __device__ __forceinline__ EpisodeRows<Height> rows_of(const float *matrix, int stride) const {
        return {matrix, episode, way, stride, cols, height};
    }

    __device__ __forceinline__ void forward(float *y, float *weights, const float *base, const float *q,
                                            const float *kv) const {
        const int warp = threadIdx.x / 32;
        float *p = weights + top * way;
        rows_of(kv, 2 * cols).dots(p, q + top * cols, rsqrtf(float(cols)));
        if (warp < height) softmax(WarpReducer(), p + warp * way, way);
        __syncthreads();
        rows_of(kv + cols, 2 * cols).mix(y + top * cols, cols, EpisodeWeights{p, way, 1}, base + top * cols);
    }

    __device__ __forceinline__ void backward_q(float *dq, float *dscores, const float *dy,
                                               const float *weights, const float *kv) const {
        const int warp = threadIdx.x / 32;
        float *ds = dscores + top * way;
        rows_of(kv + cols, 2 * cols).dots(ds, dy + top * cols, 1.0f);
        if (warp < height)
            softmax_backward(WarpReducer(), ds + warp * way, weights + (top + warp) * way, way,
                             rsqrtf(float(cols)));
        __syncthreads();
        rows_of(kv, 2 * cols).mix(dq + top * cols, cols, EpisodeWeights{ds, way, 1}, nullptr);
    }

    // blockIdx.y is 0 for keys and 1 for values.
    __device__ __forceinline__ void backward_kv(float *dkv, const float *dscores, const float *dy,
                                                const float *weights, const float *q) const {
        const float *columns = (blockIdx.y ? weights : dscores) + size_t(episode) * way * way + place;
        rows_of(blockIdx.y ? dy : q, cols)
            .mix(dkv + (2 * top + blockIdx.y) * cols, 2 * cols, EpisodeWeights{columns, 1, way}, nullptr);
    }
};

} // namespace cross_attention

#define CROSS_ATTENTION_KERNELS(Height)                                                                    \
    extern "C" __global__ void __launch_bounds__(384, RESIDENT(2)) cross_attention_forward_##Height(       \
        float *y, float *weights, const float *base, const float *q, const float *kv, int way, int cols) { \
        cross_attention::Block<Height>(way, cols).forward(y, weights, base, q, kv);                        \
    }                                                                                                      \
    extern "C" __global__ void __launch_bounds__(384, RESIDENT(2))                                         \
        cross_attention_backward_q_##Height(float *dq, float *dscores, const float *dy,                    \
                                            const float *weights, const float *kv, int way, int cols) {    \
        cross_attention::Block<Height>(way, cols).backward_q(dq, dscores, dy, weights, kv);                \
    }                                                                                                      \
    extern "C" __global__ void __launch_bounds__(384, RESIDENT(2))                                         \
        cross_attention_backward_kv_##Height(float *dkv, const float *dscores, const float *dy,            \
                                             const float *weights, const float *q, int way, int cols) {    \
        cross_attention::Block<Height>(way, cols).backward_kv(dkv, dscores, dy, weights, q);               \
    }

CROSS_ATTENTION_KERNELS(1)
CROSS_ATTENTION_KERNELS(5)
