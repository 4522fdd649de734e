// Which tokens an attention block works on, which others they can see, and its sweep over those.
#pragma once

#include "tile.cuh"

namespace attention {

// The tokens that a sweep takes at a time.
constexpr int kStep = 32;

struct Heads {
    int count, kv_count, behind, ahead;
    float scale;
};

template <int D> struct Window {
    // The steps in shared memory: one in use, and the others loading. An RTX 3090 has room for no more.
    static constexpr int kStages = D > 64 ? 2 : 3;

    int first, group, width, stride;
    // By half: this thread's two rows, and the tokens in their sight. A row past the end is never written.
    int row[2];
    int2 span[2];
    // The tokens that all of the warp's rows see, that any of them sees, and that any of the block's sees.
    int2 common_span, warp_span, block_span;

    __device__ __forceinline__ Window(const int2 *spans, int tokens, const Heads &shape, int behind,
                                      int ahead)
        : first(blockIdx.y * kBlockRows), group(shape.count / shape.kv_count), width(shape.count * D),
          stride(width + 2 * shape.kv_count * D) {
        const auto sight = [&](int wanted) {
            const int token = min(wanted, tokens - 1);
            const int2 sequence = spans[token];
            return int2{max(sequence.x, token - behind), min(min(sequence.y, tokens), token + 1 + ahead)};
        };
        const int top = first + threadIdx.x / 32 * 16;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            row[half] = top + 8 * half + lane_index() / 4;
            span[half] = sight(row[half]);
        }
        const int2 of_top = sight(top), of_bottom = sight(top + 15);
        common_span = {of_bottom.x, of_top.y};
        warp_span = {of_top.x, top < tokens ? of_bottom.y : 0};
        block_span = {sight(first).x, sight(first + kBlockRows - 1).y};
    }

    __device__ __forceinline__ int key_column(int kv_head) const { return width + kv_head * D; }
    __device__ __forceinline__ int value_column(int kv_head) const {
        return (width + stride) / 2 + kv_head * D;
    }

    // Sets the scores against the tokens from `start` to minus infinity where a row cannot see the token.
    template <int Cols> __device__ __forceinline__ void hide_unseen(Fragment<Cols> &scores, int start) const {
        if (start >= common_span.x && start + Cols <= common_span.y) return;
        // A bit for each token, counted from this thread's first column.
        const int own = 2 * (lane_index() % 4);
        const auto before = [&](int token) {
            return unsigned((1ull << min(max(token - start - own, 0), 32)) - 1);
        };
        const unsigned seen[2] = {before(span[0].y) & ~before(span[0].x),
                                  before(span[1].y) & ~before(span[1].x)};
        scores.for_each([&](float &score, int half, int col) {
            score = seen[half] >> (col - own) & 1 ? score : -INFINITY;
        });
    }

    // Goes `passes` times over the tokens in the block's sight. load(stage, pass, first token) starts to fill
    // a stage, and visit(stage, first token) uses it. arrived() is called once the block's own tiles are
    // there.
    template <typename Stage, typename Load, typename Arrived, typename Visit>
    __device__ __forceinline__ void sweep(Stage *stages, int passes, Load load, Arrived arrived,
                                          Visit visit) const {
        struct Cursor {
            int pass, start, stage;
        };
        const auto advance = [&](Cursor &cursor) {
            cursor.stage = cursor.stage + 1 == kStages ? 0 : cursor.stage + 1;
            cursor.start += kStep;
            if (cursor.start >= block_span.y) cursor = {cursor.pass + 1, block_span.x, cursor.stage};
        };
        Cursor loading{0, block_span.x, 0}, visiting = loading;
        const auto load_next = [&] {
            if (loading.pass < passes) load(stages[loading.stage], loading.pass, loading.start);
            commit_copies();
            advance(loading);
        };
        // After the barrier the next stage is full, and every warp has left the one before it.
        const auto wait = [&] {
            wait_for_copies<kStages - 2>();
            __syncthreads();
        };

#pragma unroll
        for (int stage = 0; stage < kStages - 1; ++stage) load_next();
        wait();
        arrived();
#pragma unroll 1
        while (true) {
            load_next();
            if (visiting.start < warp_span.y && visiting.start + kStep > warp_span.x)
                visit(stages[visiting.stage], visiting.start);
            advance(visiting);
            if (visiting.pass == passes) return;
            wait();
        }
    }
};

} // namespace attention
