// Streams, events and captured graphs: the order in which copies and kernels run.
//
// Work runs as late as CUDA allows, which is when the host waits for it or for something that must follow it. So code
// that forgets to wait, or that reuses memory too early, gets a wrong result every time rather than now and then.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "faults.h"

using Work = std::function<void()>;
using Ticket = Word;  // Each piece of work has the next number. 0 stands for none.

// A graph is the work of one stream, in order.
struct Graph {
    std::vector<Work> work;
    bool is_relaxed = false;  // Threads may allocate and wait for other streams while this is captured.
};

struct Stream {
    Word identity;
    unsigned flags;  // The lowest bit says that it does not synchronise with the default stream.
    int priority = 0;
    Ticket last = 0;
    Graph* capture = nullptr;
};

struct Event {
    Ticket ticket = 0;
    std::shared_ptr<double> milliseconds = std::make_shared<double>();
};

class Queue {
public:
    Stream default_stream{1, 0};
    Status fault = SUCCESS;  // After a kernel's fault nothing more runs, and every call fails.

    Stream* create_stream(unsigned flags) {
        auto stream = std::make_unique<Stream>(++streams_made_, flags);
        return (streams_[stream.get()] = std::move(stream)).get();
    }

    // The handles 0, 1 and 2 are the default stream's.
    Stream& stream(Stream* handle) {
        if (Word(handle) <= 2) return default_stream;
        if (!streams_.contains(handle)) throw INVALID_HANDLE;
        return *handle;
    }

    // The default stream still waits for what a blocking stream has left.
    void destroy_stream(Stream* handle) {
        if (!(stream(handle).flags & 1)) orphans_.push_back(handle->last);
        streams_.erase(handle);
    }

    // The work also waits for `after`.
    Ticket add(Stream& stream, Work work, Ticket after = 0) {
        if (stream.capture) return stream.capture->work.push_back(std::move(work)), 0;
        if (pending_.size() >= MOST_PENDING) wait_for(pending_.begin()->first);
        std::vector<Ticket> earlier{stream.last, after};
        if (&stream == &default_stream) {
            for (auto& [handle, other] : streams_)
                if (!(other->flags & 1)) earlier.push_back(other->last);
            for (Ticket orphan : std::exchange(orphans_, {})) earlier.push_back(orphan);
        } else if (!(stream.flags & 1)) {
            earlier.push_back(default_stream.last);
        }
        pending_[++tickets_] = {std::move(work), std::move(earlier)};
        return stream.last = tickets_;
    }

    void wait_for(Stream& stream) {
        if (stream.capture) throw STREAM_CAPTURE_UNSUPPORTED;
        wait_for(add(stream, [] {}));
    }

    void wait_for(Ticket ticket) {
        std::map<Ticket, Work> due;
        for (std::vector<Ticket> wanted{ticket}; !wanted.empty();) {
            auto entry = pending_.extract(wanted.back());
            wanted.pop_back();
            if (!entry) continue;
            wanted.insert(wanted.end(), entry.mapped().earlier.begin(), entry.mapped().earlier.end());
            due[entry.key()] = std::move(entry.mapped().work);
        }
        try {
            for (auto& [_, work] : due) work();
            fflush(stdout);
        } catch (const Fault& met) {
            fflush(stdout);
            if (!met.cause.empty()) fprintf(stderr, "emulator: the device stopped for %s\n", met.cause.c_str());
            pending_.clear();
            throw fault = met.status;
        }
    }

    void wait_for_all() {
        while (!pending_.empty()) wait_for(pending_.begin()->first);
    }

    void drop_all() { pending_.clear(); }

    bool is_capturing(bool only_strictly = false) const {
        for (auto& [handle, stream] : streams_)
            if (stream->capture && !(only_strictly && stream->capture->is_relaxed)) return true;
        return false;
    }

private:
    static constexpr size_t MOST_PENDING = 1024;
    struct Pending {
        Work work;
        std::vector<Ticket> earlier;
    };
    std::map<Stream*, std::unique_ptr<Stream>> streams_;
    std::map<Ticket, Pending> pending_;
    std::vector<Ticket> orphans_;
    Ticket tickets_ = 0;
    Word streams_made_ = 2;
};
