// y = dropout(P) V with P = softmax(scale Q K^T), for every head of packed sequences. Query heads may
// share keys and values in groups, and a query may see only so far behind and ahead of itself.
//
// A block takes one head of 64 consecutive tokens, whichever sequences they belong to, so the grid depends
// on the token count alone and short sequences share a block. It sweeps the tokens of those sequences 64
// at a time, and each warp skips the groups of 16 that none of its rows can see.
//
// As in FlashAttention, P is never stored: the softmax is computed online, and the backward pass rebuilds
// it from log2 of its denominator. With dP = dropout(dy V^T) and delta = dy . y:
//     dS = scale P (dP - delta),   dQ = dS K,   dK = dS^T Q,   dV = dropout(P)^T dy.
// One kernel owns rows of dQ and another rows of dK and dV, so nothing is added atomically.
#include "dropout.cuh"
#include "tile.cuh"

namespace attention {

// Dropout needs an unlimited reach: a mask's columns are counted from the first token in sight.
struct Heads {
    int count, kv_count, behind, ahead;
    float scale;
};

// Which tokens this thread, its warp and its block work on, and which others they can see.
template <int D> struct Window {
    int tokens, first, heads, group, width, stride;
    // By half: this thread's two rows, and the tokens in their sight. A row past the end sees nothing.
    int row[2];
    int2 span[2];
    int2 warp_span, block_span;

    __device__ __forceinline__ Window(const int2 *spans, int tokens, const Heads &shape, int behind,
                                      int ahead)
        : tokens(tokens), first(blockIdx.x * kTileRows), heads(shape.count),
          group(shape.count / shape.kv_count), width(shape.count * D),
          stride(width + 2 * shape.kv_count * D) {
        const auto covering = [&](int from, int count) {
            const int last = min(from + count, tokens) - 1;
            return from < tokens ? int2{max(spans[from].x, from - behind),
                                        min(min(spans[last].y, tokens), last + 1 + ahead)}
                                 : int2{0, 0};
        };
        const int top = first + threadIdx.x / 32 * 16;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            row[half] = top + 8 * half + lane_index() / 4;
            span[half] = covering(row[half], 1);
        }
        warp_span = covering(top, 16);
        block_span = covering(first, kTileRows);
    }

    __device__ __forceinline__ bool sees(int half, int token) const {
        return token >= span[half].x && token < span[half].y;
    }

    // Where a token's statistics for a query head are, and its row of the dropout mask.
    __device__ __forceinline__ int slot(int token, int head) const { return token * heads + head; }

    __device__ __forceinline__ int key_column(int kv_head) const { return width + kv_head * D; }
    __device__ __forceinline__ int value_column(int kv_head) const {
        return (width + stride) / 2 + kv_head * D;
    }

    // Calls load(first token) for each tile in sight, then visit(first token, row in the tile) for each 16
    // rows.
    template <typename Load, typename Visit>
    __device__ __forceinline__ void sweep(Load load, Visit visit) const {
        for (int start = block_span.x; start < block_span.y; start += kTileRows) {
            if (start > block_span.x) __syncthreads();
            load(start);
            wait_for_copies();
            __syncthreads();
            const int end = min(kTileRows, warp_span.y - start);
#pragma unroll 1
            for (int at = max(warp_span.x - start, 0) / 16 * 16; at < end; at += 16) visit(start + at, at);
        }
    }

    // The sweep of queries over keys and values, whose tiles are `kv[0]` and `kv[1]`.
    template <typename Visit>
    __device__ __forceinline__ void sweep_keys(Tile<D> *kv, const bf16 *qkv, Visit visit) const {
        const auto load = [&](int start) {
            kv[0].load(qkv + key_column(blockIdx.y / group), stride, start, block_span.y);
            kv[1].load(qkv + value_column(blockIdx.y / group), stride, start, block_span.y);
        };
        sweep(load, visit);
    }
};

template <int D>
__device__ __forceinline__ void forward(bf16 *y, float *log_sums, const bf16 *qkv, const int2 *spans,
                                        Dropout dropout, Heads heads, int tokens) {
    Tile<D> *tiles = shared_memory<Tile<D>>(), &q = tiles[0], &k = tiles[1], &v = tiles[2];
    const Window<D> window(spans, tokens, heads, heads.behind, heads.ahead);
    const int head = blockIdx.y;
    const float scale = heads.scale;
    q.load(qkv + head * D, window.stride, window.first, tokens);
    const Mask mask(dropout);
    const unsigned keys[2] = {mask.row_key(window.slot(window.row[0], head)),
                              mask.row_key(window.slot(window.row[1], head))};

    // Finite at first, so that a row which has seen nothing yet rescales by 1 and not by NaN.
    float largest[2] = {-1e30f, -1e30f}, sum[2] = {};
    Fragment<D> mixed;
    window.sweep_keys(&k, qkv, [&](int token, int at) {
        Fragment<16> p = q.times_transposed(k, at);
        float next[2] = {largest[0], largest[1]}, rescale[2];
        p.for_each([&](float &score, int half, int col) {
            score = window.sees(half, token + col) ? score * (scale * kLog2E) : -INFINITY;
            next[half] = fmaxf(next[half], score);
        });
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            next[half] = warp_max<4>(next[half]);
            rescale[half] = fast_exp2(largest[half] - next[half]);
            largest[half] = next[half];
            sum[half] *= rescale[half];
        }
        p.for_each([&](float &score, int half, int col) {
            const float weight = fast_exp2(score - largest[half]);
            sum[half] += weight;
            score = weight * mask.factor(keys[half], token + col - window.span[half].x);
        });
        mixed.for_each([&](float &value, int half, int) { value *= rescale[half]; });
        v.mix_into(mixed, p, at);
    });

    float inverse[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        sum[half] = warp_sum<4>(sum[half]);
        inverse[half] = fast_reciprocal(sum[half]);
        if (lane_index() % 4 == 0 && window.row[half] < tokens)
            log_sums[window.slot(window.row[half], head)] = largest[half] + log2f(sum[half]);
    }
    mixed.for_each([&](float &value, int half, int) { value *= inverse[half]; });
    q.write_through(y + head * D, window.width, tokens, mixed);
}

template <int D>
__device__ __forceinline__ void backward_q(bf16 *dqkv, float *deltas, const bf16 *dy, const bf16 *y,
                                           const float *log_sums, const bf16 *qkv, const int2 *spans,
                                           Dropout dropout, Heads heads, int tokens) {
    Tile<D> *tiles = shared_memory<Tile<D>>(), &q = tiles[0], &upstream = tiles[1], &k = tiles[2],
            &v = tiles[3];
    const Window<D> window(spans, tokens, heads, heads.behind, heads.ahead);
    const int head = blockIdx.y;
    const float scale = heads.scale;
    q.load(qkv + head * D, window.stride, window.first, tokens);
    upstream.load(dy + head * D, window.width, window.first, tokens);
    const Mask mask(dropout);

    float delta[2] = {}, log_sum[2];
    unsigned keys[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const int row = min(window.row[half], tokens - 1);
        const size_t at = size_t(row) * window.width + head * D + lane_index() % 4 * 8;
#pragma unroll
        for (int col = 0; col < D; col += 32)
            delta[half] = load8(dy + at + col).dot(load8(y + at + col), delta[half]);
        delta[half] = warp_sum<4>(delta[half]);
        if (lane_index() % 4 == 0 && window.row[half] < tokens) deltas[window.slot(row, head)] = delta[half];
        log_sum[half] = log_sums[window.slot(row, head)];
        keys[half] = mask.row_key(window.slot(row, head));
    }

    Fragment<D> dq;
    window.sweep_keys(&k, qkv, [&](int token, int at) {
        Fragment<16> scores = q.times_transposed(k, at), ds = upstream.times_transposed(v, at);
        scores.for_each_with(ds, [&](float score, float &d, int half, int col) {
            const float p =
                window.sees(half, token + col) ? fast_exp2(score * (scale * kLog2E) - log_sum[half]) : 0.0f;
            d = scale * p * (d * mask.factor(keys[half], token + col - window.span[half].x) - delta[half]);
        });
        k.mix_into(dq, ds, at);
    });
    q.write_through(dqkv + head * D, window.stride, tokens, dq);
}

struct Query {
    float log_sum, delta;
    unsigned key;
};

// Rows are keys here and columns are queries: it computes the transposes of P and dS. A block takes one
// head of keys and values, and goes through the query heads that share it.
template <int D>
__device__ __forceinline__ void backward_kv(bf16 *dqkv, const float *deltas, const bf16 *dy,
                                            const float *log_sums, const bf16 *qkv, const int2 *spans,
                                            Dropout dropout, Heads heads, int tokens) {
    Tile<D> *tiles = shared_memory<Tile<D>>(), &k = tiles[0], &v = tiles[1], &q = tiles[2],
            &upstream = tiles[3];
    Query *queries = reinterpret_cast<Query *>(tiles + 4);
    const Window<D> window(spans, tokens, heads, heads.ahead, heads.behind);
    const float scale = heads.scale;
    k.load(qkv + window.key_column(blockIdx.y), window.stride, window.first, tokens);
    v.load(qkv + window.value_column(blockIdx.y), window.stride, window.first, tokens);
    const Mask mask(dropout);

    int head = blockIdx.y * window.group;
    const auto load = [&](int start) {
        q.load(qkv + head * D, window.stride, start, window.block_span.y);
        upstream.load(dy + head * D, window.width, start, window.block_span.y);
        if (threadIdx.x >= kTileRows) return;
        const int slot = window.slot(min(start + int(threadIdx.x), tokens - 1), head);
        queries[threadIdx.x] = {log_sums[slot], deltas[slot], mask.row_key(slot)};
    };
    Fragment<D> dk, dv;
    const auto visit = [&](int token, int at) {
        Fragment<16> weights = k.times_transposed(q, at), ds = v.times_transposed(upstream, at);
        weights.for_each_with(ds, [&](float &score, float &d, int half, int col) {
            const Query query = queries[at + col];
            const float p =
                window.sees(half, token + col) ? fast_exp2(score * (scale * kLog2E) - query.log_sum) : 0.0f;
            const float kept = mask.factor(query.key, window.row[half] - window.span[half].x);
            score = p * kept;
            d = scale * p * (d * kept - query.delta);
        });
        upstream.mix_into(dv, weights, at);
        q.mix_into(dk, ds, at);
    };
#pragma unroll 1
    for (; head < (blockIdx.y + 1) * window.group; ++head) {
        window.sweep(load, visit);
        __syncthreads();
    }
    k.write_through(dqkv + window.key_column(blockIdx.y), window.stride, tokens, dk);
    v.write_through(dqkv + window.value_column(blockIdx.y), window.stride, tokens, dv);
}

} // namespace attention

#define ATTENTION_KERNELS(D)                                                                                 \
    extern "C" __global__ void __launch_bounds__(kTileThreads)                                               \
        attention_forward_##D(bf16 *y, float *log_sums, const bf16 *qkv, const int2 *spans, Dropout dropout, \
                              attention::Heads heads, int tokens) {                                          \
        attention::forward<D>(y, log_sums, qkv, spans, dropout, heads, tokens);                              \
    }                                                                                                        \
    extern "C" __global__ void __launch_bounds__(kTileThreads) attention_backward_q_##D(                     \
        bf16 *dqkv, float *deltas, const bf16 *dy, const bf16 *y, const float *log_sums, const bf16 *qkv,    \
        const int2 *spans, Dropout dropout, attention::Heads heads, int tokens) {                            \
        attention::backward_q<D>(dqkv, deltas, dy, y, log_sums, qkv, spans, dropout, heads, tokens);         \
    }                                                                                                        \
    extern "C" __global__ void __launch_bounds__(kTileThreads) attention_backward_kv_##D(                    \
        bf16 *dqkv, const float *deltas, const bf16 *dy, const float *log_sums, const bf16 *qkv,             \
        const int2 *spans, Dropout dropout, attention::Heads heads, int tokens) {                            \
        attention::backward_kv<D>(dqkv, deltas, dy, log_sums, qkv, spans, dropout, heads, tokens);           \
    }

ATTENTION_KERNELS(32)
ATTENTION_KERNELS(64)
ATTENTION_KERNELS(128)
