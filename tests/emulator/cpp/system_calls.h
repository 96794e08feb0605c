// The functions that the driver gives to every kernel: vprintf, malloc, free and __assertfail.
#pragma once

#include "thread.h"

using Arguments = std::array<Word, 5>;

inline std::string string_at(Thread& thread, Word address) {
    std::string text;
    while (char c = *thread.access(Space::GENERIC, address++, 1)) text += c;
    return text;
}

// The values lie in a buffer, each aligned to its own size. It gives their number, as CUDA's does.
inline Word device_vprintf(Thread& thread, const Arguments& arguments) {
    std::string format = string_at(thread, arguments[0]);
    Word address = arguments[1], count = 0;
    auto next = [&](Word size) {
        Word value = 0;
        address = rounded_up(address, size) + size, ++count;
        memcpy(&value, thread.access(Space::GENERIC, address - size, size), size);
        return value;
    };
    for (size_t at = 0; at < format.size(); ++at) {
        size_t end = format[at] == '%' ? format.find_first_not_of("-+ #0123456789.*hl", at + 1) : format.npos;
        if (end == format.npos) {
            putchar(format[at]);
            continue;
        }
        std::string form;
        for (char c : format.substr(at, end + 1 - at))
            form += c == '*' ? std::to_string(int(next(4))) : std::string(1, c);
        char letter = format[at = end];
        if (letter == '%') putchar('%');
        else if (strchr("aAeEfFgG", letter)) printf(form.c_str(), std::bit_cast<double>(next(8)));
        else if (strchr("cdiouxXp", letter))
            printf(form.c_str(), next(letter == 'p' || form.find('l') != form.npos ? 8 : 4));
        else if (letter != 's') throw Unsupported{"the format " + form};
        else if (Word text = next(8)) printf(form.c_str(), string_at(thread, text).c_str());
        else printf(form.c_str(), "(null)");
    }
    return count;
}

inline Word device_malloc(Thread& thread, const Arguments& arguments) {
    Word size = std::max<Word>(arguments[0], 1), limit = thread.block->launch->limits.heap;
    if (size > limit || memory.used(Allocation::HEAP) > limit - size) return 0;
    return memory.allocate(Allocation::HEAP, size, 16).start;
}

inline Word device_free(Thread&, const Arguments& arguments) {
    if (!arguments[0]) return 0;
    Allocation* allocation = memory.find(arguments[0]);
    if (!allocation || allocation->kind != Allocation::HEAP || allocation->start != arguments[0])
        throw Fault{ILLEGAL_ADDRESS, "free of " + hexadecimal(arguments[0]) + ", which is no live result of malloc"};
    memory.release(*allocation);
    return 0;
}

inline Word device_assertfail(Thread& thread, const Arguments& arguments) {
    Extent block = thread.block->position, own = position_in(thread.block->launch->block, thread.index);
    fprintf(stderr, "%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n",
            string_at(thread, arguments[1]).c_str(), unsigned(arguments[2]), string_at(thread, arguments[3]).c_str(),
            block[0], block[1], block[2], own[0], own[1], own[2], string_at(thread, arguments[0]).c_str());
    throw Fault{ASSERTION_FAILED, ""};
}

template <Word (*function)(Thread&, const Arguments&)>
void system_call(const Instruction& i, Word* r, Thread& thread) {
    const Call& call = thread.function().calls[i.immediate];
    unsigned char* parameters = &thread.parameters[r[PARAMETERS_BASE] - PARAMETERS_START];
    Arguments arguments{};
    for (size_t index = 0; index < std::min(call.arguments.size(), arguments.size()); ++index)
        memcpy(&arguments[index], parameters + call.arguments[index].offset,
               std::min<Word>(call.arguments[index].size, 8));
    Word result = function(thread, arguments);
    for (const Parameter& place : call.results)
        memcpy(parameters + place.offset, &result, std::min<Word>(place.size, 8));
}

inline Handler system_call_named(Token name) {
    if (name == "vprintf") return system_call<device_vprintf>;
    if (name == "malloc") return system_call<device_malloc>;
    if (name == "free") return system_call<device_free>;
    if (name == "__assertfail") return system_call<device_assertfail>;
    return nullptr;
}
