// loss[i] = KL(p || q) = sum_j p_j (log p_j - log q_j), where p and q are the softmaxes of scale * a[i] and
// of scale * b[i]. A warp takes a row.
#include "common.cuh"

namespace divergence {

// The logarithm of a softmax's denominator.
__device__ __forceinline__ float log_total(const float *logits, float scale, int cols) {
    float largest = -INFINITY, total = 0.0f;
    for (int col = lane_index(); col < cols; col += 32) largest = fmaxf(largest, scale * logits[col]);
    largest = warp_max(largest);
    for (int col = lane_index(); col < cols; col += 32) total += expf(scale * logits[col] - largest);
    return largest + logf(warp_sum(total));
}

} // namespace divergence

// Without `dlosses` it writes the losses, and with it the gradients of a and b.
extern "C" __global__ void __launch_bounds__(kBlock)
    divergence_apply(float *losses, float *da, float *db, const float *dlosses, const float *a,
                     const float *b, float scale, int rows, int cols) {
    const int row = warp_index();
    if (row >= rows) return;
    const size_t start = size_t(row) * cols;
    const float a_total = divergence::log_total(a + start, scale, cols);
    const float b_total = divergence::log_total(b + start, scale, cols);
    float loss = 0.0f;
    for (int col = lane_index(); col < cols; col += 32) {
        const float log_p = scale * a[start + col] - a_total, log_q = scale * b[start + col] - b_total;
        if (!dlosses) {
            loss += expf(log_p) * (log_p - log_q);
            continue;
        }
        const float factor = scale * dlosses[row];
        da[start + col] = factor * expf(log_p) * (log_p - log_q - losses[row]);
        db[start + col] = factor * (expf(log_q) - expf(log_p));
    }
    if (dlosses) return;
    loss = warp_sum(loss);
    if (lane_index() == 0) losses[row] = loss;
}
