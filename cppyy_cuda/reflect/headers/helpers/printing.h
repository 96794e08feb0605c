// The text that an object's operator<< writes, for `print`.
namespace cppyy_cuda_helpers_printing {
constexpr long ROOM = 256;
struct Written {
    char bytes[ROOM + 4];
    const char* c_str() const { return bytes; }
};

template <class T, class = decltype(cppyy_cuda::value_of<std::ostream&>() << cppyy_cuda::value_of<T&>())>
Written written(T& object) {
    Written text = {};
#ifdef __CUDA_ARCH__
    cppyy_cuda::Paper paper(text.bytes, text.bytes + ROOM + 1);
    paper.stream() << object;
#else
    std::ostringstream stream;
    stream << object;
    stream.str().copy(text.bytes, ROOM + 1);
#endif
    if (text.bytes[ROOM]) text.bytes[ROOM] = text.bytes[ROOM + 1] = text.bytes[ROOM + 2] = '.';
    return text;
}
}  // namespace cppyy_cuda_helpers_printing
