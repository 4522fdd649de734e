// The curves that activations are made of.
#pragma once

#include "common.cuh"

__device__ __forceinline__ float sigmoid(float g) { return fast_reciprocal(1.0f + fast_exp2(-kLog2E * g)); }

// Phi and phi of the standard normal distribution, from one exponential (Abramowitz and Stegun, 7.1.26).
__device__ __forceinline__ float2 normal_cdf_and_density(float u) {
    const float gaussian = fast_exp2(-0.5f * kLog2E * u * u);
    const float t = fast_reciprocal(1.0f + 0.3275911f * 0.70710678f * fabsf(u));
    const float series =
        t *
        (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
    const float tail = 0.5f * series * gaussian;
    return float2{u < 0.0f ? tail : 1.0f - tail, 0.39894228f * gaussian};
}
