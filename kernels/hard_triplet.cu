// loss[i] = relu(d[i][p] - d[i][n] + margin), where d = sqrt(-scores). Of the columns with the row's label, p
// has the lowest `ranks`. Of the others, n has the highest. A warp takes a row.
#include "common.cuh"

namespace hard_triplet {

// The floor keeps the root's slope finite.
__device__ __forceinline__ float distance(float score) { return sqrtf(1e-12f - score); }

} // namespace hard_triplet

// `chosen` gets p and n, or -1 twice where the loss is 0.
extern "C" __global__ void __launch_bounds__(kBlock)
    hard_triplet_forward(float *losses, int *chosen, const float *scores, const float *ranks,
                         const int *row_labels, const int *column_labels, float margin, int rows, int cols) {
    const int row = warp_index();
    if (row >= rows) return;
    const size_t start = size_t(row) * cols;
    Best positive, negative;
    for (int col = lane_index(); col < cols; col += 32) {
        const bool is_positive = column_labels[col] == row_labels[row];
        positive.offer(-ranks[start + col], is_positive ? col : -1);
        negative.offer(ranks[start + col], is_positive ? -1 : col);
    }
    positive.reduce_over_warp();
    negative.reduce_over_warp();
    if (lane_index() != 0) return;
    float loss = 0.0f;
    if (positive.index >= 0 && negative.index >= 0)
        loss = hard_triplet::distance(scores[start + positive.index]) -
               hard_triplet::distance(scores[start + negative.index]) + margin;
    losses[row] = loss <= 0.0f ? 0.0f : loss;
    chosen[2 * row] = loss > 0.0f ? positive.index : -1;
    chosen[2 * row + 1] = loss > 0.0f ? negative.index : -1;
}

// A thread takes a score.
extern "C" __global__ void __launch_bounds__(kBlock)
    hard_triplet_backward(float *dscores, const float *dlosses, const int *chosen, const float *scores,
                          int rows, int cols) {
    const Piece<1> entry(cols);
    if (entry.row >= rows) return;
    const int sign = (entry.col == chosen[2 * entry.row + 1]) - (entry.col == chosen[2 * entry.row]);
    dscores[entry.offset] =
        sign == 0 ? 0.0f : 0.5f * sign * dlosses[entry.row] / hard_triplet::distance(scores[entry.offset]);
}
