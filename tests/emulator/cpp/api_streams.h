// The driver's API for streams, events, and graphs that are captured from one stream.
#pragma once

#include "device.h"

// A stream that is not the default one knows its context, so the thread needs none.
template <class Body>
Status on_stream(Stream* handle, Body body) {
    return api(Word(handle) <= 2 ? CONTEXT : INITIALISATION, [&] {
        if (queue.fault) throw queue.fault;
        body(queue.stream(handle));
    });
}

EXPORTED Status cuStreamCreateWithPriority(Stream** stream, unsigned flags, int priority) {
    return api(CONTEXT, [&] { (*stream = queue.create_stream(flags))->priority = priority; });
}

EXPORTED Status cuStreamCreate(Stream** stream, unsigned flags) { return cuStreamCreateWithPriority(stream, flags, 0); }
EXPORTED Status cuStreamDestroy_v2(Stream* stream) {
    return api(INITIALISATION, [&] { queue.destroy_stream(stream); });
}
EXPORTED Status cuStreamGetId(Stream* handle, Word* identity) {
    return on_stream(handle, [&](Stream& s) { *identity = s.identity; });
}
EXPORTED Status cuStreamGetFlags(Stream* handle, unsigned* flags) {
    return on_stream(handle, [&](Stream& s) { *flags = s.flags; });
}
EXPORTED Status cuStreamGetPriority(Stream* handle, int* priority) {
    return on_stream(handle, [&](Stream& s) { *priority = s.priority; });
}
EXPORTED Status cuStreamGetDevice(Stream* handle, int* ordinal) {
    return on_stream(handle, [&](Stream&) { *ordinal = 0; });
}
EXPORTED Status cuStreamGetCtx(Stream* handle, Context* context) {
    return on_stream(handle, [&](Stream&) { *context = &device; });
}
EXPORTED Status cuStreamGetGreenCtx(Stream* handle, void** green) {
    return on_stream(handle, [&](Stream&) { *green = nullptr; });
}
EXPORTED Status cuStreamSynchronize(Stream* handle) {
    return on_stream(handle, [](Stream& s) { queue.wait_for(s); });
}

// Work that is polled for is done at once, or the polling would never end.
EXPORTED Status cuStreamQuery(Stream* handle) { return cuStreamSynchronize(handle); }

EXPORTED Status cuEventCreate(Event** event, unsigned) {
    return api(CONTEXT, [&] { *event = new Event; });
}
EXPORTED Status cuEventDestroy_v2(Event* event) {
    return api(INITIALISATION, [&] { delete event; });
}

EXPORTED Status cuEventRecord(Event* event, Stream* handle) {
    return on_stream(handle, [&](Stream& stream) {
        if (stream.capture) throw Unsupported{"an event in a graph"};
        event->ticket = queue.add(stream, [time = event->milliseconds] {
            *time =
                std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
        });
    });
}

EXPORTED Status cuStreamWaitEvent(Stream* handle, Event* event, unsigned) {
    return on_stream(handle, [&](Stream& stream) {
        if (stream.capture) throw Unsupported{"an event in a graph"};
        queue.add(stream, [] {}, event->ticket);
    });
}

EXPORTED Status cuEventSynchronize(Event* event) {
    return api(INITIALISATION, [&] { queue.fault ? throw queue.fault : queue.wait_for(event->ticket); });
}

EXPORTED Status cuEventQuery(Event* event) { return cuEventSynchronize(event); }

EXPORTED Status cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    return api(INITIALISATION, [&] {
        queue.wait_for(start->ticket), queue.wait_for(end->ticket);
        *milliseconds = *end->milliseconds - *start->milliseconds;
    });
}

EXPORTED Status cuThreadExchangeStreamCaptureMode(int* mode) {
    return api(INITIALISATION, [&] { std::swap(*mode, capture_mode); });
}

EXPORTED Status cuStreamBeginCapture_v2(Stream* handle, int mode) {
    return on_stream(handle, [&](Stream& stream) {
        if (&stream == &queue.default_stream) throw STREAM_CAPTURE_UNSUPPORTED;
        if (stream.capture) throw ILLEGAL_STATE;
        stream.capture = new Graph{.is_relaxed = mode == RELAXED_CAPTURE};
    });
}

EXPORTED Status cuStreamEndCapture(Stream* handle, Graph** graph) {
    return on_stream(handle, [&](Stream& stream) {
        *graph = stream.capture ? std::exchange(stream.capture, nullptr) : throw ILLEGAL_STATE;
    });
}

EXPORTED Status cuStreamIsCapturing(Stream* handle, int* status) {
    return on_stream(handle, [&](Stream& s) { *status = !!s.capture; });
}

// The graph has no nodes that a caller could name.
EXPORTED Status cuStreamGetCaptureInfo_v3(Stream* handle, int* status, Word* identity, Graph** graph, void** nodes,
                                          void** edges, size_t* count) {
    return on_stream(handle, [&](Stream& stream) {
        *status = !!stream.capture;
        if (identity) *identity = Word(stream.capture);
        if (graph) *graph = stream.capture;
        if (nodes) *nodes = nullptr;
        if (edges) *edges = nullptr;
        if (count) *count = 0;
    });
}

EXPORTED Status cuStreamGetCaptureInfo_v2(Stream* handle, int* status, Word* identity, Graph** graph, void** nodes,
                                          size_t* count) {
    return cuStreamGetCaptureInfo_v3(handle, status, identity, graph, nodes, nullptr, count);
}

EXPORTED Status cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, Word) {
    return api(CONTEXT, [&] { *executable = new Graph(*graph); });
}

struct InstantiationParameters {
    Word flags;
    Stream* upload_stream;
    void* failed_node;
    int result;
};

EXPORTED Status cuGraphInstantiateWithParams(Graph** executable, Graph* graph, InstantiationParameters* parameters) {
    parameters->failed_node = nullptr, parameters->result = 0;
    return cuGraphInstantiateWithFlags(executable, graph, parameters->flags);
}

EXPORTED Status cuGraphUpload(Graph*, Stream* handle) {
    return on_stream(handle, [](Stream&) {});
}

EXPORTED Status cuGraphLaunch(Graph* graph, Stream* handle) {
    return on_stream(handle, [&](Stream& stream) {
        for (const Work& work : graph->work) queue.add(stream, work);
    });
}

// A user object keeps something alive for as long as a graph lives. Here it lives for good.
EXPORTED Status cuUserObjectCreate(void** object, void* pointer) { return *object = pointer, SUCCESS; }
EXPORTED Status cuUserObjectRelease() { return SUCCESS; }
EXPORTED Status cuGraphRetainUserObject() { return SUCCESS; }
EXPORTED Status cuGraphReleaseUserObject() { return SUCCESS; }

EXPORTED Status cuGraphDestroy(Graph* graph) {
    return api(INITIALISATION, [&] { delete graph; });
}
EXPORTED Status cuGraphExecDestroy(Graph* graph) { return cuGraphDestroy(graph); }
