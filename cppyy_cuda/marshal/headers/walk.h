// Finds all the memory that some objects lead to, going by their types.
#pragma once
#include <array>
#include <bit>
#include <memory_resource>
#include <set>
#include <typeinfo>
#include <unordered_map>
#include <unordered_set>

#include "records.h"

struct Graph {
    std::vector<Lead> leads;
    std::vector<Sighting> sightings;
    std::vector<Callee> callees;
    std::vector<Entrance> entrances;
    std::vector<Extent> extents;  // The roots come first.
    std::vector<Pointer> pointers;
    std::vector<Patch> patches;
};

class Walk {
  public:
    // A pickle takes only what an object owns, so it does not `follow_raw` pointers.
    Walk(const Questions& questions, bool follow_raw) : ask(questions), follows_raw(follow_raw) {}

    Graph from(Table<Root> given) {
        roots = given;
        for (const Root& root : roots) {
            Word extent = add_extent({root.address, root.address + root.size}, shape(root.shape).align, true);
            graph.extents[extent].is_linked = true;
            pending.push_back({root.address, root.shape, 1, extent, root.label, -1, -1, true});
        }
        while (!pending.empty() || !raw_pointers.empty()) {
            // These wait, as it helps to know the vectors that they may point into.
            if (pending.empty()) {
                RawPointer raw = raw_pointers.back();
                raw_pointers.pop_back();
                follow_raw(raw.holder, raw.at, raw.lead);
                continue;
            }
            Visit visit = pending.back();
            pending.pop_back();
            const Shape& element = shape(visit.shape);
            make_room_for(visit.count);
            for (Word i = 0; i < visit.count; ++i) {
                Word address = visit.address + i * element.size;
                if (visit.guess < 0 || is_plausible(visit, address, element)) visit_object(visit, address, element);
            }
        }
        settle_strays();
        find_entrances();
        graph.sightings.assign(sightings.begin(), sightings.end());
        graph.callees.assign(callees.begin(), callees.end());
        return std::move(graph);
    }

  private:
    // An object that `is_owned` is known to be alive. Any other may be freed or uninitialised memory.
    struct Visit {
        Word address, shape, count, extent, label, lead, guess;
        bool is_owned;
    };
    struct RawPointer {
        Visit holder;
        Word at, lead;
    };
    using Key = std::array<Word, 4>;
    struct KeyHash {
        size_t operator()(const Key& key) const {
            return key[0] / 8 + 1000003 * (key[1] + 1009 * (key[2] + 1013 * key[3]));
        }
    };
    static constexpr Word COUNTER_SIZE = 16, MOST_ALIGNMENT = 256, RECENT = 32;
    static constexpr Word POOL = 4096;  // An allocation of this size may hold objects at any offset.

    const Questions& ask;
    const bool follows_raw;
    Table<Root> roots;
    Memory memory;
    Graph graph;
    std::vector<Visit> pending;
    std::vector<RawPointer> raw_pointers;
    std::vector<Span> new_vectors;
    std::unordered_map<Word, Word> vector_ends;
    std::pmr::monotonic_buffer_resource arena;
    std::pmr::unordered_set<Key, KeyHash> visited{&arena};
    std::unordered_map<Word, Word> lead_numbers, raw_extents;
    std::unordered_map<Key, Bounds, KeyHash> static_bounds;
    Word last_lead = -1;
    std::unordered_set<Word> list_heads;
    std::set<Sighting> sightings;
    Sighting recent_sightings[RECENT] = {};
    std::set<Callee> callees;
    std::vector<Pointer> strays;  // They are settled last, against what else was found.

    const Shape& shape(Word number) {
        static std::vector<const Shape*> known;
        if (number >= Word(known.size())) known.resize(number + 1);
        static const Shape unknown = {0, 1};
        if (!known[number]) known[number] = (const Shape*)ask.describe(number);
        return known[number] ? *known[number] : unknown;
    }

    // The elements of a container all have the same leads, so the last answer is often the next.
    Word lead_of(Word label, Word target) {
        if (last_lead >= 0 && graph.leads[last_lead].label == label && graph.leads[last_lead].target == target)
            return last_lead;
        auto [entry, is_new] = lead_numbers.try_emplace(label << 32 | target, graph.leads.size());
        if (is_new) graph.leads.push_back({label, target, ask.interest(label, target), 0});
        return last_lead = entry->second;
    }

    void add_sighting(const Sighting& sighting) {
        Sighting& recent = recent_sightings[(2 * sighting.shape + sighting.has_vtables) % RECENT];
        if (recent != sighting) sightings.insert(recent = sighting);
    }

    // Growing a large table step by step costs more than the walk itself.
    void make_room_for(Word objects) {
        auto reserve = [objects](auto& table) {
            size_t wanted = table.size() + objects;
            if (wanted > table.capacity()) table.reserve(std::max(wanted, 2 * table.capacity()));
        };
        reserve(graph.extents), reserve(graph.pointers);
    }

    // A block keeps its alignment as far as its size or its type makes that matter.
    Word add_extent(Span span, Word align, bool is_exact) {
        Word by_size = std::min<Word>(std::bit_ceil(size_t(span.end - span.start)), MOST_ALIGNMENT);
        graph.extents.push_back({span.start, span.end, std::max({align, by_size, Word(8)}), false, is_exact, 0});
        return graph.extents.size() - 1;
    }

    void add_pointer(const Visit& holder, Kind kind, Word at, Word count, Word anchor, Word extent, Word lead) {
        graph.pointers.push_back({at, count, anchor, holder.extent, extent, lead, holder.guess, kind});
        graph.extents[holder.extent].is_linked = true;
    }

    void add_stray(const Visit& holder, Kind kind, Word at, Word lead) {
        strays.push_back({at, 1, word_at(at), holder.extent, -1, lead, holder.guess, kind});
    }

    void add_patch(const Visit& holder, Kind kind, Word at, Word extent, Word shape) {
        graph.patches.push_back({kind, at, extent, shape, holder.guess});
        graph.extents[extent].is_linked = true;
    }

    void enter(const Visit& holder, Word lead, Word address, Word number, Word count, Word extent, bool is_owned) {
        const Shape& element = shape(number);
        if (!(graph.leads[lead].interest & READS) || !element.slot_count || !count) return;
        Word label = graph.leads[lead].label;
        // A vector that is alive is the only way to its elements. Anything else may lead in a circle.
        bool leads_nowhere = element.slot_count == 1 && element.slots->kind == VTABLES;
        bool may_repeat = count == 1 ? !leads_nowhere : !is_owned;
        if (may_repeat &&
            !visited.insert({address, count << 24 | number, element.inherits_label ? label : 0, holder.guess}).second)
            return;
        pending.push_back({address, number, count, extent, label, lead, holder.guess, is_owned});
    }

    // An element that was only guessed may well hold rubbish. If a kernel does follow that, it faults.
    void give_up(const Visit& holder, Word lead, Word at = 0) {
        if (holder.guess < 0) graph.leads[lead].findings |= UNFOLLOWED;
        // A pickle cannot do without any pointer, so it is told of each.
        if (!follows_raw) graph.patches.push_back({at ? RAW : UNSURE, at, holder.extent, lead, -1});
    }

    // Rubbish that is taken for a linked structure would lead through the whole heap. A pointer to nowhere gives it
    // away.
    bool is_plausible(const Visit& visit, Word address, const Shape& object) {
        for (const Slot& slot : Table<Slot>{object.slots, object.slot_count}) {
            Word value = slot.kind == RAW ? word_at(address + slot.offset) : 0;
            if (!value ||
                !(graph.leads[lead_of(slot.label ? slot.label : visit.label, slot.target)].interest & MAY_RECUR))
                continue;
            const Shape& target = shape(slot.target);
            if (value % target.align) return false;
            if (is_on_device(value)) continue;
            Span span = bounds_of(value, slot.target, true).span;
            if (!span.holds(value) || ((value - span.start) % target.size && !target.vtable_key &&
                                       span.end - span.start < POOL && !has_cookie(value, span, target.size)))
                return false;
        }
        return true;
    }

    // `new[]` puts the count before elements that have a destructor.
    static bool has_cookie(Word value, Span span, Word size) {
        Word before = value - span.start;
        return (before == 8 || before == 16) && word_at(value - 8) > 0 &&
               word_at(value - 8) <= (span.end - value) / size;
    }

    void visit_object(const Visit& visit, Word address, const Shape& object) {
        for (const Slot& slot : Table<Slot>{object.slots, object.slot_count}) {
            Word at = address + slot.offset, label = slot.label ? slot.label : visit.label;
            if (slot.kind == VTABLES) {
                if (!visit.is_owned && !class_at(at)) return;
                add_patch(visit, VTABLES, at, visit.extent, slot.target);
                add_sighting({visit.lead, slot.target, -1, true, visit.is_owned});
            } else if (slot.kind == HEAD) {
                list_heads.insert(at);
            } else if (slot.kind == INLINE || slot.kind == CHOICE) {
                if (slot.kind == CHOICE && *(unsigned char*)(address + slot.other) != slot.count) continue;
                Word count = slot.kind == INLINE ? slot.count : 1;
                pending.push_back(
                    {at, slot.target, count, visit.extent, label, visit.lead, visit.guess, visit.is_owned});
            } else if (word_at(at)) {
                if (slot.kind == VECTOR) new_vectors.push_back({word_at(at), word_at(at + 8)});
                Word lead = lead_of(label, slot.target);
                if (graph.leads[lead].interest) follow(visit, slot, at, lead);
            }
        }
    }

    void follow(const Visit& holder, const Slot& slot, Word at, Word lead) {
        Word value = word_at(at), other = at - slot.offset + slot.other;
        switch (slot.kind) {
            case VECTOR: return follow_range(holder, VECTOR, at, 3, word_at(at + 8) - value, lead);
            case COUNTED:
                return follow_range(holder, COUNTED, at, 1,
                                    (word_at(other) + slot.count) * size_t(shape(slot.target).size), lead);
            case BITS: return follow_bits(holder, at, lead);
            case DEQUE: return follow_deque(holder, at, lead);
            case OWNER:
                return slot.count && follows_raw ? follow_raw(holder, at, lead) : follow_owner(holder, OWNER, at, lead);
            case NEXT:
                return list_heads.contains(value) ? add_stray(holder, INNER, at, lead)
                                                  : follow_owner(holder, OWNER, at, lead);
            case SHARED: return follow_shared(holder, at, word_at(other), slot.count, lead);
            case COUNTER: return follow_counter(holder, at, lead);
            case RAW: return raw_pointers.push_back({holder, at, lead});
            case INNER: return add_stray(holder, INNER, at, lead);
            case KEYED: return give_up(holder, lead);
            case UNSURE:
                if (memory.is_readable(value, 1) && !is_on_device(value)) give_up(holder, lead);
                return;
            default:
                // An odd value is the place of a virtual function in the vtable, which is the same on the device.
                if (slot.kind == METHOD && value % 2) return;
                if (!holder.is_owned && !memory.is_code(value)) return give_up(holder, lead);
                callees.insert({lead, value});
                return add_patch(holder, FUNCTION, at, holder.extent, 0);
        }
    }

    bool may_copy(const Visit& holder, Word lead, Word start, Word size) {
        if (size < 0 || (!holder.is_owned && !memory.is_readable(start, size))) {
            give_up(holder, lead);
            return false;
        }
        graph.leads[lead].findings |= COPIED;
        return true;
    }

    void follow_range(const Visit& holder, Kind kind, Word at, Word pointers, Word size, Word lead) {
        Word start = word_at(at), number = graph.leads[lead].target;
        if (!may_copy(holder, lead, start, size)) return;
        const Shape& element = shape(number);
        Word extent = add_extent({start, start + size}, element.align, true);
        add_pointer(holder, kind, at, pointers, start, extent, lead);
        if (element.size) enter(holder, lead, start, number, size / element.size, extent, holder.is_owned);
    }

    // A vector<bool> has two iterators of a pointer and a number, and then the end of its room.
    void follow_bits(const Visit& holder, Word at, Word lead) {
        Word start = word_at(at), end = word_at(at + 32);
        if (!may_copy(holder, lead, start, end - start)) return;
        Word extent = add_extent({start, end}, 8, true);
        for (Word offset : {0, 16, 32}) add_pointer(holder, BITS, at + offset, 1, start, extent, lead);
    }

    // A deque has a map of buffers, and two iterators into them. Only the buffers between these are in use.
    void follow_deque(const Visit& holder, Word at, Word lead) {
        struct Iterator {
            Word element, buffer, buffer_end, entry;
        };
        struct Deque {
            Word map, map_size;
            Iterator first, last;
        } deque;
        std::memcpy(&deque, (const void*)at, sizeof deque);
        Span map = {deque.map, deque.map + 8 * deque.map_size};
        Word number = graph.leads[lead].target, buffer_size = deque.first.buffer_end - deque.first.buffer;
        const Shape& element = shape(number);
        if (!map.holds(deque.first.entry, 8) || !map.holds(deque.last.entry, 8)) return give_up(holder, lead);
        if (!may_copy(holder, lead, map.start, map.end - map.start)) return;
        Visit in_map = holder;
        in_map.extent = add_extent(map, 8, true);
        for (Word offset : {0, 40, 72}) add_pointer(holder, DEQUE, at + offset, 1, map.start, in_map.extent, lead);
        for (Word entry = deque.first.entry; entry <= deque.last.entry; entry += 8) {
            Span buffer = {word_at(entry), word_at(entry) + buffer_size}, used = buffer;
            if (!may_copy(holder, lead, buffer.start, buffer_size)) return;
            Word extent = add_extent(buffer, element.align, true);
            add_pointer(in_map, DEQUE, entry, 1, buffer.start, extent, lead);
            if (entry == deque.first.entry) {
                add_pointer(holder, DEQUE, at + 16, 3, buffer.start, extent, lead);
                used.start = deque.first.element;
            }
            if (entry == deque.last.entry) {
                add_pointer(holder, DEQUE, at + 48, 3, buffer.start, extent, lead);
                used.end = deque.last.element;
            }
            if (element.size && buffer.holds(used.start, used.end - used.start))
                enter(holder, lead, used.start, number, (used.end - used.start) / element.size, extent,
                      holder.is_owned);
        }
    }

    // Gives the mangled name of an object's class, or null if its first word is no vtable pointer.
    const char* class_name_at(Word object) {
        struct Plain {};
        struct Second {};
        struct Single : Plain {};
        struct Multiple : Plain, Second {};
        Word vtable = word_at(object);
        if (!memory.is_readable(vtable - 16, 16) || !memory.is_readable(word_at(vtable - 8), 16)) return nullptr;
        Word info = word_at(vtable - 8);
        for (const std::type_info* sample : {&typeid(Plain), &typeid(Single), &typeid(Multiple)})
            if (word_at(info) == word_at(Word(sample))) return ((const std::type_info*)info)->name();
        return nullptr;
    }

    Word ask_by_vtable(Word object, Word (*question)(const char*), std::unordered_map<Word, Word>& answers) {
        auto known = answers.find(word_at(object));
        if (known != answers.end()) return known->second;
        const char* name = class_name_at(object);
        Word answer = name ? question(name) : 0;
        if (answer) answers[word_at(object)] = answer;
        return answer;
    }

    Word class_at(Word object) {
        static std::unordered_map<Word, Word> answers;
        return ask_by_vtable(object, ask.class_named, answers);
    }

    struct Object {
        Word address, shape;
    };

    // Its shape is 0 if the class is unknown.
    Object complete_object(Word value, Word lead, bool is_owned) {
        Object found = {value, graph.leads[lead].target};
        if (shape(found.shape).vtable_key) {
            found.shape = is_owned || memory.is_readable(value, 8) ? class_at(value) : 0;
            if (found.shape) found.address += word_at(word_at(value) - 16);
        }
        if (found.shape) add_sighting({lead, found.shape, value - found.address, false, is_owned});
        return found;
    }

    void follow_owner(const Visit& holder, Kind kind, Word at, Word lead) {
        Word value = word_at(at);
        Object object = complete_object(value, lead, holder.is_owned);
        if (!object.shape) return give_up(holder, lead);
        const Shape& owned = shape(object.shape);
        if (!owned.size) return follow_raw(holder, at, lead);
        if (!may_copy(holder, lead, object.address, owned.size)) return;
        Word extent = add_extent({object.address, object.address + owned.size}, owned.align, true);
        add_pointer(holder, kind, at, 1, value, extent, lead);
        enter(holder, lead, object.address, object.shape, 1, extent, holder.is_owned);
    }

    // The counter's class often says that there is just one object, which saves asking the allocator.
    void follow_shared(const Visit& holder, Word at, Word counter, Word flags, Word lead) {
        static std::unordered_map<Word, Word> answers;
        if (!counter || (!holder.is_owned && !memory.is_readable(counter, COUNTER_SIZE + 8)))
            return follow_raw(holder, at, lead);
        bool has_expired = *(const int*)(counter + 8) == 0;
        if (!follows_raw && flags & IS_WEAK) return give_up(holder, lead);
        if (has_expired) return;
        Word answer = ask_by_vtable(counter, ask.class_counted_by, answers);
        bool may_be_an_array = answer > 0 && flags & TO_A_NUMBER && follows_raw;
        if (answer && !may_be_an_array) {
            const Shape& counted = shape(std::abs(answer));
            Word start = answer < 0 ? (counter + COUNTER_SIZE + counted.align - 1) & -counted.align
                                    : word_at(counter + COUNTER_SIZE);
            Object object = complete_object(word_at(at), lead, holder.is_owned);
            if (object.address == start && shape(object.shape).size == counted.size)
                return follow_owner(holder, SHARED, at, lead);
        }
        // A pickle would lose the counter of any other.
        follows_raw ? follow_raw(holder, at, lead) : give_up(holder, lead);
    }

    void follow_counter(const Visit& holder, Word at, Word lead) {
        Word counter = word_at(at);
        if (!follows_raw) return add_patch(holder, COUNTER, at, holder.extent, 0);
        if (!may_copy(holder, lead, counter, COUNTER_SIZE)) return;
        Word extent = add_extent({counter, counter + COUNTER_SIZE}, 8, true);
        add_pointer(holder, COUNTER, at, 1, counter, extent, lead);
        add_patch(holder, COUNTER, counter, extent, 0);
    }

    // This form of the question is no error for a host address, so compute-sanitizer does not report it.
    bool is_on_device(Word address) {
        if (!ask.cuda_pointer_attributes) return false;
        const int DEVICE_POINTER = 3;
        Word seen = 0;
        void* result = &seen;
        return ask.cuda_pointer_attributes(1, &DEVICE_POINTER, &result, address) == 0 && seen;
    }

    // With `needs_a_name`, static storage counts only where a variable is known.
    Bounds bounds_of(Word value, Word target, bool needs_a_name) {
        for (const Root& root : roots) {
            Span span = {root.address, root.address + root.size};
            if (root.is_whole && span.holds(value)) return {span, value - (value == span.end), false};
        }
        Bounds found = {memory.allocation_around(value), value, false};
        // An allocation may be one of the kernel's variables, which its end then belongs to.
        if (found.span && value > found.span.start) --found.anchor;
        if (found.span || memory.is_in_main_heap(value) ||
            (!memory.is_readable(value - 1, 1) && !memory.is_readable(value, 1)))
            return found;
        auto [entry, is_new] = static_bounds.try_emplace({value, target, needs_a_name}, found);
        if (is_new) ask.variable_around(value, target, needs_a_name, &entry->second);
        if (!entry->second.span && !needs_a_name) entry->second.span = memory.constants_around(value);
        return entry->second;
    }

    void follow_raw(const Visit& holder, Word at, Word lead) {
        Word value = word_at(at), number = graph.leads[lead].target;
        if (follows_raw && is_on_device(value)) return;
        Visit borrower = holder;
        borrower.is_owned = false;
        // An object of a derived class is no element of an array of the base, so its own bounds are enough.
        if (follows_raw && shape(number).vtable_key && memory.is_readable(value, 8)) {
            Word actual = class_at(value);
            if (actual && shape(actual).size && shape(actual).vtable_key != shape(number).vtable_key)
                return follow_owner(borrower, RAW, at, lead);
        }
        Bounds bounds =
            follows_raw ? bounds_of(value, number, holder.guess >= 0 && shape(number).slot_count) : Bounds();
        if (!bounds.span) return add_stray(holder, RAW, at, lead);

        graph.leads[lead].findings |= (bounds.is_on_device ? 0 : COPIED) | (bounds.is_doubtful ? BETWEEN_VARIABLES : 0);
        const Shape& element = shape(number);
        Word extent = raw_extent(bounds.span, element.align);
        add_pointer(holder, RAW, at, 1, bounds.anchor, extent, lead);
        if (!element.size) return;
        Span objects = in_use(bounds.span);
        if (objects.holds(value, element.size) && graph.leads[lead].interest & READS) {
            Object object = complete_object(value, lead, false);
            if (object.shape && objects.holds(object.address, shape(object.shape).size))
                enter(borrower, lead, object.address, object.shape, 1, extent, false);
            else give_up(holder, lead);
        }
        if (graph.leads[lead].interest & INDEXES && element.slot_count) guess_array(lead, value, objects, extent);
    }

    // The rest of a vector's room holds no objects.
    Span in_use(Span allocation) {
        for (Span vector : new_vectors) vector_ends[vector.start] = vector.end;
        new_vectors.clear();
        auto found = vector_ends.find(allocation.start);
        return found != vector_ends.end() && allocation.holds(found->second) ? Span{allocation.start, found->second}
                                                                             : allocation;
    }

    Word raw_extent(Span span, Word align) {
        auto [entry, is_new] = raw_extents.try_emplace(span.start, 0);
        if (is_new || graph.extents[entry->second].end < span.end) entry->second = add_extent(span, align, false);
        Extent& extent = graph.extents[entry->second];
        extent.align = std::max(extent.align, align);
        return entry->second;
    }

    // No type says how many elements a raw pointer has. That the kernel indexes it says that it has more than one.
    void guess_array(Word lead, Word value, Span span, Word extent) {
        Word number = graph.leads[lead].target, size = shape(number).size;
        // The nodes of a linked structure often lie in a pool, among other things.
        if (graph.leads[lead].interest & MAY_RECUR && value != span.start && !has_cookie(value, span, size)) return;
        Word first = span.start + (value - span.start) % size, count = (span.end - first) / size;
        if (count > 0 && visited.insert({first, number, -1, lead}).second)
            pending.push_back({first, number, count, extent, graph.leads[lead].label, lead, lead, false});
    }

    // A root that is a part of another object says nothing of what lies around it.
    bool can_settle(const Pointer& stray, Word extent) {
        const Lead& lead = graph.leads[stray.lead];
        Span span = {graph.extents[extent].start, graph.extents[extent].end};
        if (stray.kind != RAW || !(lead.interest & READS)) return span.holds(stray.anchor);
        bool is_a_part = follows_raw && extent < roots.count && !roots.rows[extent].is_whole;
        return !is_a_part && (stray.anchor == span.end || span.holds(stray.anchor, shape(lead.target).size));
    }

    void settle_strays() {
        if (strays.empty()) return;
        // Each entry has the start of an extent, and of those up to it the one that ends last.
        std::vector<std::pair<Word, Word>> by_start;
        for (const Extent& extent : graph.extents) by_start.emplace_back(extent.start, by_start.size());
        std::sort(by_start.begin(), by_start.end());
        for (size_t i = 1; i < by_start.size(); ++i)
            if (graph.extents[by_start[i - 1].second].end > graph.extents[by_start[i].second].end)
                by_start[i].second = by_start[i - 1].second;
        for (Pointer stray : strays) {
            auto after = std::partition_point(by_start.begin(), by_start.end(),
                                              [&](auto entry) { return entry.first <= stray.anchor; });
            if (after != by_start.begin() && can_settle(stray, after[-1].second)) {
                stray.extent = after[-1].second;
                graph.pointers.push_back(stray);
                graph.extents[stray.holder].is_linked = true;
                graph.leads[stray.lead].findings |= COPIED;
            } else if (stray.kind == RAW && !(follows_raw && is_on_device(stray.anchor - 1))) {
                give_up({.guess = stray.guess}, stray.lead, stray.at);
            }
        }
    }

    void find_entrances() {
        std::set<Entrance> found;
        for (Word number = 0; number < roots.count; ++number) {
            const Root& root = roots.rows[number];
            Span span = {root.address, root.address + root.size};
            for (const Pointer& pointer : graph.pointers) {
                const Extent& reach = graph.extents[pointer.extent];
                if (reach.start >= span.end || reach.end <= span.start) continue;
                Word value = word_at(pointer.at);
                Word size = pointer.kind == RAW && !root.is_whole ? shape(graph.leads[pointer.lead].target).size : 0;
                bool is_own = span.holds(pointer.at, 8) && span.holds(value, size) && pointer.guess < 0;
                for (Word i = 0; i < (is_own ? pointer.count : 1); ++i)
                    found.insert({number, is_own ? pointer.at + 8 * i - span.start : -1, pointer.lead});
            }
        }
        graph.entrances.assign(found.begin(), found.end());
    }
};
