// `va_list` and its macros, as the host has them.
//
// NVRTC's own `va_list` is a pointer, so a helper that is given one advances a copy. The host's is an array of one
// struct, which is passed by address. This one has the host's name and size too, so symbols and layouts agree.
//
// NVRTC lays out a class among variable arguments otherwise than its `va_arg` reads it. So such an argument is passed as
// two words, `BY_ADDRESS` and the address of a copy: see rewrite/workarounds/variadic_arguments.py.
#pragma once

struct __va_list_tag {
    va_list next;
    long unused[2];
};

namespace cppyy_cuda {
enum : unsigned long { BY_ADDRESS = 0xc0a1e5ceb1a55e5 };

constexpr bool is_wide_integer(const volatile void*) { return false; }
constexpr bool is_wide_integer(const volatile __int128*) { return true; }
constexpr bool is_wide_integer(const volatile unsigned __int128*) { return true; }

// Two files of C may give one tag to different types, so what is made of their types is each file's own.
namespace {
template <class T> struct Copy {
    T value;
    constexpr const void* address() const { return __builtin_addressof(value); }
};
template <class T> constexpr Copy<T> copied(T value) {
    static_assert(__is_trivially_copyable(T), "only a trivially copyable class can be passed through `...`");
    return {value};
}

// The optimiser may repeat a `va_arg` at each use of its value, and so read later arguments. This gives it only one use.
template <class T> T next_scalar(__va_list_tag* list) {
    volatile T value = va_arg(list->next, T);
    return value;
}

template <class T> T next_argument(__va_list_tag* list, const char* file, int line) {
    if constexpr (__is_class(T) || __is_union(T) || is_wide_integer(static_cast<T*>(nullptr))) {
        if (next_scalar<unsigned long>(list) != BY_ADDRESS)
            fail("va_arg reads a struct that was not passed as one, or was passed from a template or through a pointer "
                 "to a function of C++", file, line);
        return *next_scalar<T*>(list);
    } else {
        return next_scalar<T>(list);
    }
}
}  // namespace

inline void copy_arguments(__va_list_tag* to, __va_list_tag* from) { va_copy(to->next, from->next); }
}  // namespace cppyy_cuda

typedef __va_list_tag cppyy_cuda_va_list[1];
#undef va_start
#undef va_arg
#undef va_end
#undef va_copy
#define va_list cppyy_cuda_va_list
#ifdef CPPYY_CUDA_OUTLINE
#define va_start(list, last) ((void)(list))
#else
#define va_start(list, last) __cu_va_start(&(list)->next, last)
#endif
#define va_arg(list, ...) cppyy_cuda::next_argument<__VA_ARGS__>(list, __FILE__, __LINE__)
#define va_end(list) ((void)(list))
#define va_copy cppyy_cuda::copy_arguments
#define __builtin_va_list va_list
#define __builtin_va_arg va_arg
#define __builtin_va_end va_end
#define __builtin_va_copy va_copy
#define __builtin_va_start va_start
