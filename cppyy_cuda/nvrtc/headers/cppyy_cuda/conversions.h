// Marks a word that becomes a pointer. rewrite/conversion_marks.py puts the calls in, and none changes a value.
//
// The points-to analysis looks for the register below. Nothing reads it, so the assembler drops it.
#pragma once

namespace cppyy_cuda {
__forceinline__ unsigned long marked_word(unsigned long word) {
    asm("{ .reg .b64 cppyy_cuda_converted; mov.b64 cppyy_cuda_converted, %1; } mov.b64 %0, %1;" : "=l"(word) : "l"(word));
    return word;
}

// `operand` takes that of a cast to `Target`. In a template, either type may turn out to be no integer or no pointer.
template <class Target> struct ConversionTo {
    template <class T> static constexpr __forceinline__ T&& operand(T&& value) { return static_cast<T&&>(value); }
};
template <class Pointee> struct ConversionTo<Pointee*> {
    template <class T, class = If<is_object<T>>> static constexpr __forceinline__ T&& operand(T&& object) {
        return static_cast<T&&>(object);
    }
    // A scalar goes by value, as it may be a bit-field.
    template <class T, class = If<!is_object<T>>> static constexpr __forceinline__ T operand(T value) {
        if constexpr (sizeof(T) == 8 && (__is_enum(T) || can<Parity, T>)) return T(marked_word((unsigned long)value));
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
}  // namespace cppyy_cuda
