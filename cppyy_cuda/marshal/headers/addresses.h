// Looks for host addresses in words whose type is no pointer, such as an integer or memory behind a `void*`.
//
// The walk cannot follow such a word, as it may as well be a number. A `Graph` comes in, with the places from which the
// kernel may take an address, and each place is marked if one of its words points to host memory.
#pragma once
#include <set>

#include "graph.h"

// The words in `size` bytes at `offset` from where a pointer points and, unless `stride` is 0, those at multiples of
// that in the same extent. `key` is that of the pointers, or -1 for the first root, -2 for the second and so on.
//
// Of a word that is sure to be AN_ADDRESS, the highest 16 bits are ignored as a tag. One that then points nowhere is
// UNKNOWN, as the kernel may add to it. A CONVERTED word is UNKNOWN if it is as large as an address can be.
//
// A RELATIVE word is ON_THE_HOST if its address, its value and `bias` add up to host memory outside its own extent. One
// that is PERHAPS_RELATIVE may well be a count, so it has to be beyond 32 bits too. In an extent that is too
// small for two objects of `object_size`, and so is no arena, it need only exceed the extent's size.
struct Place {
    enum WordUse : Word { PERHAPS_AN_ADDRESS, AN_ADDRESS, CONVERTED, RELATIVE, PERHAPS_RELATIVE };
    enum Verdict : Word { HARMLESS, UNKNOWN, ON_THE_HOST };
    Word key, offset, stride, size;
    WordUse use;
    Word bias, object_size;
    Verdict verdict;
};

class AddressSearch {
  public:
    // The words are read from the two segments of a snapshot, or from the host's objects if those are null.
    AddressSearch(const Questions& questions, const Graph& graph, const char* linked, const char* plain)
        : ask(questions), graph(graph), segments{plain, linked} {}

    void mark(Place* places, Word count) {
        std::vector<std::vector<Place*>> by_key(graph.keys.size());
        for (Place* place = places; place < places + count; ++place) {
            Word root = -1 - place->key;
            root < 0 ? by_key[place->key].push_back(place)
                     : search(*place, graph.extents[root].start, graph.around_roots[root]);
        }
        for (const Pointer& pointer : graph.pointers)
            for (Place* place : by_key[pointer.key])
                if (pointer.kind != INNER && !std::ranges::binary_search(graph.deque_maps, pointer.extent))
                    search(*place, word_in(graph.extents[pointer.holder], pointer.at), pointer.extent);
    }

  private:
    const Questions& ask;
    const Graph& graph;
    const char* const segments[2];
    const Word least_address = std::min(Memory::lowest_address(), 1L << 32);
    Memory memory;
    std::set<std::tuple<const Place*, Word, Word>> searched;  // Many raw pointers may point into one large extent.

    Word word_in(const Extent& extent, Word at) const {
        return word_at(segments[true] ? Word(segments[extent.is_linked]) + at + extent.shift : at);
    }

    // What a snapshot pointed to may have been unmapped since, so there any word as high as mappings are counts too.
    bool is_of_the_host(Word value) {
        if (segments[true] && value >> 45) return !is_on_device(ask, value);
        return value >= least_address && is_on_host(ask, memory, value);
    }

    // By custom -1, 0 and 1 stand for null, and so does a word that leads to no memory.
    bool leads_out(const Place& place, const Extent& extent, Word at) {
        Word word = word_in(extent, at), target = (unsigned long)at + word + place.bias;
        Word size = extent.end - extent.start, doubtful = size < 2 * place.object_size ? size : 1L << 32;
        Word least = place.use == Place::RELATIVE ? 1 : doubtful;
        bool is_outside = !Span{extent.start, extent.end}.holds(target) && target >= least_address && !(target >> 47);
        if ((-least <= word && word <= least) || !is_outside) return false;
        if (place.use == Place::RELATIVE) return is_of_the_host(target);
        // In a program that is no PIE, the heap is so low that a stale pointer in an arena leads to mapped memory too.
        bool may_be_stale = place.stride && word >= 1L << 32 && is_on_host(ask, memory, word);
        return !may_be_stale && is_on_host(ask, memory, target);
    }

    Place::Verdict verdict_on(const Place& place, const Extent& extent, Word at) {
        Place::WordUse use = place.use;
        if (use == Place::RELATIVE || use == Place::PERHAPS_RELATIVE)
            return leads_out(place, extent, at) ? Place::ON_THE_HOST : Place::HARMLESS;
        Word word = word_in(extent, at);
        Word value = use == Place::PERHAPS_AN_ADDRESS ? word : untagged(word);
        if (use != Place::CONVERTED && value >> 16 && !(value >> 47) && is_of_the_host(value))
            return Place::ON_THE_HOST;
        bool is_large = word >= least_address || word <= -least_address;
        bool may_lead_anywhere = use == Place::AN_ADDRESS ? word != 0 : use == Place::CONVERTED && is_large;
        return may_lead_anywhere && !is_on_device(ask, value) ? Place::UNKNOWN : Place::HARMLESS;
    }

    void search(Place& place, Word pointee, Word number) {
        const Extent& extent = graph.extents[number];
        Word first = pointee + place.offset, step = place.stride ? place.stride : extent.end;
        if (place.stride) first = extent.start + ((first - extent.start) % step + step) % step;
        if (place.stride && place.size > 8) first -= step;  // A run may reach into the extent from before it.
        if (extent.end - first > 64 * step && !searched.insert({&place, number, first}).second) return;
        Place::Verdict worst = place.use == Place::CONVERTED ? Place::UNKNOWN : Place::ON_THE_HOST;
        for (; first < extent.end && place.verdict != worst; first += step)
            for (Word at = first; at < first + place.size; at += 8)
                if (Span{extent.start, extent.end}.holds(at, 8))
                    place.verdict = std::max(place.verdict, verdict_on(place, extent, at));
    }
};
