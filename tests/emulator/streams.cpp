// Streams, events and graphs, with the real driver's rules on capture.
//
// Outside a graph, the stream of highest priority runs its work at once, and the others as late as they may.
// A graph runs in a random order that respects only its edges, with some streams as far ahead of others as
// they can get. Either way, a missing dependency between streams gives wrong numbers.
#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "driver.h"

namespace emulator {

using Nodes = std::set<size_t>;

struct Node {
    Body work;
    Nodes after;
    const Stream *stream;
};
using Graph = std::vector<Node>;

struct Stream {
    // While it is part of a capture: the nodes that its next work must follow.
    std::optional<Nodes> tail;
    // Otherwise: how many pieces of postponed work it must follow.
    uint64_t postponed_tail = 0;
    int priority = 0;
};

namespace {

struct Event : Stream {
    bool timed;
    std::optional<std::chrono::steady_clock::time_point> time;
};

struct Capture {
    Stream *origin;
    std::vector<Stream *> members;
    Graph graph;
    bool spoilt = false;
};
thread_local std::optional<Capture> capture;

thread_local int highest_priority;
thread_local std::deque<Body> postponed;
thread_local uint64_t postponed_done;

void catch_up(const Stream &stream) {
    for (; postponed_done < stream.postponed_tail; ++postponed_done) {
        postponed.front()();
        postponed.pop_front();
    }
}

} // namespace

bool breaks_capture() { return capture && (capture->spoilt = true); }

void enqueue(Stream *stream, Body work) {
    if (!stream) fail("work was sent to the default stream");
    if (is_dry()) return;
    if (stream->tail) {
        capture->graph.push_back({std::move(work), *stream->tail, stream});
        stream->tail = Nodes{capture->graph.size() - 1};
    } else {
        if (capture) fail("work was sent to a stream that is not part of the capture");
        ++counts.launches;
        if (stream->priority == highest_priority) return work();
        postponed.push_back(std::move(work));
        stream->postponed_tail = postponed_done + postponed.size();
    }
}

extern "C" {

Counts emulator_counts() { return counts; }

Status cuStreamCreateWithPriority(Stream **stream, unsigned, int priority) {
    highest_priority = std::min(highest_priority, priority);
    return *stream = new Stream{{}, 0, priority}, Success;
}
Status cuStreamDestroy_v2(Stream *stream) {
    if (stream->postponed_tail > postponed_done) fail("nothing ever waited for a stream's work");
    return delete stream, Success;
}
Status cuStreamSynchronize(Stream *) {
    return ++counts.waits, breaks_capture() ? CaptureUnsupported : Success;
}

Status cuEventCreate(Event **event, unsigned flags) {
    constexpr unsigned kDisableTiming = 2;
    return *event = new Event{{}, !(flags & kDisableTiming), {}}, Success;
}
Status cuEventDestroy_v2(Event *event) { return delete event, Success; }

Status cuEventRecordWithFlags(Event *event, Stream *stream, unsigned external) {
    if (external && !stream->tail) return InvalidValue;
    if (external) {
        enqueue(stream, [=] { event->time = std::chrono::steady_clock::now(); });
    } else {
        event->tail = stream->tail;
        event->postponed_tail = stream->postponed_tail;
    }
    return Success;
}

Status cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    if (!start->timed || !end->timed || !start->time || !end->time) return InvalidHandle;
    return *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count(),
           Success;
}

Status cuStreamWaitEvent(Stream *stream, Event *event, unsigned) {
    if (!event->tail) {
        stream->postponed_tail = std::max(stream->postponed_tail, event->postponed_tail);
        if (stream->priority == highest_priority) catch_up(*stream);
        return stream->tail ? CaptureIsolation : Success;
    }
    if (!capture) return InvalidValue;
    if (!stream->tail) capture->members.push_back(stream), stream->tail.emplace();
    stream->tail->insert(event->tail->begin(), event->tail->end());
    return Success;
}

Status cuStreamBeginCapture_v2(Stream *stream, int) {
    if (!stream || capture) return CaptureUnsupported;
    ++captures;
    capture = Capture{stream, {stream}, {}};
    stream->tail.emplace();
    return Success;
}

Status cuStreamEndCapture(Stream *stream, Graph **graph) {
    if (!capture || capture->origin != stream) return InvalidValue;
    // Every node must lead to the end of the stream that began the capture.
    Nodes joined = *stream->tail;
    for (const Node &node : capture->graph) joined.insert(node.after.begin(), node.after.end());
    const Status status = capture->spoilt                         ? CaptureInvalidated
                          : joined.size() < capture->graph.size() ? CaptureUnjoined
                                                                  : Success;
    *graph = status == Success ? new Graph(std::move(capture->graph)) : nullptr;
    for (Stream *member : capture->members) member->tail.reset();
    capture.reset();
    --captures;
    return status;
}

Status cuGraphInstantiateWithFlags(Graph **executable, Graph *graph, unsigned long long) {
    return *executable = new Graph(*graph), Success;
}
Status cuGraphDestroy(Graph *graph) { return delete graph, Success; }
Status cuGraphExecDestroy(Graph *graph) { return delete graph, Success; }

Status cuGraphLaunch(Graph *graph, Stream *) {
    if (breaks_capture()) return CaptureUnsupported;
    ++counts.graph_launches;
    thread_local std::minstd_rand random;
    std::map<const Stream *, unsigned> urgency;
    for (const Node &node : *graph)
        if (!urgency.count(node.stream)) urgency[node.stream] = random() % 3;
    const auto less_urgent = [&](size_t a, size_t b) {
        return urgency[(*graph)[a].stream] < urgency[(*graph)[b].stream];
    };
    for (Nodes done; done.size() < graph->size();) {
        std::vector<size_t> ready;
        for (size_t i = 0; i < graph->size(); ++i) {
            const Nodes &after = (*graph)[i].after;
            if (!done.count(i) &&
                std::all_of(after.begin(), after.end(), [&](size_t node) { return done.count(node); }))
                ready.push_back(i);
        }
        std::shuffle(ready.begin(), ready.end(), random);
        const size_t next = *std::max_element(ready.begin(), ready.end(), less_urgent);
        (*graph)[next].work();
        done.insert(next);
    }
    return Success;
}

} // extern "C"
} // namespace emulator
