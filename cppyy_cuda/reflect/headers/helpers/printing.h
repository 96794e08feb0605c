// The text that an object's operator<< writes, for `print`.
namespace cppyy_cuda_helpers_printing {
constexpr long ROOM = 1024;
constexpr const char* TOO_LONG = "print takes at most 1,024 bytes of text from one object";
struct Written {
    char bytes[ROOM + 1];
    const char* c_str() const { return bytes; }
};

template <class T, class = decltype(cppyy_cuda::value_of<std::ostream&>() << cppyy_cuda::value_of<T&>())>
Written written(T& object) {
    Written text = {};
#ifdef __CUDA_ARCH__
    cppyy_cuda::Paper paper(text.bytes, text.bytes + ROOM + 1);
    paper.stream() << object;
    if (text.bytes[ROOM]) cppyy_cuda::fail(TOO_LONG, __FILE__, __LINE__);
#else
    std::ostringstream stream;
    stream << object;
    stream.str().copy(text.bytes, ROOM + 1);
    if (text.bytes[ROOM]) throw std::length_error(TOO_LONG);
#endif
    return text;
}
}  // namespace cppyy_cuda_helpers_printing
