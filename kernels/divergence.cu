// loss[i] = KL(p || q) = sum_j p_j (log p_j - log q_j), where p and q are the softmaxes of scale * a[i] and
// of scale * b[i]. A warp takes a row. The scale is positive.
#include "common.cuh"

namespace divergence {

// Subtracting the largest logit first keeps the likeliest columns' logarithms exact to f32.
struct LogSoftmax {
    float scale, largest, log_total;

    __device__ __forceinline__ LogSoftmax(const float *logits, float scale, int cols) : scale(scale) {
        largest = -INFINITY;
        for (int col = lane_index(); col < cols; col += 32) largest = fmaxf(largest, logits[col]);
        largest = warp_max(largest);
        float total = 0.0f;
        for (int col = lane_index(); col < cols; col += 32) total += expf(scale * (logits[col] - largest));
        log_total = logf(warp_sum(total));
    }

    __device__ __forceinline__ float of(float logit) const { return scale * (logit - largest) - log_total; }
};

} // namespace divergence

// Without `dlosses` it writes the losses, and with it the gradients of a and b.
extern "C" __global__ void __launch_bounds__(kBlock)
    divergence_apply(float *losses, float *da, float *db, const float *dlosses, const float *a,
                     const float *b, float scale, int rows, int cols) {
    const int row = warp_index();
    if (row >= rows) return;
    const size_t start = size_t(row) * cols;
    const divergence::LogSoftmax p(a + start, scale, cols), q(b + start, scale, cols);
    float loss = 0.0f;
    for (int col = lane_index(); col < cols; col += 32) {
        const float log_p = p.of(a[start + col]), log_q = q.of(b[start + col]);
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
