// What both ways of computing cosines share.
#pragma once

#include "common.cuh"

namespace cosine {

// 0 for a zero vector, which then has cosine 0 with everything and no gradient.
__device__ __forceinline__ float inverse_length(float square) {
    return square < 1e-24f ? 0.0f : rsqrtf(square);
}

} // namespace cosine
