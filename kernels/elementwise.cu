// Adding gradients, adding up a loss, rounding weights, and copying.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(kBlock) add_f32(float *total, const float *addend, int count) {
    const unsigned i = thread_index();
    if (i < count) total[i] += addend[i];
}

extern "C" __global__ void __launch_bounds__(kBlock) add_bf16(bf16 *total, const bf16 *addend, int count) {
    const unsigned i = thread_index();
    if (i < count) total[i].bits = pack_bf16(to_float(total[i]) + to_float(addend[i]), 0.0f);
}

// *total += scale * sum(values), by one warp.
extern "C" __global__ void __launch_bounds__(kBlock)
    add_sum(float *total, const float *values, float scale, int count) {
    if (warp_index() > 0) return;
    float sum = 0.0f;
    for (int i = lane_index(); i < count; i += 32) sum += values[i];
    sum = warp_sum(sum);
    if (lane_index() == 0) *total += scale * sum;
}

extern "C" __global__ void __launch_bounds__(kBlock)
    round_to_bf16(bf16 *rounded, const float *values, int quads) {
    const size_t offset = 4 * size_t(thread_index());
    if (thread_index() < quads) store(rounded + offset, load4(values + offset));
}

extern "C" __global__ void __launch_bounds__(kBlock)
    widen_to_f32(float *values, const bf16 *rounded, int pieces) {
    const size_t offset = 8 * size_t(thread_index());
    if (thread_index() < pieces) store(values + offset, load8(rounded + offset));
}

// Copies 16-byte pieces, two a thread, so that enough loads are under way to fill the memory bus.
extern "C" __global__ void __launch_bounds__(kBlock)
    copy_pieces(uint4 *__restrict__ to, const uint4 *__restrict__ from, int pieces) {
    const unsigned first = 2 * kBlock * blockIdx.x + threadIdx.x, second = first + kBlock;
    if (first >= pieces) return;
    const uint4 one = from[first], other = second < pieces ? from[second] : uint4{};
    to[first] = one;
    if (second < pieces) to[second] = other;
}
