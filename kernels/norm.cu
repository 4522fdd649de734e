// y = after(gamma n + beta),  n = (s - mean(s)) / sqrt(var(s) + epsilon),  s = residual + before(x + bias),
// where `before` and `after` are dropouts.
//
// A block holds a row in registers, eight columns a thread, so that memory is crossed once. The forward
// pass keeps n and 1 / std for the rows that get a gradient. The backward pass takes a strip of rows, and
// leaves that strip's sums for the gradients of bias, gamma and beta.
#include "dropout.cuh"

extern "C" __global__ void __launch_bounds__(1024)
    norm_forward(bf16 *__restrict__ y, bf16 *__restrict__ normalized, float *__restrict__ inverse_std,
                 const bf16 *__restrict__ x, const bf16 *__restrict__ residual,
                 const float *__restrict__ bias, const float *__restrict__ gamma,
                 const float *__restrict__ beta, Dropout before, Dropout after, float epsilon, int saved_rows,
                 int cols) {
    const int row = blockIdx.x, col = 8 * threadIdx.x;
    const size_t at = size_t(row) * cols + col;
    const bool active = col < cols;
    const Mask inner(before), outer(after);
    Floats<8> s{}, g{}, b{};
    if (active) {
        // All loads come before the sums, so that the row waits for memory only once.
        g = load8(gamma + col);
        b = load8(beta + col);
        s = load8(x + at);
        const Floats<8> skip = residual ? load8(residual + at) : Floats<8>{};
        s.add(load8(bias + col));
        inner.apply(s, row, col);
        s.add(skip);
    }
    BlockReducer block;
    const float share = 1.0f / cols, mean = block.sum(s.sum()) * share;
#pragma unroll
    for (int i = 0; i < 8; ++i) s[i] -= mean;
    const float scale = rsqrtf(block.sum(active ? s.dot(s) : 0.0f) * share + epsilon);
    if (!active) return;

    s = s.times(scale);
    if (row < saved_rows) {
        store(normalized + at, s);
        if (col == 0) inverse_std[row] = scale;
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) s[i] = s[i] * g[i] + b[i];
    outer.apply(s, row, col);
    store(y + at, s);
}

constexpr int kNormStages = 3;

// With d = gamma after(dy):  ds = (d - mean(d) - n mean(d n)) / std,  dresidual = ds,  dx = before(ds).
extern "C" __global__ void __launch_bounds__(1024)
    norm_backward(bf16 *__restrict__ dx, bf16 *__restrict__ dresidual, float *__restrict__ partials,
                  const bf16 *__restrict__ dy, const bf16 *__restrict__ normalized,
                  const float *__restrict__ inverse_std, const float *__restrict__ gamma, Dropout before,
                  Dropout after, int rows, int cols, int height) {
    const int col = 8 * threadIdx.x, first = blockIdx.x * height, end = min(rows, first + height);
    const bool active = col < cols;
    const Mask inner(before), outer(after);
    const float share = 1.0f / cols;
    BlockReducer block;
    Floats<8> dbias{}, dgamma{}, dbeta{};
    // While one row is worked on, the next two are on their way to this thread's own places in shared memory.
    uint4 *places = shared_memory<uint4>() + BlockReducer::kWords / 4 + threadIdx.x;
    const auto place_of = [&](int row) { return places + unsigned(row) % kNormStages * 2 * blockDim.x; };
    const auto fetch = [&](int row) {
        if (active && row < end) {
            copy_async(place_of(row), dy + size_t(row) * cols + col);
            copy_async(place_of(row) + blockDim.x, normalized + size_t(row) * cols + col);
        }
        commit_copies();
    };
#pragma unroll
    for (int ahead = 0; ahead < kNormStages - 1; ++ahead) fetch(first + ahead);
    for (int row = first; row < end; ++row) {
        const size_t at = size_t(row) * cols + col;
        const float scale = inverse_std[row];
        fetch(row + kNormStages - 1);
        wait_for_copies<kNormStages - 1>();
        Floats<8> d{}, n{};
        if (active) {
            d = unpack8(*place_of(row));
            n = unpack8(place_of(row)[blockDim.x]);
            outer.apply(d, row, col);
            dbeta.add(d);
            const Floats<8> g = load8(gamma + col);
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                dgamma[i] += d[i] * n[i];
                d[i] *= g[i];
            }
        }
        const float2 sums = block.sum(d.sum() * share, d.dot(n) * share);
        if (active) {
            // Read again, since there are no registers to keep it in.
            n = unpack8(place_of(row)[blockDim.x]);
#pragma unroll
            for (int i = 0; i < 8; ++i) d[i] = (d[i] - sums.x - n[i] * sums.y) * scale;
            if (dresidual) store(dresidual + at, d);
            inner.apply(d, row, col);
            store(dx + at, d);
            dbias.add(d);
        }
    }
    if (!active) return;
    float *strip = partials + size_t(blockIdx.x) * 3 * cols + col;
    store(strip, dbias);
    store(strip + cols, dgamma);
    store(strip + 2 * cols, dbeta);
}
