// y = tanh(x) or max(x, 0), for the heads of classifiers. Either's derivative follows from y alone.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(kBlock)
    activation_forward(bf16 *__restrict__ y, const bf16 *__restrict__ x, int is_tanh, int pieces) {
    if (thread_index() >= pieces) return;
    const size_t at = 8 * size_t(thread_index());
    Floats<8> values = load8(x + at);
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = is_tanh ? tanhf(values[i]) : fmaxf(values[i], 0.0f);
    store(y + at, values);
}

extern "C" __global__ void __launch_bounds__(kBlock)
    activation_backward(bf16 *__restrict__ dx, const bf16 *__restrict__ dy, const bf16 *__restrict__ y,
                        int is_tanh, int pieces) {
    if (thread_index() >= pieces) return;
    const size_t at = 8 * size_t(thread_index());
    const Floats<8> values = load8(y + at);
    Floats<8> d = load8(dy + at);
#pragma unroll
    for (int i = 0; i < 8; ++i) d[i] *= is_tanh ? 1.0f - values[i] * values[i] : float(values[i] > 0.0f);
    store(dx + at, d);
}
