// The two functions of heap.h that take longest to compile. walker.py builds them with image.cpp, so that its two
// translation units take about equally long.
#include "heap.h"

Span Memory::allocation_around(Word address) {
    // Other allocators replace this too. `malloc` itself may have the address of a stub in the executable.
    const char* name = "malloc_usable_size";
    static const bool is_glibcs = dlsym(RTLD_DEFAULT, name) == dlsym(dlopen("libc.so.6", RTLD_LAZY), name);
    if (!is_glibcs) return {};
    if (main_heap.holds(address)) return in_chain(main_chunks(), address);
    const Mapping* mapping = mapping_at(address - 1);
    if (!mapping || !mapping->is_anonymous || !mapping->is_writable) return {};
    auto& chunks = chunks_of_thread(address & -THREAD_HEAP, mapping->span);
    return chunks.empty() ? mapped_chunk(address, mapping->span) : in_chain(chunks, address);
}

std::vector<Memory::Mapping> Memory::read_mappings() {
    std::vector<Mapping> readable;
    FILE* file = std::fopen("/proc/self/maps", "re");
    char *line = nullptr, rights[5];
    size_t room = 0;
    while (file && getline(&line, &room, file) > 0) {
        Span span;
        int name_at = 0;
        std::sscanf(line, "%lx-%lx %4s %*s %*s %*s %n", &span.start, &span.end, rights, &name_at);
        const char* name = line + name_at;
        // Reading a device's mapping can fault, although it says that it may be read.
        bool is_shared_memory = !std::strncmp(name, "/dev/zero", 9) || !std::strncmp(name, "/dev/shm/", 9);
        bool is_a_device = !std::strncmp(name, "/dev/", 5) && !is_shared_memory;
        if (rights[0] != 'r' || is_a_device || !std::strncmp(name, "[v", 2)) continue;
        bool is_anonymous = !*name || !std::strncmp(name, "[anon", 5);
        Mapping next = {span, is_anonymous, rights[1] == 'w', rights[2] == 'x', !std::strncmp(name, "[heap]", 6)};
        // `madvise` splits an allocation's mapping, and NumPy calls that for each large array.
        Mapping* last = readable.empty() ? nullptr : &readable.back();
        if (last && last->span.end == span.start && last->may_be_allocated() && next.may_be_allocated())
            last->span.end = span.end;
        else
            readable.push_back(next);
    }
    std::free(line);
    if (file) std::fclose(file);
    return readable;
}
