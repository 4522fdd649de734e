// y = dropout(P) V with P = softmax(scale Q K^T), for every head of packed sequences. Query heads may
// share keys and values in groups, and a query may see only so far behind and ahead of itself.
//
// A block takes one head of 64 consecutive tokens, whichever sequences they belong to, so the grid depends
// on the token count alone and short sequences share a block. It sweeps the tokens of those sequences 32
// at a time, while the next ones are loading, and each warp skips those that none of its rows can see.
//
// As in FlashAttention, P is never stored: the softmax is computed online, and the backward pass rebuilds
// it from log2 of its denominator. With dP = dropout(dy V^T) and delta = dy . y:
//     dS = scale P (dP - delta),   dQ = dS K,   dK = dS^T Q,   dV = dropout(P)^T dy.
// Some blocks own rows of dQ and others rows of dK and dV, so nothing is added atomically. They are
// neighbours in one launch, so the cache serves the second reading of each row.
#include "dropout.cuh"
#include "window.cuh"

namespace attention {

// What the backward pass needs to know of one head of one query. These lie head by head.
struct alignas(16) Query {
    float log_sum, delta;
    unsigned dropout_key;
};

// One step of a sweep over keys.
template <int D> struct Keys {
    Tile<kStep, D> k, v;
    unsigned dropout_keys[kStep];

    __device__ __forceinline__ void load(const Window<D> &window, const bf16 *qkv, const ProductMask &mask,
                                         int kv_head, int start) {
        k.load(qkv + window.key_column(kv_head), window.stride, start, window.block_span.y);
        v.load(qkv + window.value_column(kv_head), window.stride, start, window.block_span.y);
        if (threadIdx.x < kStep) dropout_keys[threadIdx.x] = mask.column_key(start + threadIdx.x);
    }
};

// One step of a sweep over queries.
template <int D> struct Queries {
    Tile<kStep, D> q, dy;
    Query about[kStep];
};

template <int D>
__device__ __forceinline__ void forward(bf16 *y, float *log_sums, const bf16 *qkv, const int2 *spans,
                                        Dropout dropout, Heads heads, int tokens) {
    Tile<kBlockRows, D> *own = shared_memory<Tile<kBlockRows, D>>();
    const Window<D> window(spans, tokens, heads, heads.behind, heads.ahead);
    const int head = blockIdx.x, kv_head = head / window.group;
    const float sharpness = heads.scale * kLog2E;
    own->load(qkv + head * D, window.stride, window.first, tokens);
    WarpRows<D> q(own);
    const ProductMask mask(dropout);
    const int slots[2] = {window.row[0] * heads.count + head, window.row[1] * heads.count + head};
    const unsigned dropout_keys[2] = {mask.odd_row_key(slots[0]), mask.odd_row_key(slots[1])};

    // Finite at first, so that a row which has seen nothing yet rescales by 1 and not by NaN.
    float largest[2] = {-1e30f, -1e30f}, sum[2] = {};
    Fragment<D> mixed;
    const auto load = [&](Keys<D> &keys, int, int start) { keys.load(window, qkv, mask, kv_head, start); };
    const auto visit = [&](const Keys<D> &keys, int start) {
        Fragment<kStep> p = q.template times_transposed<kStep>(keys.k, 0);
        window.hide_unseen(p, start);
        float highest[2] = {-INFINITY, -INFINITY}, rescale[2];
        p.for_each([&](float score, int half, int) { highest[half] = fmaxf(highest[half], score); });
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const float next = fmaxf(largest[half], warp_max<4>(highest[half]) * sharpness);
            rescale[half] = fast_exp2(largest[half] - next);
            largest[half] = next;
            sum[half] *= rescale[half];
        }
        p.for_each([&](float &score, int half, int) {
            score = fast_exp2(score * sharpness - largest[half]);
            sum[half] += score;
        });
        if (mask.drops())
            p.for_each([&](float &weight, int half, int col) {
                weight = mask.keeps(dropout_keys[half], keys.dropout_keys[col]) ? weight : 0.0f;
            });
        mixed.for_each([&](float &value, int half, int) { value *= rescale[half]; });
        keys.v.mix_into(mixed, p, 0);
    };
    window.sweep(reinterpret_cast<Keys<D> *>(own + 1), 1, load, [&] { q.hold(); }, visit);

    float factor[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        sum[half] = warp_sum<4>(sum[half]);
        factor[half] = mask.gain() * fast_reciprocal(sum[half]);
        if (lane_index() % 4 == 0 && window.row[half] < tokens)
            log_sums[slots[half]] = largest[half] + log2f(sum[half]);
    }
    mixed.for_each([&](float &value, int half, int) { value *= factor[half]; });
    own->write_through(y + head * D, window.width, window.first, tokens, mixed, 1.0f);
}

// The arguments of the backward pass.
struct Backward {
    bf16 *dqkv;
    const bf16 *dy, *qkv;
    const Query *queries;
    const int2 *spans;
    Dropout dropout;
    Heads heads;
    int tokens;

    // Turns a score into its weight in dropout(P), and an entry of dy V^T into that of dS. Dropout's gain on
    // the first, and the scale on the second, are left for the end.
    __device__ __forceinline__ void differentiate(float &score, float &d, const Query &query, bool kept,
                                                  float gain) const {
        const float p = fast_exp2(score * (heads.scale * kLog2E) - query.log_sum);
        score = kept ? p : 0.0f;
        d = p * (kept ? d * gain - query.delta : -query.delta);
    }

    template <int D> __device__ __forceinline__ void of_queries(int head) const {
        Tile<kBlockRows, D> *own = shared_memory<Tile<kBlockRows, D>>();
        const Window<D> window(spans, tokens, heads, heads.behind, heads.ahead);
        own[0].load(qkv + head * D, window.stride, window.first, tokens);
        own[1].load(dy + head * D, window.width, window.first, tokens);
        WarpRows<D> q(own), upstream(own + 1);
        const ProductMask mask(dropout);
        const Query *of_head = queries + size_t(head) * tokens;
        const Query about[2] = {of_head[min(window.row[0], tokens - 1)],
                                of_head[min(window.row[1], tokens - 1)]};

        Fragment<D> dq;
        const int kv_head = head / window.group;
        const auto load = [&](Keys<D> &keys, int, int start) {
            keys.load(window, qkv, mask, kv_head, start);
        };
        const auto hold = [&] { q.hold(), upstream.hold(); };
        const auto visit = [&](const Keys<D> &keys, int start) {
            Fragment<kStep> scores = q.template times_transposed<kStep>(keys.k, 0);
            Fragment<kStep> ds = upstream.template times_transposed<kStep>(keys.v, 0);
            window.hide_unseen(scores, start);
            scores.for_each_with(ds, [&](float &score, float &d, int half, int col) {
                const bool kept = mask.keeps(about[half].dropout_key, keys.dropout_keys[col]);
                differentiate(score, d, about[half], kept, mask.gain());
            });
            keys.k.mix_into(dq, ds, 0);
        };
        window.sweep(reinterpret_cast<Keys<D> *>(own + 2), 1, load, hold, visit);
        own[0].write_through(dqkv + head * D, window.stride, window.first, tokens, dq, heads.scale);
    }

    // Rows are keys here and columns are queries: it computes the transposes of P and dS. It sweeps once for
    // each query head that shares this head of keys and values.
    template <int D> __device__ __forceinline__ void of_keys_and_values(int kv_head) const {
        // The widest heads' two sums leave registers for only half a step's scores.
        constexpr int kAtOnce = D > 64 ? kStep / 2 : kStep;
        Tile<kBlockRows, D> *own = shared_memory<Tile<kBlockRows, D>>();
        const Window<D> window(spans, tokens, heads, heads.ahead, heads.behind);
        const int key_column = window.key_column(kv_head), value_column = window.value_column(kv_head);
        own[0].load(qkv + key_column, window.stride, window.first, tokens);
        own[1].load(qkv + value_column, window.stride, window.first, tokens);
        WarpRows<D> k(own), v(own + 1);
        const ProductMask mask(dropout);
        const unsigned dropout_keys[2] = {mask.column_key(window.row[0]), mask.column_key(window.row[1])};

        Fragment<D> dk, dv;
        const auto load = [&](Queries<D> &step, int pass, int start) {
            const int head = kv_head * window.group + pass, end = window.block_span.y;
            step.q.load(qkv + head * D, window.stride, start, end);
            step.dy.load(dy + head * D, window.width, start, end);
            const int token = min(start + int(threadIdx.x), end - 1);
            if (threadIdx.x < kStep)
                copy_async(step.about + threadIdx.x, queries + size_t(head) * tokens + token);
        };
        const auto hold = [&] { k.hold(), v.hold(); };
        const auto visit = [&](const Queries<D> &step, int start) {
#pragma unroll 1
            for (int at = 0; at < kStep; at += kAtOnce) {
                Fragment<kAtOnce> weights = k.template times_transposed<kAtOnce>(step.q, at);
                Fragment<kAtOnce> ds = v.template times_transposed<kAtOnce>(step.dy, at);
                window.hide_unseen(weights, start + at);
                weights.for_each_with(ds, [&](float &score, float &d, int half, int col) {
                    const Query query = step.about[at + col];
                    differentiate(score, d, query, mask.keeps(query.dropout_key, dropout_keys[half]),
                                  mask.gain());
                });
                step.dy.mix_into(dv, weights, at);
                step.q.mix_into(dk, ds, at);
            }
        };
        window.sweep(reinterpret_cast<Queries<D> *>(own + 2), window.group, load, hold, visit);
        own[0].write_through(dqkv + key_column, window.stride, window.first, tokens, dk, heads.scale);
        own[1].write_through(dqkv + value_column, window.stride, window.first, tokens, dv, mask.gain());
    }

    // Across the grid, each head of keys and values is followed by its query heads.
    template <int D> __device__ __forceinline__ void run() const {
        const int group = heads.count / heads.kv_count;
        const int kv_head = blockIdx.x / (group + 1), place = blockIdx.x % (group + 1);
        if (place == 0) {
            of_keys_and_values<D>(kv_head);
        } else {
            of_queries<D>(kv_head * group + place - 1);
        }
    }
};

} // namespace attention

// Writes each Query. A thread takes eight values, so a head is `lanes` neighbouring threads.
extern "C" __global__ void __launch_bounds__(kBlock)
    attention_describe_queries(attention::Query *__restrict__ queries, const bf16 *__restrict__ dy,
                               const bf16 *__restrict__ y, const float *__restrict__ log_sums,
                               Dropout dropout, int lanes, int heads, int tokens) {
    const int slot = thread_index() / lanes;
    const bool present = slot < tokens * heads;
    const size_t at = 8 * size_t(thread_index());
    const float log_sum = present ? log_sums[slot] : 0.0f;
    const unsigned dropout_key = ProductMask(dropout).odd_row_key(slot);
    float delta = present ? load8(dy + at).dot(load8(y + at)) : 0.0f;
    for (int step = lanes / 2; step > 0; step /= 2) delta += __shfl_xor_sync(kAllLanes, delta, step);
    if (present && thread_index() % lanes == 0)
        queries[size_t(slot % heads) * tokens + slot / heads] = {log_sum, delta, dropout_key};
}

#define ATTENTION_KERNELS(D, forward_blocks, backward_blocks)                                                \
    extern "C" __global__ void __launch_bounds__(kTileThreads, RESIDENT(forward_blocks))                     \
        attention_forward_##D(bf16 *y, float *log_sums, const bf16 *qkv, const int2 *spans, Dropout dropout, \
                              attention::Heads heads, int tokens) {                                          \
        attention::forward<D>(y, log_sums, qkv, spans, dropout, heads, tokens);                              \
    }                                                                                                        \
    extern "C" __global__ void __launch_bounds__(kTileThreads, RESIDENT(backward_blocks))                    \
        attention_backward_##D(attention::Backward backward) {                                               \
        backward.run<D>();                                                                                   \
    }

ATTENTION_KERNELS(32, 4, 3)
ATTENTION_KERNELS(64, 4, 3)
ATTENTION_KERNELS(128, 2, 2)
