// What the two halves of the emulated libcuda share.
#pragma once

#include <atomic>

#include "runtime.h"

namespace emulator {

enum Status {
    Success = 0,
    InvalidValue = 1,
    OutOfMemory = 2,
    NoDevice = 100,
    InvalidContext = 201,
    InvalidHandle = 400,
    NotFound = 500,
    LaunchOutOfResources = 701,
    CaptureUnsupported = 900,
    CaptureInvalidated = 901,
    CaptureUnjoined = 904,
    CaptureIsolation = 905,
};

// What this thread has asked of the driver. Launches are those outside a graph.
struct Counts {
    uint64_t allocations, launches, graph_launches, waits;
};
inline thread_local Counts counts;

// The captures under way on all threads.
inline std::atomic<int> captures;

// For calls that a capture cannot hold: whether this thread has one under way, which is then spoilt.
bool breaks_capture();

} // namespace emulator
