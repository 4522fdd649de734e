// What all kernels share: 16-byte loads and stores, thread numbering, and reductions in a fixed order.
#pragma once

#include <math.h>
#include <ptx.cuh>

// Threads a block, unless a kernel says otherwise: `Launch::BLOCK` in Rust.
constexpr int kBlock = 256;
constexpr unsigned kAllLanes = 0xffffffffu;
constexpr float kLog2E = 1.4426950408889634f;

// For __launch_bounds__: how many blocks a multiprocessor must have registers for. Blackwell's code needs a
// few more registers, and would spill them.
#if __CUDA_ARCH__ >= 1000
#define RESIDENT(blocks) (blocks - 1)
#else
#define RESIDENT(blocks) (blocks)
#endif

// Only ever stored: arithmetic is in f32.
struct bf16 {
    unsigned short bits;
};

__device__ __forceinline__ float to_float(bf16 x) { return __uint_as_float(unsigned(x.bits) << 16); }

// N consecutive values of a row, in registers.
template <int N> struct Floats {
    float values[N];

    __device__ __forceinline__ float &operator[](int i) { return values[i]; }
    __device__ __forceinline__ float operator[](int i) const { return values[i]; }

    __device__ __forceinline__ void add(const Floats &other, float scale = 1.0f) {
#pragma unroll
        for (int i = 0; i < N; ++i) values[i] += scale * other[i];
    }

    __device__ __forceinline__ Floats times(float scale) const {
        Floats product;
#pragma unroll
        for (int i = 0; i < N; ++i) product[i] = scale * values[i];
        return product;
    }

    __device__ __forceinline__ Floats times(const Floats &other) const {
        Floats product;
#pragma unroll
        for (int i = 0; i < N; ++i) product[i] = values[i] * other[i];
        return product;
    }

    __device__ __forceinline__ float sum() const {
        float total = 0.0f;
#pragma unroll
        for (int i = 0; i < N; ++i) total += values[i];
        return total;
    }

    __device__ __forceinline__ float dot(const Floats &other, float total = 0.0f) const {
#pragma unroll
        for (int i = 0; i < N; ++i) total += values[i] * other[i];
        return total;
    }
};

__device__ __forceinline__ Floats<4> load4(const float *from) {
    const float4 v = *reinterpret_cast<const float4 *>(from);
    return {{v.x, v.y, v.z, v.w}};
}

__device__ __forceinline__ Floats<8> load8(const float *from) {
    const Floats<4> a = load4(from), b = load4(from + 4);
    return {{a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]}};
}

__device__ __forceinline__ Floats<8> unpack8(const uint4 v) {
    const auto low = [](unsigned pair) { return __uint_as_float(pair << 16); };
    const auto high = [](unsigned pair) { return __uint_as_float(pair & 0xffff0000u); };
    return {{low(v.x), high(v.x), low(v.y), high(v.y), low(v.z), high(v.z), low(v.w), high(v.w)}};
}

__device__ __forceinline__ Floats<8> load8(const bf16 *from) {
    return unpack8(*reinterpret_cast<const uint4 *>(from));
}

template <int N> __device__ __forceinline__ void store(float *to, const Floats<N> &v) {
#pragma unroll
    for (int i = 0; i < N; i += 4)
        *reinterpret_cast<float4 *>(to + i) = float4{v[i], v[i + 1], v[i + 2], v[i + 3]};
}

__device__ __forceinline__ void store(bf16 *to, const Floats<4> &v) {
    *reinterpret_cast<uint2 *>(to) = uint2{pack_bf16(v[0], v[1]), pack_bf16(v[2], v[3])};
}

__device__ __forceinline__ uint4 pack8(const Floats<8> &v) {
    return {pack_bf16(v[0], v[1]), pack_bf16(v[2], v[3]), pack_bf16(v[4], v[5]), pack_bf16(v[6], v[7])};
}

__device__ __forceinline__ void store(bf16 *to, const Floats<8> &v) {
    *reinterpret_cast<uint4 *>(to) = pack8(v);
}

__device__ __forceinline__ unsigned thread_index() { return blockIdx.x * kBlock + threadIdx.x; }
__device__ __forceinline__ int warp_index() { return blockIdx.x * (kBlock / 32) + threadIdx.x / 32; }
__device__ __forceinline__ int lane_index() { return threadIdx.x % 32; }

// Whether an index names a row: a filler's is negative.
__device__ __forceinline__ bool within(int index, int count) { return unsigned(index) < unsigned(count); }

// This thread's share of a matrix that is dealt out `Width` consecutive values a thread.
template <int Width> struct Piece {
    int row, col;
    size_t offset;

    __device__ __forceinline__ explicit Piece(int cols) {
        const unsigned per_row = cols / Width;
        row = thread_index() / per_row;
        col = thread_index() % per_row * Width;
        offset = size_t(thread_index()) * Width;
    }
};

// Reductions over groups of `Lanes` neighbouring lanes. Every lane gets its group's result.
template <int Lanes = 32> __device__ __forceinline__ float warp_sum(float x) {
#pragma unroll
    for (int step = Lanes / 2; step > 0; step /= 2) x += __shfl_xor_sync(kAllLanes, x, step);
    return x;
}

template <int Lanes = 32> __device__ __forceinline__ float warp_max(float x) {
#pragma unroll
    for (int step = Lanes / 2; step > 0; step /= 2) x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, step));
    return x;
}

// The largest value offered and its index, the lowest on a tie. The index is -1 if there was no offer.
struct Best {
    float value = 0.0f;
    int index = -1;

    __device__ __forceinline__ void offer(float v, int i) {
        if (i >= 0 && (index < 0 || v > value || (v == value && i < index))) value = v, index = i;
    }

    __device__ __forceinline__ void reduce_over_warp() {
#pragma unroll
        for (int step = 16; step > 0; step /= 2) {
            const float v = __shfl_xor_sync(kAllLanes, value, step);
            offer(v, __shfl_xor_sync(kAllLanes, index, step));
        }
    }
};

// Reductions over a warp, in the form that `softmax` takes.
struct WarpReducer {
    __device__ __forceinline__ int rank() const { return lane_index(); }
    __device__ __forceinline__ int size() const { return 32; }
    __device__ __forceinline__ float sum(float x) const { return warp_sum(x); }
    __device__ __forceinline__ float max(float x) const { return warp_max(x); }
};

// Reductions over the block, in the first words of shared memory. Calls alternate between two halves of it,
// so that each needs only one barrier.
class BlockReducer {
    int half = 0;

    __device__ __forceinline__ const float2 *exchange(float2 mine) {
        float2 *slots = shared_memory<float2>() + (half ^= 32);
        if (lane_index() == 0) slots[threadIdx.x / 32] = mine;
        __syncthreads();
        return slots;
    }

  public:
    static constexpr int kWords = 128;

    __device__ __forceinline__ int rank() const { return threadIdx.x; }
    __device__ __forceinline__ int size() const { return blockDim.x; }

    __device__ __forceinline__ float2 sum(float a, float b) {
        const float2 *slots = exchange(float2{warp_sum(a), warp_sum(b)});
        float2 total = slots[0];
        for (unsigned warp = 1; warp < blockDim.x / 32; ++warp)
            total.x += slots[warp].x, total.y += slots[warp].y;
        return total;
    }

    __device__ __forceinline__ float sum(float x) {
        const float2 *slots = exchange(float2{warp_sum(x), 0.0f});
        float total = slots[0].x;
        for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) total += slots[warp].x;
        return total;
    }

    __device__ __forceinline__ float max(float x) {
        const float2 *slots = exchange(float2{warp_max(x), 0.0f});
        for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) x = fmaxf(x, slots[warp].x);
        return x;
    }

    // Indices must be below 2^24, to be exact as floats.
    __device__ __forceinline__ Best best(Best mine) {
        mine.reduce_over_warp();
        const float2 *slots = exchange(float2{mine.value, float(mine.index)});
        Best all;
        for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) all.offer(slots[warp].x, int(slots[warp].y));
        return all;
    }
};

// In place, by a warp or by the block. Other threads see the result after a barrier.
template <typename Reducer> __device__ __forceinline__ void softmax(Reducer team, float *values, int count) {
    float largest = -INFINITY, total = 0.0f;
    for (int i = team.rank(); i < count; i += team.size()) largest = fmaxf(largest, values[i]);
    largest = team.max(largest);
    for (int i = team.rank(); i < count; i += team.size()) total += values[i] = expf(values[i] - largest);
    total = team.sum(total);
    for (int i = team.rank(); i < count; i += team.size()) values[i] /= total;
}

// Likewise, from the gradient of the softmax `weights` to `scale` times that of its input.
template <typename Reducer>
__device__ __forceinline__ void softmax_backward(Reducer team, float *d, const float *weights, int count,
                                                 float scale) {
    float mean = 0.0f;
    for (int i = team.rank(); i < count; i += team.size()) mean += weights[i] * d[i];
    mean = team.sum(mean);
    for (int i = team.rank(); i < count; i += team.size()) d[i] = scale * weights[i] * (d[i] - mean);
}

// Goes along a row, N columns a thread at a time: load(column) for all N, so that the loads are under way
// together, and then use(what was loaded, column) for those that exist. Launch::along_rows sizes the block.
template <int N, typename Load, typename Use>
__device__ __forceinline__ void for_each_column(int cols, Load load, Use use) {
    for (int first = threadIdx.x; first < cols; first += N * blockDim.x) {
        decltype(load(0)) loaded[N];
#pragma unroll
        for (int i = 0; i < N; ++i) loaded[i] = load(min(first + i * int(blockDim.x), cols - 1));
#pragma unroll
        for (int i = 0; i < N; ++i)
            if (first + i * int(blockDim.x) < cols) use(loaded[i], first + i * int(blockDim.x));
    }
}
