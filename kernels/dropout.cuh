// Counter-based dropout: the twin of src/engine/dropout.rs, bit for bit.
#pragma once

#include "common.cuh"

// The seed is in device memory, so that a replayed graph draws a new mask. A threshold of 0 keeps all.
struct Dropout {
    const unsigned *seed;
    unsigned site, threshold;
};

class Mask {
  protected:
    static constexpr unsigned kGolden = 0x9e3779b9u;
    unsigned key, threshold;
    float scale;

    static __device__ __forceinline__ unsigned mix(unsigned x) {
        x = (x ^ (x >> 16)) * 0x7feb352du;
        x = (x ^ (x >> 15)) * 0x846ca68bu;
        return x ^ (x >> 16);
    }

  public:
    __device__ __forceinline__ explicit Mask(const Dropout &dropout)
        : key(0), threshold(dropout.threshold), scale(1.0f) {
        if (threshold == 0) return;
        key = mix(*dropout.seed ^ mix(dropout.site));
        scale = 0x1p32f / (0x1p32f - float(threshold));
    }

    __device__ __forceinline__ unsigned row_key(unsigned row) const { return mix(key + row * kGolden); }

    __device__ __forceinline__ bool drops() const { return threshold != 0; }

    // Zeroes the dropped values, and multiplies the others by 1 / (1 - p).
    __device__ __forceinline__ void apply(Floats<8> &values, int row, int col) const {
        if (!drops()) return;
        const unsigned keyed = row_key(row);
#pragma unroll
        for (int i = 0; i < 8; ++i)
            values[i] *= mix(keyed ^ ((col + i) * kGolden)) >= threshold ? scale : 0.0f;
    }
};

// A mask for attention, whose scores outnumber its rows and columns by far: each of those is hashed once, and
// the product of two hashes decides a score. An odd factor keeps that product uniform.
struct ProductMask : Mask {
    using Mask::Mask;

    __device__ __forceinline__ unsigned odd_row_key(unsigned row) const { return row_key(row) | 1; }
    __device__ __forceinline__ unsigned column_key(unsigned col) const { return row_key(~col); }
    __device__ __forceinline__ bool keeps(unsigned odd_row_key, unsigned column_key) const {
        return odd_row_key * column_key >= threshold;
    }
    __device__ __forceinline__ float gain() const { return scale; }
};

// A mask at half the cost, for kernels that have little else to compute: one hash decides two neighbours, by
// its two halves. It works on packed values, and only zeroes them.
struct PairMask : Mask {
    using Mask::Mask;

    __device__ __forceinline__ uint4 apply(const uint4 values, int row, int col) const {
        if (threshold == 0) return values;
        const unsigned keyed = row_key(row), least = threshold & 0xffff0000u;
        const auto kept = [&](int pair) {
            const unsigned hash = mix(keyed ^ ((col / 2 + pair) * kGolden));
            return (hash << 16 >= least ? 0xffffu : 0u) | (hash >= least ? 0xffff0000u : 0u);
        };
        return {values.x & kept(0), values.y & kept(1), values.z & kept(2), values.w & kept(3)};
    }
};
