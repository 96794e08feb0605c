// Placeholders for an argument whose class is not yet known. The warning about `called_with` tells which class a parameter wants.
#pragma clang diagnostic push
#pragma clang diagnostic warning "-Wdeprecated-declarations"
namespace cppyy_cuda_helpers_asking {
using cppyy_cuda::If;

template <class Asker, unsigned long Size> struct AnyClass {
    template <class C> using IfItFits = If<__is_class(C) && (Size == 0 || sizeof(C) == Size)>;
    template <class C, class = IfItFits<C>> operator C*() const { return cppyy_cuda::called_with<Asker, cppyy_cuda::Decayed<C>>(), nullptr; }
    template <class Span, class C = typename Span::element_type, auto = Span::extent, class = IfItFits<C>> operator Span() const {
        cppyy_cuda::called_with<Asker, cppyy_cuda::Decayed<C>>();
        return *(Span*)this;
    }
};
template <class Asker, unsigned long Size> struct AnyObject {
    template <class C, class = If<__is_class(C) && sizeof(C) == Size>> operator C&() const {
        cppyy_cuda::called_with<Asker, cppyy_cuda::Decayed<C>>();
        return *(C*)this;
    }
};
template <class T> struct Only {
    template <class U, class = If<cppyy_cuda::is_same<T, U>>> operator U() const;
};
}  // namespace cppyy_cuda_helpers_asking
#pragma clang diagnostic pop
