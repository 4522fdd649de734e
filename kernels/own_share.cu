// loss[i] = log(sum_j s[i][j]) - log(s[i][i]), where s = max(scores, least), and j is i or has another label.
// A warp takes a row.
#include "common.cuh"

// Without `dlosses` it writes the losses, and with it the gradient of the scores.
extern "C" __global__ void __launch_bounds__(kBlock)
    own_share_apply(float *out, const float *dlosses, const float *scores, const int *labels, float least,
                    int rows) {
    const int row = warp_index();
    if (row >= rows) return;
    const size_t start = size_t(row) * rows;
    const auto counts = [&](int col) { return col == row || labels[col] != labels[row]; };
    // Unlike fmaxf, this lets a NaN through to where it is reported.
    const auto raised = [&](int col) { return scores[start + col] < least ? least : scores[start + col]; };
    float total = 0.0f;
    for (int col = lane_index(); col < rows; col += 32) total += counts(col) ? raised(col) : 0.0f;
    total = warp_sum(total);
    if (!dlosses) {
        if (lane_index() == 0) out[row] = logf(total) - logf(raised(row));
        return;
    }
    for (int col = lane_index(); col < rows; col += 32) {
        const float slope = 1.0f / total - (col == row ? 1.0f / raised(row) : 0.0f);
        out[start + col] = counts(col) && scores[start + col] > least ? dlosses[row] * slope : 0.0f;
    }
}
