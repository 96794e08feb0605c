// Marks a word that becomes a pointer. rewrite/conversion_marks.py puts the calls in, and none changes a value.
//
// The points-to analysis looks for the registers below. Nothing reads them, so the assembler drops them.
#pragma once

namespace cppyy_cuda {
// A word is not sure to be a number if a pointer has gone into it.
template <bool is_sure> __forceinline__ unsigned long marked_word(unsigned long word) {
    if constexpr (is_sure)
        asm("{ .reg .b64 cppyy_cuda_converted; mov.b64 cppyy_cuda_converted, %1; } mov.b64 %0, %1;" : "=l"(word) : "l"(word));
    else
        asm("{ .reg .b64 cppyy_cuda_recast; mov.b64 cppyy_cuda_recast, %1; } mov.b64 %0, %1;" : "=l"(word) : "l"(word));
    return word;
}

// `operand` takes that of a cast to `Target`. In a template, either type may turn out to be no integer or no pointer.
template <class Target, bool is_sure> struct ConversionTo {
    template <class T> static constexpr __forceinline__ T&& operand(T&& value) { return static_cast<T&&>(value); }
};
template <class Pointee, bool is_sure> struct ConversionTo<Pointee*, is_sure> {
    template <class T, class = If<is_object<T>>> static constexpr __forceinline__ T&& operand(T&& object) {
        return static_cast<T&&>(object);
    }
    // A scalar goes by value, as it may be a bit-field.
    template <class T, class = If<!is_object<T>>> static constexpr __forceinline__ T operand(T value) {
        if constexpr (sizeof(T) == 8 && (__is_enum(T) || can<Parity, T>)) return T(marked_word<is_sure>((unsigned long)value));
        return value;
    }
};

// Nothing uses the result, so only `volatile` keeps this mark.
__forceinline__ void mark_word_at(const volatile void* address) {
    unsigned long word;
    memcpy(&word, const_cast<const void*>(address), sizeof word);
    asm volatile("{ .reg .b64 cppyy_cuda_converted; mov.b64 cppyy_cuda_converted, %0; }" : : "l"(word));
}

// Takes a union's pointer, or an integer variable that is accessed as a pointer.
template <class T> constexpr __forceinline__ T& converted_lvalue(T& word) {
    if (!__builtin_is_constant_evaluated()) mark_word_at(&word);
    return word;
}

// Takes the result of a `memcpy` into a pointer.
__forceinline__ void* converted_bytes(void* destination) { return mark_word_at(destination), destination; }

__forceinline__ void mark_no_word() { asm volatile("{ .reg .b64 cppyy_cuda_unmarked; }"); }
template <class T> constexpr bool is_a_pointer = false;
template <class T> constexpr bool is_a_pointer<T*> = true;
template <class T> constexpr bool is_a_pointer<const T> = is_a_pointer<T>;

// Goes before a cast to a dependent type. The mark hinders the optimiser, so a cast to a number has none.
template <class Target> constexpr __forceinline__ void mark_the_code() {
    if constexpr (is_a_pointer<Target>)
        if (!__builtin_is_constant_evaluated()) mark_no_word();
}
}  // namespace cppyy_cuda
