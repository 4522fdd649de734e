// y = base + P V with P = softmax(Q K^T / sqrt(cols)), among the `way` rows of each episode. A row of kv
// holds a key and then a value.
//
// A block takes a row, and does its scores, softmax and sum in one launch. With dS = P (dy V^T - sum(P dy
// V^T)):
//     dQ = dS K,   dK = dS^T Q,   dV = P^T dy,
// for which one kernel owns rows of dQ and a second rows of dK and dV.
#include "episode.cuh"

extern "C" __global__ void __launch_bounds__(384)
    cross_attention_forward(float *y, float *weights, const float *base, const float *q, const float *kv,
                            int way, int cols) {
    const size_t at = size_t(blockIdx.x) * cols;
    float *p = weights + size_t(blockIdx.x) * way;
    EpisodeRows(kv, blockIdx.x / way, way, 2 * cols, cols).dots(p, q + at, rsqrtf(float(cols)));
    BlockReducer().softmax(p, way);
    EpisodeRows(kv + cols, blockIdx.x / way, way, 2 * cols, cols).mix(y + at, p, 1, base + at);
}

extern "C" __global__ void __launch_bounds__(384)
    cross_attention_backward_q(float *dq, float *dscores, const float *dy, const float *weights,
                               const float *kv, int way, int cols) {
    const size_t at = size_t(blockIdx.x) * cols, row = size_t(blockIdx.x) * way;
    EpisodeRows(kv + cols, blockIdx.x / way, way, 2 * cols, cols).dots(dscores + row, dy + at, 1.0f);
    BlockReducer().softmax_backward(dscores + row, weights + row, way, rsqrtf(float(cols)));
    EpisodeRows(kv, blockIdx.x / way, way, 2 * cols, cols).mix(dq + at, dscores + row, 1, nullptr);
}

// blockIdx.y is 0 for a key and 1 for a value.
extern "C" __global__ void __launch_bounds__(384)
    cross_attention_backward_kv(float *dkv, const float *dscores, const float *dy, const float *weights,
                                const float *q, int way, int cols) {
    const int episode = blockIdx.x / way;
    const float *column = (blockIdx.y ? weights : dscores) + size_t(episode) * way * way + blockIdx.x % way;
    EpisodeRows(blockIdx.y ? dy : q, episode, way, cols, cols)
        .mix(dkv + (2 * size_t(blockIdx.x) + blockIdx.y) * cols, column, way, nullptr);
}
