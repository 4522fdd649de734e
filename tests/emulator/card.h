// What one card, or one release of cuBLASLt, may round differently from another.
//
// Card 0 rounds every sum and function to the nearest. Each other number is a card that uses the freedom
// that NVIDIA's manuals leave. A card always gives the same bits for the same input.
#pragma once

#include <cmath>
#include <cstdlib>

#include "runtime.h"

namespace emulator {

inline thread_local unsigned card =
    std::getenv("EMULATOR_CARD") ? std::atoi(std::getenv("EMULATOR_CARD")) : 0;

// This card's answer, from 0 to count - 1, to a question that the manuals leave open.
inline unsigned card_choice(uint64_t question, unsigned count) {
    if (card == 0) return 0;
    uint64_t x = question * 0x9e3779b97f4a7c15 + card;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return (x >> 32) % count;
}

// A function's result, off by up to `ulps` units in the last place. 0, 1 and the infinities stay exact.
inline float approximate(float exact, unsigned ulps) {
    if (card == 0 || !std::isnormal(exact) || exact == 1.0f) return exact;
    return from_bits(to_bits(exact) + card_choice(to_bits(exact), 2 * ulps + 1) - ulps);
}

// Tensor cores add several exact products to their accumulator at once. How many depends on the generation.
inline int products_at_once() { return card == 0 ? 1 : card % 2 ? 8 : 16; }

// They then cut the sum off to f32, where other arithmetic rounds to the nearest.
inline float accumulated(double sum) {
    if (card == 0) return sum;
    uint64_t bits;
    std::memcpy(&bits, &sum, sizeof bits);
    bits &= ~uint64_t(0) << 29;
    std::memcpy(&sum, &bits, sizeof bits);
    return sum;
}

} // namespace emulator
