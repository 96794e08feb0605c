// Lays out what a walk found in two segments, copies it, and relocates it. image.py calls these functions, and states
// their contracts. The layout sorts the extents by address, merges those that overlap or touch into blocks, and gives
// each run of tied blocks the next offset in its segment at which they keep their alignment.
#include <numeric>
#include <span>

#include "addresses.h"
#include "thread_plan.h"

namespace {
// Blocks of this size go to the device straight from where they are, so they come last.
constexpr Word LARGE = 1 << 16;

struct Image {
    Graph graph;
    std::vector<Extent> blocks, large_blocks;  // Extents that overlap or touch are one block.
    std::vector<Word> block_of;                // This has the block of each extent.
    std::vector<Word> plan;                    // This is the last that `image_plan` made.
    std::vector<Extent> spared;                // That plan leaves these blocks shared.
    struct Sizes {
        Word linked, small_plain, plain, align;
    } sizes = {0, 0, 0, 8};
};

// Neighbouring blocks that keep their distances. Most runs are one block. The gaps are not copied.
struct Run {
    std::span<Extent> blocks;
    Word align = 1;
    bool is_linked = false;

    Word size() const { return blocks.back().end - blocks.front().start; }
    bool is_large() const { return !is_linked && size() >= LARGE * Word(blocks.size()); }

    void place(Word& end) {
        Word start = blocks.front().start, offset = end + ((start - end) & (align - 1));
        for (Extent& block : blocks) block.shift = offset - start, block.is_linked = is_linked;
        end = (offset + size() + 7) & -8;
    }
};

// Splits blocks, which are in the order of their addresses, wherever no tie reaches from one to the next.
std::vector<Run> runs_of(std::vector<Extent>& blocks, std::vector<Span>& ties) {
    std::ranges::sort(ties, {}, &Span::start);
    std::vector<Run> runs;
    runs.reserve(blocks.size());
    auto tie = ties.begin();
    Word reach = 0;
    for (Extent& block : blocks) {
        if (runs.empty() || block.start > reach) runs.push_back({std::span(&block, 1)});
        Run& run = runs.back();
        run.blocks = {run.blocks.data(), &block + 1};
        run.align = std::max(run.align, block.align);
        run.is_linked |= block.is_linked;
        for (; tie != ties.end() && tie->start <= block.end; ++tie) reach = std::max(reach, tie->end);
    }
    return runs;
}

template <class T>
void show(const std::vector<T>& rows, Table<void>* table) {
    *table = {rows.data(), Word(rows.size() * sizeof(T))};
}

void store(char* segment, Word offset, Word value) { std::memcpy(segment + offset, &value, sizeof value); }
}  // namespace

extern "C" {
Image* image_walk(const Questions* questions, const Root* roots, Word count, Word follow_raw) {
    try {
        return new Image{walk(*questions, {roots, count}, follow_raw)};
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
}

void image_free(Image* image) { delete image; }

// Gives the address and the size in bytes of each table, in the order of `walker.Tables`.
void image_tables(Image* image, Table<void>* tables) {
    const Graph& graph = image->graph;
    show(graph.keys, tables++), show(graph.dynamic_types, tables++), show(graph.callees, tables++);
    show(graph.incoming_pointers, tables++), show(graph.owned, tables++), show(graph.extents, tables++);
    show(graph.pointers, tables++), show(graph.patches, tables++);
    show(image->blocks, tables++), show(image->large_blocks, tables++);
}

const Image::Sizes* image_lay_out(Image* image) {
    auto& extents = image->graph.extents;
    auto& blocks = image->blocks;
    auto& sizes = image->sizes;
    std::vector<std::pair<Word, Word>> by_start;
    by_start.reserve(extents.size());
    blocks.reserve(extents.size());
    for (const Extent& extent : extents) by_start.emplace_back(extent.start, by_start.size());
    std::stable_sort(by_start.begin(), by_start.end());
    auto& block_of = image->block_of;
    block_of.resize(extents.size());
    for (auto [start, number] : by_start) {
        const Extent& extent = extents[number];
        if (blocks.empty() || start > blocks.back().end) blocks.push_back(extent);
        Extent& block = blocks.back();
        block.end = std::max(block.end, extent.end);
        block.align = std::max(block.align, extent.align);
        block.is_linked |= extent.is_linked;
        block.unit = std::max(block.unit, extent.unit);
        block_of[number] = blocks.size() - 1;
        sizes.align = std::max(sizes.align, extent.align);
    }
    std::vector<Run> runs = runs_of(blocks, image->graph.ties);
    for (Run& run : runs)
        if (!run.is_large()) run.place(run.is_linked ? sizes.linked : sizes.small_plain);
    sizes.plain = sizes.small_plain;
    for (Run& run : runs) {
        if (!run.is_large()) continue;
        run.place(sizes.plain);
        image->large_blocks.insert(image->large_blocks.end(), run.blocks.begin(), run.blocks.end());
    }
    for (size_t i = 0; i < extents.size(); ++i) {
        extents[i].shift = blocks[block_of[i]].shift;
        extents[i].is_linked = blocks[block_of[i]].is_linked;
    }
    return &sizes;
}

// Copies the host's bytes into the segments. Of the plain one, only the first `plain_size` bytes are wanted.
void image_gather(const Image* image, char* linked, char* plain, Word plain_size) {
    for (const Extent& block : image->blocks)
        if (block.is_linked || block.end + block.shift <= plain_size)
            std::memcpy((block.is_linked ? linked : plain) + block.start + block.shift, (const void*)block.start,
                        block.end - block.start);
}

// Writes to the host each value that has changed since `linked_before` and `plain_before`: a three-way merge. If the
// host has given one of those another value meanwhile, it writes nothing and gives 0.
Word image_scatter(const Image* image, const char* linked, const char* plain, const char* linked_before,
                   const char* plain_before) {
    for (bool is_a_trial : {true, false}) {
        for (const Extent& block : image->blocks) {
            const char* now = block.is_linked ? linked : plain;
            const char* before = block.is_linked ? linked_before : plain_before;
            for (Word at = block.start, size; at < block.end; at += size) {
                size = std::min(block.end, (at + block.unit) & -block.unit) - at;
                const char *is = now + at + block.shift, *was = before + at + block.shift, *host = (const char*)at;
                if (!std::memcmp(is, was, size)) continue;
                if (!is_a_trial)
                    std::memcpy((void*)at, is, size);
                else if (std::memcmp(host, was, size) && std::memcmp(host, is, size))
                    return 0;
            }
        }
    }
    return 1;
}

void image_find_addresses(const Image* image, const Questions* questions, Place* places, Word count, const char* linked,
                          const char* plain) {
    AddressSearch(*questions, image->graph, linked, plain).mark(places, count);
}

// Gives the spans of memory that only the host can read, in order. The table lasts until the next call.
void host_ranges(const Questions* questions, Table<void>* table) {
    static std::vector<Span> ranges;
    ranges.clear();
    for (Span span : Memory::readable_spans()) {
        if (is_on_device(*questions, span.start) && is_on_device(*questions, span.end - 1)) continue;
        if (!ranges.empty() && ranges.back().end == span.start)
            ranges.back().end = span.end;
        else
            ranges.push_back(span);
    }
    show(ranges, table);
}

// Sets `result` to the address and the size in bytes of a thread's plan, an obstacle, its culprit, and the table of
// spared blocks. Gives 0 if the host runs out of memory.
Word image_plan(Image* image, const PlanRequest* request, const Placement* to, const char* gathered, const char* linked,
                Word* result) {
    try {
        ThreadPlan plan(image->graph, image->blocks, image->block_of, *request, *to, gathered, linked);
        image->plan = std::move(plan.words);
        result[0] = Word(image->plan.data()), result[1] = 8 * image->plan.size();
        result[2] = plan.obstacle, result[3] = plan.culprit;
        image->spared = std::move(plan.spared);
        show(image->spared, (Table<void>*)(result + 4));
        return 1;
    } catch (const std::bad_alloc&) {
        return 0;
    }
}

// Gives each pointer in `linked` its device value, from the host's value in `gathered`. With `undo`, it gets the
// host's.
void image_relocate(const Image* image, const Placement* to, const char* gathered, char* linked, Word undo) {
    const auto& extents = image->graph.extents;
    auto is_wrong = [to](Word guess) { return guess >= 0 && std::ranges::count(to->wrong_guesses, guess); };
    auto put = [&](Word offset, Word value) { store(linked, offset, undo ? word_at(Word(gathered) + offset) : value); };
    for (const Pointer& pointer : image->graph.pointers) {
        if (is_wrong(pointer.guess)) continue;
        const Extent& target = extents[pointer.extent];
        Word shift = target.shift + (target.is_linked ? to->linked_at : to->plain_at);
        auto is_before = [&](const Variable& variable) { return variable.end <= pointer.anchor; };
        auto variable = std::partition_point(to->variables.begin(), to->variables.end(), is_before);
        if (variable != to->variables.end() && variable->start <= pointer.anchor)
            shift = variable->device_address - variable->start;
        Word first = pointer.at + extents[pointer.holder].shift;
        for (Word offset = first; offset < first + 8 * pointer.count; offset += 8)
            put(offset, word_at(Word(gathered) + offset) + shift);
    }
    for (const Patch& patch : image->graph.patches) {
        if (is_wrong(patch.guess)) continue;
        Word offset = patch.at + extents[patch.holder].shift;
        if (patch.kind == VTABLES) {
            for (const VtablePointer& vtable : to->vtables)
                if (vtable.map_number == patch.map_number) put(offset + vtable.offset, vtable.value);
        } else if (patch.kind == FUNCTION) {
            for (const Function& function : to->functions)
                if (function.host_address == word_at(Word(gathered) + offset)) put(offset, function.device_address);
        } else {
            int counts[2];
            std::memcpy(counts, gathered + offset + 8, sizeof counts);
            for (int& count : counts) count |= count ? PINNED_COUNT : 0;
            put(offset + 8, word_at(Word(counts)));
        }
    }
}
}
