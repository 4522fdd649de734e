// Runs a grid on the calling thread, with a fiber for each CUDA thread.
//
// Blocks, warps and lanes run in a new random order every time, and each goes as far as it can before the
// next starts, so a missing barrier gives wrong numbers.
#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <random>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

#include "runtime.h"

namespace emulator {
namespace {

enum class State { AtWarpBarrier, AtBlockBarrier, Done };

struct Copy {
    void *to;
    const void *from;
    // How many groups the thread had committed before it.
    uint64_t group;
};

struct Fiber {
    GuardedMemory stack{32 << 10};
    jmp_buf resume;
    bool started = false;
    State state = State::Done;
    Collective collective{};
    std::vector<Copy> copies;
    uint64_t groups = 0;
};

struct Machine {
    std::vector<std::unique_ptr<Fiber>> fibers;
    Fiber *running = nullptr;
    jmp_buf scheduler;
    const char *kernel = nullptr;
    const Body *body = nullptr;
    GuardedMemory *shared = nullptr;
    // Two sets, since a lane may reach its next collective before the others have read the last.
    LaneSlot slots[2][32];
    int turn = 0;
    std::minstd_rand random{1};
};
thread_local Machine machine;

// swapcontext makes a system call each time, so only a fiber's first entry uses a context.
void yield(State state) {
    Machine &m = machine;
    m.running->state = state;
    if (!_setjmp(m.running->resume)) _longjmp(m.scheduler, 1);
}

void fiber_main() {
    for (;;) {
        (*machine.body)();
        if (!machine.running->copies.empty()) fail("a thread ended without waiting for its cp.async");
        yield(State::Done);
    }
}

void resume(Machine &m, unsigned thread) {
    threadIdx = {thread, 0, 0};
    m.running = m.fibers[thread].get();
    if (_setjmp(m.scheduler)) return;
    if (m.running->started) _longjmp(m.running->resume, 1);
    m.running->started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {};
    context.uc_stack.ss_sp = m.running->stack.start;
    context.uc_stack.ss_size = m.running->stack.size;
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

// Runs a warp until it ends or reaches a block barrier, and says which.
State run_warp(Machine &m, unsigned warp) {
    for (;; m.turn ^= 1) {
        // An odd stride visits all 32 lanes.
        const unsigned first = m.random(), stride = m.random() | 1;
        for (unsigned i = 0; i < 32; ++i) resume(m, 32 * warp + (first + i * stride) % 32);
        const Fiber &leader = *m.fibers[32 * warp];
        for (unsigned lane = 1; lane < 32; ++lane) {
            const Fiber &other = *m.fibers[32 * warp + lane];
            if (other.state != leader.state ||
                (other.state == State::AtWarpBarrier && other.collective != leader.collective))
                fail("the lanes of a warp diverged at a barrier or a collective");
        }
        if (leader.state != State::AtWarpBarrier) return leader.state;
    }
}

std::vector<unsigned> shuffled(unsigned count) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), machine.random);
    return order;
}

void run_block(Machine &m, unsigned warps) {
    std::memset(m.shared->start, 0xff, m.shared->size);
    for (unsigned done = 0; done < warps;) {
        for (unsigned warp : shuffled(warps)) done += run_warp(m, warp) == State::Done;
        if (done != 0 && done != warps) fail("some warps ended while others wait at __syncthreads");
    }
}

struct sigaction earlier_handlers[NSIG];

void on_fault(int signal) {
    if (machine.kernel)
        fail(signal == SIGSEGV ? "an access out of bounds" : "a misaligned access or an index out of range");
    sigaction(signal, &earlier_handlers[signal], nullptr);
}

const bool faults_are_reported = [] {
    struct sigaction action = {};
    action.sa_handler = on_fault;
    action.sa_flags = SA_ONSTACK;
    for (int signal : {SIGSEGV, SIGILL, SIGTRAP}) sigaction(signal, &action, &earlier_handlers[signal]);
    return true;
}();

} // namespace

GuardedMemory::GuardedMemory(size_t size) : size(size) {
    const size_t page = sysconf(_SC_PAGESIZE), usable = (size + page - 1) / page * page;
    mapped = usable + 2 * page;
    mapping = static_cast<char *>(mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (mapping == MAP_FAILED || mprotect(mapping + page, usable, PROT_READ | PROT_WRITE))
        fail("the host is out of memory");
    if (!is_dry()) std::memset(mapping + page, 0xff, usable);
    start = mapping + page + usable - size;
}

GuardedMemory::~GuardedMemory() {
    if (!is_dry() &&
        std::any_of(mapping + sysconf(_SC_PAGESIZE), start, [](char byte) { return byte != '\xff'; }))
        fail("a write before the start of a buffer");
    munmap(mapping, mapped);
}

void run_grid(const char *name, const Body &body, Dim grid, unsigned threads, size_t shared_bytes) {
    Machine &m = machine;
    GuardedMemory shared(shared_bytes);
    while (m.fibers.size() < threads) m.fibers.push_back(std::make_unique<Fiber>());
    m.kernel = name, m.body = &body, m.shared = &shared;
    gridDim = grid, blockDim = {threads, 1, 1};
    for (unsigned block : shuffled(grid.x * grid.y * grid.z)) {
        blockIdx = {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
        run_block(m, threads / 32);
    }
    m.kernel = nullptr;
}

void block_barrier() { yield(State::AtBlockBarrier); }

const LaneSlot *warp_barrier(Collective kind, const void *value, size_t size) {
    LaneSlot *slots = machine.slots[machine.turn];
    std::memcpy(slots + threadIdx.x % 32, value, size);
    machine.running->collective = kind;
    yield(State::AtWarpBarrier);
    return slots;
}

char *shared_memory() { return machine.shared->start; }

void require_shared_row(const void *address) {
    if (!machine.shared->holds(address, 16) || reinterpret_cast<uintptr_t>(address) % 16)
        fail("ldmatrix and cp.async need 16 aligned bytes of shared memory");
}

// The target is poisoned until the thread waits, as its contents are undefined until then.
void start_copy(void *shared, const void *global) {
    require_shared_row(shared);
    if (reinterpret_cast<uintptr_t>(global) % 16) fail("cp.async needs an aligned source");
    std::memset(shared, 0xff, 16);
    machine.running->copies.push_back({shared, global, machine.running->groups});
}

void commit_copies() { ++machine.running->groups; }

void finish_copies(unsigned pending_groups) {
    std::vector<Copy> &copies = machine.running->copies;
    auto copy = copies.begin();
    for (; copy != copies.end() && copy->group + pending_groups < machine.running->groups; ++copy)
        std::memcpy(copy->to, copy->from, 16);
    copies.erase(copies.begin(), copy);
}

// fprintf needs more stack than a signal handler has.
void fail(const char *reason) {
    char message[300];
    const char *format =
        machine.kernel ? "\nemulator: %s, in %s, block (%u, %u), thread %u\n" : "\nemulator: %s\n";
    std::snprintf(message, sizeof message, format, reason, machine.kernel, blockIdx.x, blockIdx.y,
                  threadIdx.x);
    std::fputs(message, stderr);
    std::abort();
}

} // namespace emulator
