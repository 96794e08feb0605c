// Plans the copy that each thread makes of a `per_thread` root: of the blocks that the kernel may write, and of those
// that lead to them. All other blocks stay shared.
//
// The copy is made of pieces. The first, the bulk, has every block that is never freed. A block that may be freed is a
// piece of its own, as it must be an allocation. The plan has each piece's bytes, and tells the pointers to copied
// blocks, which the thread has to relocate. thread_copies.h has its format, and follows it.
//
// A shared_ptr's counter that the kernel writes is not copied with its block, which may also hold a large object. The
// bulk has a new one, with the layout of `Disposer` in vtables.h.
#pragma once
#include <utility>

#include "graph.h"

// What a kernel does to the memory behind a key, or to the root, and the alignment of the type that is there.
struct Use {
    Word is_written, is_surely_written, is_freed, needs_global_memory, align;
    Word disposer;  // For a counter, this is the vtable to use if its object is of no kind in `disposers`.
};

struct PlanRequest {
    Word root, root_count;
    Word is_variable;  // The thread already has a place for the root's own bytes.
    Word most_bytes;   // A larger block is copied only if it is surely written. Otherwise it is spared.
    Use root_use;
    const Use* uses;  // There is one for each key.
    const Word* disposers;  // There is a vtable, or 0, for each of `Graph::owned`.
};

class ThreadPlan {
  public:
    enum Obstacle : Word { NONE, SHARED_WITH_A_ROOT, SHARED_WITH_A_VARIABLE, FREED_IN_PART };
    Obstacle obstacle = NONE;
    Word culprit = 0;  // This is the number of that root, or the start of that variable, or the key.
    std::vector<Word> words;
    std::vector<Extent> spared;  // These blocks stay shared, so the launch has to see that they are not written.

    // `gathered` is the linked segment with the host's pointers, and `linked` with the device's.
    ThreadPlan(const Graph& graph, const std::vector<Extent>& blocks, const std::vector<Word>& block_of,
               const PlanRequest& request, const Placement& to, const char* gathered, const char* linked)
        : graph(graph), blocks(blocks), block_of(block_of), request(request), states(blocks.size()) {
        for (const Pointer& pointer : graph.pointers) {
            if (pointer.guess >= 0 && std::ranges::count(to.wrong_guesses, pointer.guess)) continue;
            states[block_of[pointer.holder]].outgoing.push_back(&pointer);
            states[block_of[pointer.extent]].holders.push_back(block_of[pointer.holder]);
        }
        mark_written();
        find_owners();
        mark_holders();
        look_for_sharing(to.variables);
        if (obstacle == NONE) lay_out(), write(gathered, linked);
    }

  private:
    static constexpr Word BULK = 0, VARIABLE = 1;
    struct State {
        std::vector<const Pointer*> outgoing;
        std::vector<Word> holders;
        bool is_reached = false, is_written = false, is_surely_written = false, is_copied = false, is_freed = false;
        Word align = 16, piece = BULK, offset = 0;
    };
    struct Piece {
        Word size, align;
    };
    struct Place {
        Word piece, offset;
    };

    // A counter of the thread's own. `object` is what `owner` leads to, if a disposer is to be given that.
    struct Counter {
        Word disposer = 0, offset = 0, object = 0;
        const Pointer* owner = nullptr;
    };

    const Graph& graph;
    const std::vector<Extent>& blocks;
    const std::vector<Word>& block_of;
    const PlanRequest& request;
    const Word root_block = block_of[request.root];
    const Span root = span_of(graph.extents[request.root]);
    std::vector<State> states;
    std::vector<Word> reached;
    std::map<Word, Counter> counters;  // The key is the address of the host's.
    std::vector<Piece> pieces = {{0, 16}, {0, 16}};
    bool needs_global_memory = false;

    static Span span_of(const Extent& extent) { return {extent.start, extent.end}; }
    static bool overlap(Span a, Span b) { return a.start < b.end && b.start < a.end; }
    static Word rounded(Word size) { return (size + 15) & -16; }

    void mark_written() {
        states[root_block].is_reached = true;
        states[root_block].is_written = request.root_use.is_written;
        states[root_block].align = std::max<Word>(16, request.root_use.align);
        needs_global_memory = request.root_use.needs_global_memory;
        reached = {root_block};
        for (size_t next = 0; next < reached.size(); ++next) {
            for (const Pointer* pointer : states[reached[next]].outgoing) {
                Word block = block_of[pointer->extent];
                const Use& use = request.uses[pointer->key];
                State& state = states[block];
                if (!std::exchange(state.is_reached, true)) reached.push_back(block);
                if (pointer->kind == COUNTER && use.is_written) {
                    Word& disposer = counters[pointer->anchor].disposer;
                    disposer = std::max(disposer, use.disposer), needs_global_memory = true;
                    continue;
                }
                state.is_written |= use.is_written;
                state.is_surely_written |= use.is_surely_written;
                state.align = std::max(state.align, use.align);
                if (use.is_freed && block != root_block && block != reached[next]) mark_freed(*pointer, block);
            }
        }
    }

    void mark_freed(const Pointer& pointer, Word block) {
        states[block].is_freed = true;
        Word start = graph.extents[pointer.extent].start;
        bool is_an_allocation = pointer.kind != INNER && pointer.kind != SHARED && pointer.kind != COUNTER &&
                                (pointer.kind != RAW || word_at(pointer.at) == start);
        if ((is_an_allocation && start != blocks[block].start) || graph.between_allocations.contains(pointer.at))
            obstacle = FREED_IN_PART, culprit = pointer.key;
    }

    bool is_to_an_own_counter(const Pointer* pointer) const {
        return pointer->kind == COUNTER && counters.contains(pointer->anchor);
    }

    void find_owners() {
        std::map<Word, const Owner*> owners;
        for (const Owner& owner : graph.owners)
            if (counters.contains(owner.counter)) owners[owner.at] = &owner;
        for (Word block : reached) {
            for (const Pointer* pointer : states[block].outgoing) {
                if (!owners.contains(pointer->at)) continue;
                const Owner& owner = *owners[pointer->at];
                Word kind = std::ranges::lower_bound(graph.owned, owner.owned) - graph.owned.begin();
                if (Word disposer = request.disposers[kind])
                    counters[owner.counter] = {disposer, 0, owner.object, pointer};
            }
        }
    }

    void mark_holders() {
        std::vector<Word> pending = {root_block};
        for (Word block : reached) {
            State& state = states[block];
            bool is_large = blocks[block].end - blocks[block].start > request.most_bytes && block != root_block;
            if (state.is_written && is_large && !state.is_surely_written)
                spared.push_back(blocks[block]), state.is_written = false;
            auto is_counted = [this](const Pointer* pointer) { return is_to_an_own_counter(pointer); };
            if (state.is_written || std::ranges::any_of(state.outgoing, is_counted)) pending.push_back(block);
        }
        while (!pending.empty()) {
            State& state = states[pending.back()];
            pending.pop_back();
            if (state.is_reached && !std::exchange(state.is_copied, true))
                pending.insert(pending.end(), state.holders.begin(), state.holders.end());
        }
        for (Word block : reached)
            for (const Pointer* pointer : states[block].outgoing)
                if (states[block_of[pointer->extent]].is_copied)
                    needs_global_memory |= request.uses[pointer->key].needs_global_memory;
    }

    // Another way to what the thread writes would lead to the original. The root's block may have other objects too.
    void look_for_sharing(Table<Variable> variables) {
        auto is_spoilt = [&](Word extent) {
            Word block = block_of[extent];
            return block == root_block ? overlap(root, span_of(graph.extents[extent])) : states[block].is_written;
        };
        for (Word other = 0; other < request.root_count; ++other) {
            std::vector<bool> is_seen(blocks.size());
            std::vector<Word> pending(other != request.root, other);
            while (!pending.empty()) {
                Word extent = pending.back(), block = block_of[extent];
                pending.pop_back();
                if (is_spoilt(extent)) return void((obstacle = SHARED_WITH_A_ROOT, culprit = other));
                if (is_seen[block]) continue;
                is_seen[block] = true;
                for (const Pointer* pointer : states[block].outgoing) {
                    if (block == root_block && root.holds(pointer->at, 8)) continue;
                    if (is_to_an_own_counter(pointer)) return void((obstacle = SHARED_WITH_A_ROOT, culprit = other));
                    pending.push_back(pointer->extent);
                }
            }
        }
        for (const Variable& variable : variables) {
            Span span = {variable.start, variable.end};
            if (request.is_variable && span.start == root.start) continue;
            bool is_shared = overlap(root, span);
            for (Word block : reached)
                is_shared |= block != root_block && states[block].is_written && overlap(span_of(blocks[block]), span);
            if (is_shared) obstacle = SHARED_WITH_A_VARIABLE, culprit = variable.start;
        }
    }

    bool is_only_the_variable(Word block) const {
        return request.is_variable && root.holds(blocks[block].start, blocks[block].end - blocks[block].start);
    }

    // The bulk begins with a word for the address of each piece.
    void lay_out() {
        if (request.is_variable) pieces[VARIABLE].size = root.end - root.start;
        for (Word block : reached) {
            if (!states[block].is_copied || !states[block].is_freed) continue;
            states[block].piece = pieces.size();
            pieces.push_back({blocks[block].end - blocks[block].start, states[block].align});
        }
        Piece& bulk = pieces[BULK];
        bulk.size = 8 * pieces.size();
        for (auto& [address, counter] : counters) counter.offset = std::exchange(bulk.size, bulk.size + 24);
        for (Word block : reached) {
            State& state = states[block];
            if (!state.is_copied || state.is_freed || is_only_the_variable(block)) continue;
            state.offset = bulk.size + ((blocks[block].start - bulk.size) & (state.align - 1));
            bulk.size = state.offset + blocks[block].end - blocks[block].start;
            bulk.align = std::max(bulk.align, state.align);
        }
    }

    // Gives where the copy has a host address that belongs to a block, or to the variable if `anchor` is in that.
    Place place_of(Word address, Word anchor, Word block) const {
        bool is_in_the_variable = request.is_variable && (root.holds(anchor, 1) || is_only_the_variable(block));
        if (is_in_the_variable) return {VARIABLE, address - root.start};
        return {states[block].piece, states[block].offset + address - blocks[block].start};
    }

    void write(const char* gathered, const char* linked) {
        std::vector<Word> starts = {0};
        for (Piece piece : pieces) starts.push_back(starts.back() + rounded(piece.size));
        std::vector<Word> data(starts.back() / 8);
        auto bytes_at = [&](Place place) { return (char*)data.data() + starts[place.piece] + place.offset; };
        std::map<std::pair<Word, Word>, Place> fixes;  // The walk may have met a pointer twice.
        std::vector<Word> bitmap((pieces[BULK].size + 1023) / 1024 * 2);
        auto point = [&](Place from, Place to) {
            if (from.piece == BULK && to.piece == BULK && from.offset % 8 == 0) {
                data[from.offset / 8] = to.offset;
                bitmap[from.offset / 512] |= 1ul << from.offset / 8 % 64;
            } else {
                fixes[{from.piece, from.offset}] = to;
            }
        };
        for (const auto& [address, counter] : counters) {
            data[counter.offset / 8] = counter.disposer;
            data[counter.offset / 8 + 1] = word_at(address + 8) | Word(PINNED_COUNT) << 32;  // It is never freed.
            if (!counter.owner) continue;
            Word at = counter.owner->at, shift = graph.extents[counter.owner->holder].shift;
            Word target = block_of[counter.owner->extent];
            data[counter.offset / 8 + 2] = word_at(Word(linked) + at + shift) + counter.object - word_at(at);
            if (states[target].is_copied)
                point({BULK, counter.offset + 16}, place_of(counter.object, counter.owner->anchor, target));
        }
        for (Word block : reached) {
            if (!states[block].is_copied) continue;
            const Extent& whole = blocks[block];
            const char* source = whole.is_linked ? linked + whole.start + whole.shift : (const char*)whole.start;
            if (!is_only_the_variable(block))
                std::memcpy(bytes_at({states[block].piece, states[block].offset}), source, whole.end - whole.start);
            if (request.is_variable && block == root_block)
                std::memcpy(bytes_at({VARIABLE, 0}), source + (root.start - whole.start), root.end - root.start);
            for (const Pointer* pointer : states[block].outgoing) {
                Word target = block_of[pointer->extent];
                if (is_to_an_own_counter(pointer)) {
                    point(place_of(pointer->at, pointer->at, block), {BULK, counters[pointer->anchor].offset});
                    continue;
                }
                for (Word i = 0; i < pointer->count && states[target].is_copied; ++i) {
                    Word at = pointer->at + 8 * i, value = word_at(Word(gathered) + at + whole.shift);
                    point(place_of(at, at, block), place_of(value, pointer->anchor, target));
                }
            }
        }
        Place own = place_of(root.start, root.start, root_block);
        words = {pieces[BULK].size, pieces[BULK].align, needs_global_memory, Word(pieces.size()), Word(fixes.size()),
                 own.piece, own.offset, 0};
        for (Piece piece : pieces) words.insert(words.end(), {piece.size, piece.align});
        for (const auto& [from, to] : fixes) words.insert(words.end(), {from.first, from.second, to.piece, to.offset});
        words.insert(words.end(), bitmap.begin(), bitmap.end());
        words.insert(words.end(), data.begin(), data.end());
    }
};
