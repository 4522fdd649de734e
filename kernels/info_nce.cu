// loss[i] = log sum_j w[i][j] exp(l[i][j]) - mean over positives of l[i][j],  with l = sharpness * score.
//
// A column is positive if it has the row's label. Then w is 1; otherwise it is the column's count times
// class_weights[row's label][column's label]. A block takes a row, and reads it once. Weights, masks and the
// softmax are never stored: the backward pass rebuilds them from three numbers a row.
#include "common.cuh"

namespace info_nce {

struct Term {
    float logit, weight;
    bool positive;
};

struct Row {
    const float *scores;
    const int *column_labels, *column_counts;
    const float *class_weights;
    int label, classes, cols;
    float sharpness;

    __device__ __forceinline__ Term operator()(int col) const {
        const int other = column_labels[col];
        const float count = column_counts ? column_counts[col] : 1.0f;
        const float weight = class_weights ? count * class_weights[size_t(label) * classes + other] : count;
        // Not fused with what follows, so that the largest logit minus itself is exactly 0.
        const float logit = __fmul_rn(scores[size_t(blockIdx.x) * cols + col], sharpness);
        return {logit, other == label ? 1.0f : weight, other == label};
    }
};

constexpr int kColumnsAThread = 4;

__device__ __forceinline__ float exponential(float x) { return fast_exp2(x * kLog2E); }

// Sums over some of a row's terms, relative to the largest of their logits.
struct Sums {
    // Finite at first, so that empty sums rescale to 0 and not to NaN.
    float largest = -1e30f;
    float total = 0.0f, positives = 0.0f, gap = 0.0f;

    __device__ __forceinline__ void raise(float next) {
        total *= exponential(largest - next);
        gap += positives * (next - largest);
        largest = next;
    }

    __device__ __forceinline__ void add(const Term &term) {
        if (term.weight == 0.0f) return;
        raise(fmaxf(largest, term.logit));
        total += term.weight * exponential(term.logit - largest);
        if (term.positive) positives += 1.0f, gap += largest - term.logit;
    }
};

} // namespace info_nce

extern "C" __global__ void __launch_bounds__(kBlock)
    info_nce_forward(float *losses, float *sums, const float *scores, const int *row_labels,
                     const int *column_labels, const int *column_counts, const float *class_weights,
                     int classes, int cols, float sharpness) {
    const info_nce::Row row{scores,  column_labels, column_counts, class_weights, row_labels[blockIdx.x],
                            classes, cols,          sharpness};
    info_nce::Sums own;
    for_each_column<info_nce::kColumnsAThread>(cols, row,
                                               [&](const info_nce::Term &term, int) { own.add(term); });
    BlockReducer block;
    const float largest = block.max(own.largest);
    own.raise(largest);
    const float total = block.sum(own.total);
    const float2 positives = block.sum(own.positives, own.gap);
    if (threadIdx.x > 0) return;
    losses[blockIdx.x] = positives.x == 0.0f ? 0.0f : logf(total) + positives.y / positives.x;
    float *kept = sums + 3 * blockIdx.x;
    kept[0] = largest, kept[1] = total, kept[2] = positives.x;
}

extern "C" __global__ void __launch_bounds__(kBlock)
    info_nce_backward(float *dscores, const float *dlosses, const float *sums, const float *scores,
                      const int *row_labels, const int *column_labels, const int *column_counts,
                      const float *class_weights, int classes, int cols, float sharpness) {
    const info_nce::Row row{scores,  column_labels, column_counts, class_weights, row_labels[blockIdx.x],
                            classes, cols,          sharpness};
    const float *kept = sums + 3 * blockIdx.x;
    const float largest = kept[0], per_term = 1.0f / kept[1], count = kept[2], per_positive = 1.0f / count;
    const float scale = dlosses[blockIdx.x] * sharpness;
    for_each_column<info_nce::kColumnsAThread>(cols, row, [&](const info_nce::Term &term, int col) {
        const float softmax = term.weight * info_nce::exponential(term.logit - largest) * per_term;
        const float share = softmax - (term.positive ? per_positive : 0.0f);
        dscores[size_t(blockIdx.x) * cols + col] =
            count == 0.0f || term.weight == 0.0f ? 0.0f : scale * share;
    });
}
