// The check of rewrite/workarounds/dependent_guards.py, which lists the names of the guards in CPPYY_CUDA_GUARDS.
#pragma once

namespace cppyy_cuda {
constexpr bool is_in_a_word(char c) { return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z'); }

// Counts a whole word in a text, whose first character is not searched.
constexpr int count_of(const char* word, const char* text) {
    int count = 0;
    for (int at = 1; text[at]; ++at) {
        int length = 0;
        while (word[length] && word[length] == text[at + length]) ++length;
        count += !word[length] && !is_in_a_word(text[at - 1]) && !is_in_a_word(text[at + length]);
    }
    return count;
}

// Says whether the name of a type, with its template arguments, has this word. A `unique_ptr` with the default deleter
// does not count.
template <class T> constexpr bool cppyy_cuda_is_named(const char* word) {
    bool is_a_pointer = count_of(word, " unique_ptr");
    return count_of(word, __PRETTY_FUNCTION__) > (is_a_pointer ? count_of("default_delete", __PRETTY_FUNCTION__) : 0);
}

// An object that may become a part of `Holder` is no temporary.
template <class T, class Holder> constexpr bool is_a_guard() {
    if constexpr (__is_class(T))
        if constexpr (!__has_trivial_destructor(T)) {
            const char* names[] = {CPPYY_CUDA_GUARDS};
            for (const char* name : names)
                if (cppyy_cuda_is_named<T>(name) && !cppyy_cuda_is_named<Holder>(name)) return true;
        }
    return false;
}

template <class T, class Holder> struct NoGuard {
    static_assert(!is_a_guard<T, Holder>(),
                  "NVRTC would destroy this temporary before the later elements are made: make it a variable");
    static constexpr bool value = true;
};
}  // namespace cppyy_cuda
