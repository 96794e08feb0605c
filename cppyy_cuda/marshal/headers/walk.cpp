// Finds all the memory that some objects lead to. This is the mark phase of a precise garbage collector.
//
// Roots come in, and a `Graph` goes out: the extents of memory to copy, and every pointer between them. A work list has
// the objects yet to be visited, and each type's pointer map says which of their words to follow. An owning pointer
// tells the size of what it points to. A raw one does not, so it brings the whole allocation or variable around it.
// Where the kernel indexes a raw pointer, the rest of that memory is guessed to be an array of the same type. A root
// that the kernel indexes is treated as such a pointer, unless it is known to be whole. A guessed element may be
// uninitialised, so guesses are visited after all that is certain, and one that is not taken up makes its key DOUBTFUL.
//
// A pointer that cannot be followed is no error here. Its key is marked UNFOLLOWED, and the launch is refused if the
// kernel reads through it. One in an array behind a raw pointer is only DOUBTFUL, as that array may be empty.
#include <array>
#include <bit>
#include <deque>
#include <memory_resource>
#include <set>
#include <typeinfo>
#include <unordered_map>
#include <unordered_set>

#include "graph.h"

namespace {
class Walk {
  public:
    // A pickle takes only what an object owns, so it does not `follow_raw` pointers.
    Walk(const Questions& questions, bool follow_raw) : ask(questions), follows_raw(follow_raw) {}

    Graph from(Table<Root> given) {
        roots = given;
        for (const Root& root : roots) {
            Word extent = add_extent({root.address, root.address + root.size}, map_of(root.map_number).align);
            graph.extents[extent].is_linked = true;
            graph.around_roots.push_back(extent);
            pending.push_back({root.address, root.map_number, 1, extent, root.label, -1, -1, true});
        }
        if (follows_raw)
            for (const Root& root : roots) add_surroundings(root);
        while (!pending.empty() || !raw_pointers.empty() || !guesses.empty()) {
            if (pending.empty() && raw_pointers.empty()) {
                take_up_next_guess();
                continue;
            }
            // These wait, as it helps to know the vectors that they may point into.
            if (pending.empty()) {
                RawPointer raw = raw_pointers.back();
                raw_pointers.pop_back();
                follow_raw(raw.holder, raw.at, raw.key);
                continue;
            }
            Visit visit = pending.back();
            pending.pop_back();
            const PointerMap& element = map_of(visit.map_number);
            make_room_for(visit.count);
            for (Word i = 0; i < visit.count; ++i) {
                Word address = visit.address + i * element.size;
                bool is_taken = visit.guess < 0 || is_plausible(visit, address, element);
                is_taken ? visit_object(visit, address, element) : pass_over(visit, address, element, visit.label);
            }
        }
        settle_unbounded();
        find_incoming_pointers();
        graph.dynamic_types.assign(dynamic_types.begin(), dynamic_types.end());
        graph.owned.assign(owned_kinds.begin(), owned_kinds.end());
        graph.callees.assign(callees.begin(), callees.end());
        return std::move(graph);
    }

  private:
    // `count` objects on the work list, reached through `key`. If they are `is_owned`, they are known to be alive.
    // Any others may be freed or uninitialised memory. `guess` is as in `Pointer`. They `may_be_unset` if the way to
    // them leads through the element that an indexed raw pointer points to.
    struct Visit {
        Word address, map_number, count, extent, label, key, guess;
        bool is_owned, may_be_unset;
    };
    struct RawPointer {
        Visit holder;
        Word at, key;
    };
    // Elements that are guessed to exist. The guess `is_weak` if the pointer to them may itself be garbage, and is not
    // where an array is known to start.
    struct Guess {
        Visit elements;
        bool is_weak;
    };
    using HashKey = std::array<Word, 4>;
    struct Hash {
        size_t operator()(const HashKey& key) const {
            return key[0] / 8 + 1000003 * (key[1] + 1009 * (key[2] + 1013 * key[3]));
        }
    };
    static constexpr Word COUNTER_SIZE = 16, MOST_ALIGNMENT = 256, RECENT = 32;
    static constexpr Word MOST_BIAS = 1 << 20;
    static constexpr Word POOL = 4096;  // An allocation of this size may hold objects at any offset.
    static constexpr Word MOST_WEAK_GUESSES = 256;

    const Questions& ask;
    const bool follows_raw;
    Table<Root> roots;
    Memory memory;
    Graph graph;
    std::vector<Visit> pending;
    std::vector<RawPointer> raw_pointers;
    std::deque<Guess> guesses;
    Word weak_guesses = 0;
    std::set<std::pair<Word, Word>> array_starts;  // Each has a key, and an offset in an allocation that it points to.
    std::vector<Span> new_vectors;
    std::unordered_map<Word, Word> vector_ends;
    std::pmr::monotonic_buffer_resource arena;
    std::pmr::unordered_set<HashKey, Hash> visited{&arena};
    std::unordered_map<Word, Word> key_numbers, raw_extents;
    std::unordered_map<HashKey, Bounds, Hash> static_bounds;
    Word last_key = -1;
    std::unordered_set<Word> list_heads;
    std::set<DynamicType> dynamic_types;
    DynamicType recent_types[RECENT] = {};
    std::set<Callee> callees;
    std::set<Owned> owned_kinds;
    // These have no bounds of their own, but may point into what else is found. Each has its holder's `may_be_unset`.
    std::vector<std::pair<Pointer, bool>> unbounded;

    const PointerMap& map_of(Word number) {
        static std::vector<const PointerMap*> known;
        if (number >= Word(known.size())) known.resize(number + 1);
        static const PointerMap unknown = {0, 1};
        if (!known[number]) known[number] = (const PointerMap*)ask.describe(number);
        return known[number] ? *known[number] : unknown;
    }

    // The elements of a container all have the same keys, so the last answer is often the next.
    Word key_of(Word label, Word target) {
        if (last_key >= 0 && graph.keys[last_key].label == label && graph.keys[last_key].target == target)
            return last_key;
        auto [entry, is_new] = key_numbers.try_emplace(label << 32 | target, graph.keys.size());
        if (is_new) graph.keys.push_back({label, target, ask.interest(label, target), 0});
        return last_key = entry->second;
    }

    void add_dynamic_type(const DynamicType& type) {
        DynamicType& recent = recent_types[(2 * type.map_number + type.has_vtables) % RECENT];
        if (recent != type) dynamic_types.insert(recent = type);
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
    Word add_extent(Span span, Word align) {
        Word by_size = std::min<Word>(std::bit_ceil(size_t(span.end - span.start)), MOST_ALIGNMENT);
        Word unit = std::min<Word>(align, 8);
        graph.extents.push_back({span.start, span.end, std::max({align, by_size, Word(8)}), false, unit, 0});
        return graph.extents.size() - 1;
    }

    void add_pointer(const Visit& holder, Kind kind, Word at, Word count, Word anchor, Word extent, Word key) {
        graph.pointers.push_back({at, count, anchor, holder.extent, extent, key, holder.guess, kind});
        graph.extents[holder.extent].is_linked = true;
    }

    void add_unbounded(const Visit& holder, Kind kind, Word at, Word key) {
        unbounded.push_back({{at, 1, word_at(at), holder.extent, -1, key, holder.guess, kind}, holder.may_be_unset});
    }

    void add_patch(const Visit& holder, Kind kind, Word at, Word extent, Word map_number) {
        graph.patches.push_back({kind, at, extent, map_number, holder.guess});
        graph.extents[extent].is_linked = true;
    }

    // Puts `count` objects on the work list, if the kernel reads them and they have pointers.
    void enter(const Visit& holder, Word key, Word address, Word number, Word count, Word extent, bool is_owned) {
        const PointerMap& element = map_of(number);
        if (!(graph.keys[key].interest & READS) || !element.field_count || !count) return;
        Word label = graph.keys[key].label;
        // A vector that is alive is the only way to its elements. Anything else may lead in a circle.
        bool points_nowhere = element.field_count == 1 && element.fields->kind == VTABLES;
        bool may_repeat = count == 1 ? !points_nowhere : !is_owned;
        if (may_repeat &&
            !visited.insert({address, count << 24 | number, element.inherits_label ? label : 0, holder.guess}).second)
            return;
        pending.push_back({address, number, count, extent, label, key, holder.guess, is_owned, holder.may_be_unset});
    }

    // Brings the allocation or variable around a root that the kernel indexes, and guesses that it is an array.
    void add_surroundings(const Root& root) {
        Word key = key_of(root.key_label, root.map_number), interest = graph.keys[key].interest;
        Span span = {root.address, root.address + root.size};
        if (!root.is_whole && interest & READS) {
            Span around = bounds_of(root.address, root.map_number, false).span;
            if (around.holds(root.address, root.size)) {
                const PointerMap& element = map_of(root.map_number);
                Word extent = raw_extent(around, std::max<Word>(element.align, 8));
                auto guess = [&](Word first, Word count) {
                    guesses.push_back({{first, root.map_number, count, extent, root.label, -1, key, false}, false});
                };
                if (interest & INDEXES && element.field_count) {
                    Word before = (span.start - around.start) / element.size;
                    guess(span.start - before * element.size, before);
                    guess(span.end, (around.end - span.end) / element.size);
                }
                graph.around_roots[&root - roots.rows] = extent;
            } else {
                graph.keys[key].findings |= UNFOLLOWED;
            }
        }
    }

    // Says whether a word in a guessed element is more likely to be a pointer than what freed memory has left behind.
    bool is_alive(Word word) {
        Word address = untagged(word);
        return is_on_host(ask, memory, address) &&
               (!memory.is_in_main_heap(address) || memory.allocation_around(address));
    }

    // Notes a pointer that cannot be followed. One in an element that was only guessed may well be uninitialised, so
    // it is at most DOUBTFUL.
    void give_up(const Visit& holder, Word key, Word at = 0) {
        if (holder.guess < 0) graph.keys[key].findings |= holder.may_be_unset ? DOUBTFUL : UNFOLLOWED;
        if (holder.guess >= 0 && at && !(graph.keys[key].findings & DOUBTFUL) && is_alive(word_at(at)))
            graph.keys[key].findings |= DOUBTFUL;
        // A pickle cannot do without any pointer, so it is told of each.
        if (!follows_raw) graph.patches.push_back({at ? RAW : UNSURE, at, holder.extent, key, -1});
    }

    // Says whether a guessed element can be an object: each recursive pointer in it must point to what can be one too.
    // Uninitialised memory that is taken for a linked structure would lead through the whole heap.
    bool is_plausible(const Visit& visit, Word address, const PointerMap& object) {
        for (const PointerField& field : Table<PointerField>{object.fields, object.field_count}) {
            Word value = field.kind == RAW ? word_at(address + field.offset) : 0;
            Word key = value ? key_of(field.label ? field.label : visit.label, field.target) : -1;
            if (!value || !(graph.keys[key].interest & MAY_RECUR)) continue;
            const PointerMap& target = map_of(field.target);
            if (value % target.align) return false;
            if (is_on_device(ask, value)) continue;
            Span span = bounds_of(value, field.target, true).span;
            if (!span.holds(value) || ((value - span.start) % target.size && !target.vtable_key &&
                                       span.end - span.start < POOL && !starts_an_array(key, value, span)))
                return false;
        }
        return true;
    }

    // Gives up on every pointer of an implausible element. It may yet be an object with a tagged or stale link.
    void pass_over(const Visit& visit, Word address, const PointerMap& object, Word outer_label) {
        for (const PointerField& field : Table<PointerField>{object.fields, object.field_count}) {
            Word at = address + field.offset, label = field.label ? field.label : outer_label;
            if (field.kind == INLINE || field.kind == CHOICE) {
                const PointerMap& part = map_of(field.target);
                for (Word i = 0; i < (field.kind == INLINE ? field.count : 1); ++i)
                    pass_over(visit, at + i * part.size, part, label);
            } else if (word_at(at)) {
                give_up(visit, field.kind == VTABLES ? visit.guess : key_of(label, field.target), at);
            }
        }
    }

    // Says whether a pointer is where an array starts in its allocation. A header may come first: the count that
    // `new[]` puts before elements with a destructor, or one of a size that this field surely has in another object.
    bool starts_an_array(Word key, Word value, Span span) {
        Word before = value - span.start;
        if (!before || array_starts.contains({key, before})) return true;
        return (before == 8 || before == 16) && word_at(value - 8) > 0 &&
               word_at(value - 8) <= (span.end - value) / std::max<Word>(map_of(graph.keys[key].target).size, 1);
    }

    // Garbage that is taken for linked objects leads to more garbage, so only the nearest weak guesses are taken up.
    void take_up_next_guess() {
        auto [elements, is_weak] = guesses.front();
        guesses.pop_front();
        if (is_weak && ++weak_guesses > MOST_WEAK_GUESSES)
            graph.keys[elements.key].findings |= DOUBTFUL;
        else
            pending.push_back(elements);
    }

    void visit_object(const Visit& visit, Word address, const PointerMap& object) {
        for (const PointerField& field : Table<PointerField>{object.fields, object.field_count}) {
            Word at = address + field.offset, label = field.label ? field.label : visit.label;
            if (field.kind == VTABLES) {
                if (!visit.is_owned && !class_at(at)) return;
                if (visit.guess >= 0 && map_of(class_at(at)).vtable_key != map_of(field.target).vtable_key) return;
                add_patch(visit, VTABLES, at, visit.extent, field.target);
                add_dynamic_type({visit.key, field.target, -1, true, visit.is_owned});
            } else if (field.kind == HEAD) {
                list_heads.insert(at);
            } else if (field.kind == INLINE || field.kind == CHOICE) {
                if (field.kind == CHOICE && *(unsigned char*)(address + field.other) != field.count) continue;
                Word count = field.kind == INLINE ? field.count : 1;
                Visit& part = pending.emplace_back(visit);
                part.address = at, part.map_number = field.target, part.count = count, part.label = label;
            } else if (word_at(at)) {
                if (field.kind == VECTOR) new_vectors.push_back({word_at(at), word_at(at + 8)});
                Word key = key_of(label, field.target);
                if (graph.keys[key].interest) follow(visit, field, at, key);
            }
        }
    }

    void follow(const Visit& holder, const PointerField& field, Word at, Word key) {
        Word value = word_at(at), other = at - field.offset + field.other;
        switch (field.kind) {
            case VECTOR:
                return follow_range(holder, VECTOR, at, word_at(at + 8) - value, word_at(at + 16) - value, key);
            case COUNTED: {
                // A string that is not in its own buffer has its capacity there.
                size_t size = map_of(field.target).size, count = word_at(other) + field.count;
                size_t capacity = field.count && value != at + 16 ? word_at(at + 16) + 1 : count;
                return follow_range(holder, COUNTED, at, count * size, capacity * size, key);
            }
            case BITS: return follow_bits(holder, at, key);
            case DEQUE: return follow_deque(holder, at, key);
            case OWNER:
                return field.count && follows_raw ? follow_raw(holder, at, key) : follow_owner(holder, OWNER, at, key);
            case NEXT:
                return list_heads.contains(value) ? add_unbounded(holder, INNER, at, key)
                                                  : follow_owner(holder, OWNER, at, key);
            case SHARED: return follow_shared(holder, at, word_at(other), field.count, key);
            case COUNTER: return follow_counter(holder, at, key);
            case RAW: return raw_pointers.push_back({holder, at, key});
            case INNER: return add_unbounded(holder, INNER, at, key);
            case KEYED:
            case UNSURE:
                // No value of such a field can be followed, so one in a guessed element counts too.
                if (holder.guess >= 0 ? is_alive(value) : field.kind == KEYED || is_on_host(ask, memory, value))
                    give_up({.extent = holder.extent, .guess = -1}, key);
                return;
            default:
                // An odd value is the place of a virtual function in the vtable, which is the same on the device.
                if (field.kind == METHOD && value % 2) return;
                if (!holder.is_owned && !memory.is_code(value)) return give_up(holder, key);
                callees.insert({key, value});
                return add_patch(holder, FUNCTION, at, holder.extent, 0);
        }
    }

    bool may_copy(const Visit& holder, Word key, Word start, Word size) {
        if (size < 0 || (!holder.is_owned && !memory.is_readable(start, size))) {
            give_up(holder, key);
            return false;
        }
        graph.keys[key].findings |= COPIED;
        return true;
    }

    // The spare capacity after the `size` bytes in use is taken only if the kernel may write to it.
    void follow_range(const Visit& holder, Kind kind, Word at, Word size, Word capacity, Word key) {
        Word start = word_at(at), number = graph.keys[key].target, pointers = kind == VECTOR ? 3 : 1;
        Word taken = size >= 0 && graph.keys[key].interest & WRITES ? std::max(size, capacity) : size;
        if (!may_copy(holder, key, start, taken)) return;
        const PointerMap& element = map_of(number);
        Word extent = add_extent({start, start + taken}, element.align);
        add_pointer(holder, kind, at, pointers, start, extent, key);
        if (element.size) enter(holder, key, start, number, size / element.size, extent, holder.is_owned);
    }

    // A vector<bool> has two iterators of a pointer and a number, and then the end of its room.
    void follow_bits(const Visit& holder, Word at, Word key) {
        Word start = word_at(at), end = word_at(at + 32);
        if (!may_copy(holder, key, start, end - start)) return;
        Word extent = add_extent({start, end}, 8);
        for (Word offset : {0, 16, 32}) add_pointer(holder, BITS, at + offset, 1, start, extent, key);
    }

    // A deque has a map of buffers, and two iterators into them. Only the buffers between these are in use.
    void follow_deque(const Visit& holder, Word at, Word key) {
        struct Iterator {
            Word element, buffer, buffer_end, entry;
        };
        struct Deque {
            Word map, map_size;
            Iterator first, last;
        } deque;
        std::memcpy(&deque, (const void*)at, sizeof deque);
        Span map = {deque.map, deque.map + 8 * deque.map_size};
        Word number = graph.keys[key].target, buffer_size = deque.first.buffer_end - deque.first.buffer;
        const PointerMap& element = map_of(number);
        if (!map.holds(deque.first.entry, 8) || !map.holds(deque.last.entry, 8)) return give_up(holder, key);
        if (!may_copy(holder, key, map.start, map.end - map.start)) return;
        Visit in_map = holder;
        in_map.extent = add_extent(map, 8);
        graph.deque_maps.push_back(in_map.extent);
        for (Word offset : {0, 40, 72}) add_pointer(holder, DEQUE, at + offset, 1, map.start, in_map.extent, key);
        for (Word entry = deque.first.entry; entry <= deque.last.entry; entry += 8) {
            Span buffer = {word_at(entry), word_at(entry) + buffer_size}, used = buffer;
            if (!may_copy(holder, key, buffer.start, buffer_size)) return;
            Word extent = add_extent(buffer, element.align);
            add_pointer(in_map, DEQUE, entry, 1, buffer.start, extent, key);
            if (entry == deque.first.entry) {
                add_pointer(holder, DEQUE, at + 16, 3, buffer.start, extent, key);
                used.start = deque.first.element;
            }
            if (entry == deque.last.entry) {
                add_pointer(holder, DEQUE, at + 48, 3, buffer.start, extent, key);
                used.end = deque.last.element;
            }
            if (element.size && buffer.holds(used.start, used.end - used.start))
                enter(holder, key, used.start, number, (used.end - used.start) / element.size, extent, holder.is_owned);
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
        Word address, map_number;
    };

    // Gives the most derived object around the one that a pointer points to. Its map is 0 if its class is unknown.
    Object complete_object(Word value, Word key, bool is_owned) {
        Object object = {value, graph.keys[key].target};
        if (map_of(object.map_number).vtable_key) {
            object.map_number = is_owned || memory.is_readable(value, 8) ? class_at(value) : 0;
            if (object.map_number) object.address += word_at(word_at(value) - 16);
        }
        if (object.map_number) add_dynamic_type({key, object.map_number, value - object.address, false, is_owned});
        return object;
    }

    void follow_owner(const Visit& holder, Kind kind, Word at, Word key) {
        Word value = word_at(at);
        Object object = complete_object(value, key, holder.is_owned);
        if (!object.map_number) return give_up(holder, key);
        const PointerMap& owned = map_of(object.map_number);
        if (!owned.size) return follow_raw(holder, at, key);
        if (!may_copy(holder, key, object.address, owned.size)) return;
        Word extent = add_extent({object.address, object.address + owned.size}, owned.align);
        add_pointer(holder, kind, at, 1, value, extent, key);
        enter(holder, key, object.address, object.map_number, 1, extent, holder.is_owned);
    }

    // The counter's class often says that there is just one object, which saves asking the allocator.
    void follow_shared(const Visit& holder, Word at, Word counter, Word flags, Word key) {
        static std::unordered_map<Word, Word> answers, numbers;
        if (!counter || (!holder.is_owned && !memory.is_readable(counter, COUNTER_SIZE + 8)))
            return follow_raw(holder, at, key);
        bool has_expired = *(const int*)(counter + 8) == 0;
        if (!follows_raw && flags & IS_WEAK) return give_up(holder, key);
        if (has_expired) return;
        Word answer = ask_by_vtable(counter, ask.class_counted_by, answers);
        bool may_be_an_array = answer > 0 && flags & TO_A_NUMBER && follows_raw;
        auto add_owner = [&](Word object, const Owned& owned) {
            if (flags & IS_WEAK) return;
            owned_kinds.insert(owned);
            if (graph.keys[key].interest & DISPOSES) graph.owners.push_back({at, counter, object, owned});
        };
        if (Word number = flags & TO_A_NUMBER ? ask_by_vtable(counter, ask.numbers_counted_by, numbers) : 0) {
            add_owner(word_at(at), {key, graph.keys[key].target, 0, number, false});
        } else if (answer) {
            const PointerMap& counted = map_of(std::abs(answer));
            Word start = answer < 0 ? (counter + COUNTER_SIZE + counted.align - 1) & -counted.align
                                    : word_at(counter + COUNTER_SIZE);
            Object object = complete_object(word_at(at), key, holder.is_owned);
            const PointerMap& whole = map_of(object.map_number);
            bool is_the_counted = object.address == start && whole.size == counted.size;
            bool has_it_as_a_base = whole.vtable_key && counted.vtable_key && start == word_at(at);
            if (is_the_counted || has_it_as_a_base)
                add_owner(start, {key, object.map_number, start - object.address, std::abs(answer), answer > 0});
            if (is_the_counted && !may_be_an_array) return follow_owner(holder, SHARED, at, key);
        }
        // A pickle would lose the counter of any other.
        follows_raw ? follow_raw(holder, at, key) : give_up(holder, key);
    }

    void follow_counter(const Visit& holder, Word at, Word key) {
        Word counter = word_at(at);
        if (!follows_raw) return add_patch(holder, COUNTER, at, holder.extent, 0);
        if (!may_copy(holder, key, counter, COUNTER_SIZE)) return;
        Word extent = add_extent({counter, counter + COUNTER_SIZE}, 8);
        add_pointer(holder, COUNTER, at, 1, counter, extent, key);
        add_patch(holder, COUNTER, counter, extent, 0);
    }

    // Gives the root, allocation or variable around an address. With `needs_a_name`, static storage counts only where a
    // variable is known.
    Bounds bounds_of(Word value, Word target, bool needs_a_name) {
        for (const Root& root : roots) {
            Span span = {root.address, root.address + root.size};
            if (root.is_whole && span.holds(value)) return {span, value - (value == span.end), false};
        }
        Bounds bounds = {memory.allocation_around(value), value, false};
        // An allocation may be one of the kernel's variables, which its end then belongs to.
        if (bounds.span && value > bounds.span.start) --bounds.anchor;
        if (bounds.span || memory.is_in_main_heap(value) ||
            (!memory.is_readable(value - 1, 1) && !memory.is_readable(value, 1)))
            return bounds;
        auto [entry, is_new] = static_bounds.try_emplace({value, target, needs_a_name}, bounds);
        if (is_new) ask.variable_around(value, target, needs_a_name, &entry->second);
        if (!entry->second.span && !needs_a_name) entry->second.span = memory.constants_around(value);
        return entry->second;
    }

    void follow_raw(const Visit& holder, Word at, Word key) {
        Word value = word_at(at), number = graph.keys[key].target;
        if (follows_raw && is_on_device(ask, value)) return;
        Visit borrower = holder;
        borrower.is_owned = false;
        // An object of a derived class is no element of an array of the base, so its own bounds are enough.
        if (follows_raw && map_of(number).vtable_key && memory.is_readable(value, 8)) {
            Word actual = class_at(value);
            if (actual && map_of(actual).size && map_of(actual).vtable_key != map_of(number).vtable_key)
                return follow_owner(borrower, RAW, at, key);
        }
        Bounds bounds =
            follows_raw ? bounds_of(value, number, holder.guess >= 0 && map_of(number).field_count) : Bounds();
        const PointerMap& element = map_of(number);
        bool is_read = follows_raw && graph.keys[key].interest & READS;
        bool is_indexed = follows_raw && graph.keys[key].interest & INDEXES;
        Span around = bounds.span, next = is_read ? counted_from_one(key, value, around) : Span();
        if (next) bounds.span = {around ? around.start : value, next.end}, graph.between_allocations.insert(at);
        if (is_indexed) bounds.span = tie_to_siblings(holder, at, key, bounds.span);
        if (!bounds.span) return add_unbounded(holder, RAW, at, key);

        graph.keys[key].findings |= (bounds.is_on_device ? 0 : COPIED) | (bounds.is_ambiguous ? BETWEEN_VARIABLES : 0);
        Word extent = raw_extent(bounds.span, element.size ? element.align : 8);
        add_pointer(holder, RAW, at, 1, bounds.anchor, extent, key);
        if (!element.size) return;
        if (next && is_indexed) guess_array(holder, key, value + element.size, in_use(next), extent);
        if (!around) return;
        // The lowest bits of a misaligned pointer are most likely a tag, and the checked build makes sure of that.
        if (element.field_count && value % element.align) {
            graph.keys[key].findings |= DOUBTFUL;
            value -= value % element.align;
        }
        Span objects = in_use(around);
        if (objects.holds(value, element.size) && is_read) {
            Object object = complete_object(value, key, false);
            borrower.may_be_unset |= is_indexed;
            if (object.map_number && objects.holds(object.address, map_of(object.map_number).size))
                enter(borrower, key, object.address, object.map_number, 1, extent, false);
            else
                give_up(borrower, key, at);
        }
        if (is_indexed) guess_array(holder, key, value, objects, extent);
    }

    // Gives the allocation whose array begins one element or one word after a pointer, as one that counts from 1 does.
    // The pointer may as well be the end of the allocation `around` it, so the two have to become one extent.
    Span counted_from_one(Word key, Word value, Span around) {
        Word size = map_of(graph.keys[key].target).size;
        for (Word step : {size, Word(8)}) {
            if (!step || around.holds(value, step) || !memory.is_readable(value, step)) continue;
            Span next = memory.allocation_around(value + step);
            if (next.start == value + step || (next.start > value && starts_an_array(key, value + step, next)))
                return next;
        }
        return {};
    }

    // An array with a lower bound is often kept as `data - first`, which may point anywhere in another allocation or
    // into free memory. Nothing tells that from an ordinary pointer. So each indexed pointer is tied to the nearby
    // arrays of its type that the same object has: they are copied too, and keep their distances. Unless it starts an
    // allocation, what a `void*` leads to counts too. The links of nodes are not tied, which would chain a whole heap.
    //
    // `span` is the allocation that the pointer is in. If there is none, this gives the bytes that take its place.
    Span tie_to_siblings(const Visit& holder, Word at, Word key, Span span) {
        const PointerMap& object = map_of(holder.map_number);
        Word start = at - (at - holder.address) % object.size, value = word_at(at), target = graph.keys[key].target;
        if (graph.keys[key].interest & MAY_RECUR) return span;
        Span up_to_sibling;
        for (const PointerField& field : Table<PointerField>{object.fields, object.field_count}) {
            bool is_to_elements = field.kind == RAW || field.kind == OWNER || field.kind == SHARED ||
                                  field.kind == VECTOR || field.kind == COUNTED;
            if (!is_to_elements || (field.target != target && (field.target || value == span.start))) continue;
            // What a thread may resize has to stay an allocation of its own.
            Word interest = graph.keys[key_of(field.label ? field.label : holder.label, field.target)].interest;
            if (!span && interest & WRITES) return {};
            Word sibling = word_at(start + field.offset);
            if (span.holds(sibling) || std::abs(sibling - value) > MOST_BIAS) continue;
            Span array = memory.allocation_around(sibling);
            bool is_in_step = !map_of(target).size || (sibling - value) % map_of(target).size == 0;
            if (!array || array.start != sibling || !is_in_step) continue;
            guess_array(holder, key, sibling, in_use(array), raw_extent(array, map_of(target).align));
            graph.ties.push_back({std::min(value, sibling), std::max(value, sibling)});
            if (sibling > value ? memory.is_readable(value, sibling - value) : memory.is_in_main_heap(value))
                up_to_sibling = {value, std::max({value, sibling, up_to_sibling.end})};
        }
        return span ? span : up_to_sibling;
    }

    // Gives the part of an allocation that may hold objects, which leaves out a vector's spare capacity.
    Span in_use(Span allocation) {
        for (Span vector : new_vectors) vector_ends[vector.start] = vector.end;
        new_vectors.clear();
        auto entry = vector_ends.find(allocation.start);
        return entry != vector_ends.end() && allocation.holds(entry->second) ? Span{allocation.start, entry->second}
                                                                             : allocation;
    }

    Word raw_extent(Span span, Word align) {
        auto [entry, is_new] = raw_extents.try_emplace(span.start, 0);
        if (is_new || graph.extents[entry->second].end < span.end) entry->second = add_extent(span, align);
        Extent& extent = graph.extents[entry->second];
        extent.align = std::max(extent.align, align);
        extent.unit = std::max(extent.unit, std::min<Word>(align, 8));
        return entry->second;
    }

    // No type says how many elements a raw pointer has. That the kernel indexes it says that it has more than one.
    void guess_array(const Visit& holder, Word key, Word value, Span span, Word extent) {
        Word number = graph.keys[key].target, size = map_of(number).size;
        if (!map_of(number).field_count) return;
        Word first = span.start + (value - span.start) % size, count = (span.end - first) / size;
        bool may_recur = graph.keys[key].interest & MAY_RECUR;
        if (may_recur && holder.guess < 0 && value > span.start) array_starts.insert({key, value - span.start});
        bool is_weak = may_recur && holder.guess >= 0 && !starts_an_array(key, value, span);
        if (is_weak && visited.contains({first, number, -1, key})) return;
        if (count > 0 && visited.insert({first, number, -1 - is_weak, key}).second)
            guesses.push_back({{first, number, count, extent, graph.keys[key].label, key, key, false}, is_weak});
    }

    // Says whether an unbounded pointer can go into this extent. A root that is a part of another object says nothing
    // of what lies around it.
    bool can_settle(const Pointer& pointer, Word extent) {
        const FieldKey& key = graph.keys[pointer.key];
        Span span = {graph.extents[extent].start, graph.extents[extent].end};
        if (pointer.kind != RAW || !(key.interest & READS)) return span.holds(pointer.anchor);
        bool is_a_part = follows_raw && extent < roots.count && !roots.rows[extent].is_whole;
        return !is_a_part && (pointer.anchor == span.end || span.holds(pointer.anchor, map_of(key.target).size));
    }

    // Points each unbounded pointer into an extent that has its address, or else gives up on it.
    void settle_unbounded() {
        if (unbounded.empty()) return;
        // Each entry has the start of an extent, and of those up to it the one that ends last.
        std::vector<std::pair<Word, Word>> by_start;
        for (const Extent& extent : graph.extents) by_start.emplace_back(extent.start, by_start.size());
        std::sort(by_start.begin(), by_start.end());
        for (size_t i = 1; i < by_start.size(); ++i)
            if (graph.extents[by_start[i - 1].second].end > graph.extents[by_start[i].second].end)
                by_start[i].second = by_start[i - 1].second;
        for (auto [pointer, may_be_unset] : unbounded) {
            auto after = std::partition_point(by_start.begin(), by_start.end(),
                                              [&](auto entry) { return entry.first <= pointer.anchor; });
            if (after != by_start.begin() && can_settle(pointer, after[-1].second)) {
                pointer.extent = after[-1].second;
                graph.pointers.push_back(pointer);
                graph.extents[pointer.holder].is_linked = true;
                graph.keys[pointer.key].findings |= COPIED;
            } else if (pointer.kind == RAW && !(follows_raw && is_on_device(ask, pointer.anchor - 1))) {
                give_up({.guess = pointer.guess, .may_be_unset = may_be_unset}, pointer.key, pointer.at);
            }
        }
    }

    void find_incoming_pointers() {
        std::set<IncomingPointer> incoming;
        for (Word number = 0; number < roots.count; ++number) {
            const Root& root = roots.rows[number];
            Span span = {root.address, root.address + root.size};
            for (const Pointer& pointer : graph.pointers) {
                const Extent& reach = graph.extents[pointer.extent];
                if (reach.start >= span.end || reach.end <= span.start) continue;
                Word value = word_at(pointer.at);
                Word size = pointer.kind == RAW && !root.is_whole ? map_of(graph.keys[pointer.key].target).size : 0;
                bool is_own = span.holds(pointer.at, 8) && span.holds(value, size) && pointer.guess < 0;
                for (Word i = 0; i < (is_own ? pointer.count : 1); ++i)
                    incoming.insert({number, is_own ? pointer.at + 8 * i - span.start : -1, pointer.key});
            }
        }
        graph.incoming_pointers.assign(incoming.begin(), incoming.end());
    }
};
}  // namespace

Graph walk(const Questions& questions, Table<Root> roots, bool follow_raw) {
    return Walk(questions, follow_raw).from(roots);
}
