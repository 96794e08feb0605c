// Global memory: a table of allocations, in which every access is looked up.
//
// A device address is not mapped in this process, so the host cannot read through one, and a kernel cannot read through
// a host address. Addresses are never used twice and allocations lie apart, so a dangling pointer or a small overrun
// hits nothing. New memory holds POISON.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "faults.h"

constexpr unsigned char POISON = 0xCD;
constexpr Word POISON_WORD = Word(0x0101010101010101) * POISON;

// The generic address space. Linux maps nothing at these addresses.
constexpr Word GLOBAL_START = 0x2000'0000'0000, LOCAL_WINDOW = 0x3000'0000'0000, SHARED_WINDOW = 0x3001'0000'0000;
constexpr Word CODE_START = 0x3002'0000'0000, WINDOW_SIZE = 1 << 24;

constexpr Word rounded_up(Word value, Word unit) { return (value + unit - 1) / unit * unit; }

struct Allocation {
    enum Kind {
        DEVICE,      // This comes from cuMemAlloc.
        VARIABLE,    // This is a variable of a module.
        HEAP,        // This comes from a kernel's malloc, and the driver's calls do not know it.
        MANAGED,     // This and the next two have the same address on the host and on the device.
        PINNED,      // This comes from cuMemHostAlloc.
        REGISTERED,  // This is the caller's own memory.
    };
    Kind kind;
    Word start, size;
    char* bytes;

    bool holds(Word address, Word count) const { return address - start < size && count <= size - (address - start); }
    char* at(Word address) const { return bytes + (address - start); }
};

class Memory {
public:
    static constexpr Word CAPACITY = Word(4) << 30;

    Word used(Allocation::Kind kind) const { return used_[kind]; }

    Allocation& allocate(Allocation::Kind kind, Word size, Word alignment = 256) {
        char* bytes = poisoned(size);
        if (kind >= Allocation::MANAGED) return add({kind, Word(bytes), size, bytes});
        Word start = rounded_up(next_, alignment);
        next_ = start + size + GAP;
        return add({kind, start, size, bytes});
    }

    Allocation& add(const Allocation& allocation) {
        used_[allocation.kind] += allocation.size;
        return table_[allocation.start] = allocation;
    }

    void release(Allocation& allocation) {
        if (allocation.kind != Allocation::REGISTERED)
            allocation.size < LARGE ? free(allocation.bytes) : void(munmap(allocation.bytes, allocation.size));
        used_[allocation.kind] -= allocation.size;
        std::replace(std::begin(recent_), std::end(recent_), &allocation, static_cast<Allocation*>(nullptr));
        table_.erase(allocation.start);
    }

    void release_all_but_variables() {
        for (auto entry = table_.begin(); entry != table_.end();)
            if (Allocation& allocation = entry++->second; allocation.kind != Allocation::VARIABLE) release(allocation);
    }

    // Gives the allocation that holds all of these bytes, or null.
    Allocation* find(Word address, Word count = 1) {
        Allocation*& recent = recent_[(address >> 10) % std::size(recent_)];
        if (recent && recent->holds(address, count)) return recent;
        Allocation* below = at_or_below(address);
        return below && below->holds(address, count) ? recent = below : nullptr;
    }

    // Says where an address that `find` has rejected lies.
    std::string describe(Word address) {
        Allocation* below = at_or_below(address);
        if (!below || address - below->start >= below->size + GAP / 2) return "which is not device memory";
        return "at offset " + std::to_string(address - below->start) + " of an allocation of " +
               std::to_string(below->size) + " bytes";
    }

private:
    static constexpr Word GAP = 4096, LARGE = 4 << 20;
    std::map<Word, Allocation> table_;
    Allocation* recent_[64] = {};
    Word next_ = GLOBAL_START, used_[Allocation::REGISTERED + 1] = {};

    Allocation* at_or_below(Word address) {
        auto above = table_.upper_bound(address);
        return above == table_.begin() ? nullptr : &std::prev(above)->second;
    }

    // Large memory is a row of copy-on-write views of one file of poison, so only what is written costs anything.
    static char* poisoned(Word size) {
        if (size < LARGE) return static_cast<char*>(memset(aligned_alloc(256, rounded_up(size, 256)), POISON, size));
        static const int file = [] {
            int made = memfd_create("poison", MFD_CLOEXEC);
            if (write(made, std::vector<unsigned char>(LARGE, POISON).data(), LARGE) != LARGE) throw OUT_OF_MEMORY;
            return made;
        }();
        char* bytes = static_cast<char*>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        if (bytes == MAP_FAILED) throw OUT_OF_MEMORY;
        for (Word at = 0; at < size; at += LARGE)
            if (mmap(bytes + at, std::min(LARGE, size - at), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) == MAP_FAILED)
                throw OUT_OF_MEMORY;
        return bytes;
    }
};

// It is never destroyed, as Python frees device memory while the process exits.
inline Memory& memory = *new Memory;
