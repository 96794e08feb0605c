// A Numba array with any strides, for templates, mdspans and vectors.
namespace cppyy_cuda_helpers_arrays {
using cppyy_cuda::can;
using cppyy_cuda::fail;
using cppyy_cuda::If;
using cppyy_cuda::is_same;
using cppyy_cuda::value_of;

template <class Array> struct Iterator {
    using iterator_category = typename Array::iterator_category;
    using value_type = typename Array::value_type;
    using difference_type = long;
    using pointer = typename Array::element_type*;
    using reference = typename Array::element_type&;
    Array array;
    long index;

    reference operator*() const { return array.flat(index); }
    pointer operator->() const { return &**this; }
    reference operator[](long n) const { return array.flat(index + n); }
    Iterator& operator+=(long n) { return index += n, *this; }
    Iterator& operator-=(long n) { return *this += -n; }
    Iterator& operator++() { return *this += 1; }
    Iterator& operator--() { return *this -= 1; }
    Iterator operator++(int) { return {array, index++}; }
    Iterator operator--(int) { return {array, index--}; }
    Iterator operator+(long n) const { return {array, index + n}; }
    Iterator operator-(long n) const { return {array, index - n}; }
    friend Iterator operator+(long n, const Iterator& at) { return at + n; }
    long operator-(const Iterator& other) const { return index - other.index; }
    bool operator==(const Iterator& other) const { return index == other.index; }
    bool operator!=(const Iterator& other) const { return index != other.index; }
    bool operator<(const Iterator& other) const { return index < other.index; }
    bool operator>(const Iterator& other) const { return index > other.index; }
    bool operator<=(const Iterator& other) const { return index <= other.index; }
    bool operator>=(const Iterator& other) const { return index >= other.index; }
};

// It has no data(), as code that asks for that takes the elements to be adjacent.
template <class T, int Rank, class Category> struct View {
    using element_type = T;
    using value_type = cppyy_cuda::Decayed<T>;
    using size_type = unsigned long;
    using index_type = long;
    using difference_type = long;
    using reference = T&;
    using const_reference = const T&;
    using iterator_category = Category;
    using iterator = Iterator<View>;
    using const_iterator = iterator;
    T* first;
    long lengths[Rank], steps[Rank];  // The steps are in bytes.

    static constexpr int rank() { return Rank; }
    long extent(int axis) const { return lengths[axis]; }
    long stride(int axis) const {
        if (steps[axis] % long(sizeof(T))) fail("an array's stride is not a whole number of elements", __FILE__, __LINE__);
        return steps[axis] / long(sizeof(T));
    }
    size_type size() const {
        long count = 1;
        for (int axis = 0; axis < Rank; ++axis) count *= lengths[axis];
        return count;
    }
    bool empty() const { return size() == 0; }

    template <class... Index, class = If<sizeof...(Index) == Rank>> T& operator()(Index... index) const {
        long offset = 0;
        int axis = 0;
        ((offset += long(index) * steps[axis++]), ...);
        return at_offset(offset);
    }
    decltype(auto) operator[](long index) const {
        if constexpr (Rank == 1) return at_offset(index * steps[0]);
        else {
            View<T, Rank - 1, Category> row = {&at_offset(index * steps[0]), {}, {}};
            for (int axis = 1; axis < Rank; ++axis) row.lengths[axis - 1] = lengths[axis], row.steps[axis - 1] = steps[axis];
            return View<T, Rank - 1, Category>(row);
        }
    }
    T& flat(long index) const {
        long offset = 0;
        for (int axis = Rank - 1; axis > 0; index /= lengths[axis--]) offset += index % lengths[axis] * steps[axis];
        return at_offset(offset + index * steps[0]);
    }
    T& front() const { return *first; }
    T& back() const { return flat(size() - 1); }
    iterator begin() const { return {*this, 0}; }
    iterator end() const { return {*this, long(size())}; }

  private:
    T& at_offset(long bytes) const { return *(T*)((char*)first + bytes); }
};

// A template may take its view as `V&`.
template <class V> V& named(V&& view) { return view; }

template <class Extents, int Rank, class... Done> constexpr Extents extents_of(const long* lengths, Done... done) {
    if constexpr (sizeof...(Done) == Rank) return Extents(done...);
    else return extents_of<Extents, Rank>(lengths + 1, done..., typename Extents::index_type(*lengths));
}
// Says whether a layout with no strides of its own has those of a contiguous array in this order.
template <class Mapping, int Rank> constexpr bool has_order(char order) {
    using Extents = typename Mapping::extents_type;
    long lengths[Rank] = {}, stride = 1;
    for (int axis = 0; axis < Rank; ++axis) lengths[axis] = Extents::static_extent(axis) == ~0ul ? 2 : Extents::static_extent(axis);
    Mapping mapping(extents_of<Extents, Rank>(lengths));
    for (int i = 0; i < Rank; ++i) {
        int axis = order == 'C' ? Rank - 1 - i : i;
        if (long(mapping.stride(axis)) != stride) return false;
        stride *= lengths[axis];
    }
    return order != 'A';
}
template <class Mapping> using Strides = decltype(value_of<Mapping&>().strides());
template <class Mapping> using FromExtents = decltype(Mapping{value_of<typename Mapping::extents_type&>()});
template <class Mapping> constexpr bool is_strided = can<Strides, Mapping> && !can<FromExtents, Mapping>;
template <class Mapping, int Rank> constexpr bool takes_order(char order) {
    if constexpr (is_strided<Mapping>) return true;
    else return has_order<Mapping, Rank>(order);
}

template <class To> using IfFractional = If<To(0.5) != To(0) && !is_same<To, bool>>;
template <class From, class To> using Widened = decltype(To{value_of<From&>()});
template <class From, class To> constexpr bool holds() {
    if constexpr (__is_class(From) || __is_class(To)) return is_same<From, To>;
    else return is_same<From, To> || can<IfFractional, To> || can<Widened, From, To>;
}
template <class Vector> using Growing = decltype(void(value_of<Vector&>().reserve(1)), void(value_of<Vector&>().emplace_back()));
template <class Vector, class T, int Rank> constexpr bool takes_items() {
    if constexpr (Rank == 0) return holds<T, Vector>();
    else if constexpr (can<Growing, Vector>) return takes_items<typename Vector::value_type, T, Rank - 1>();
    else return false;
}
template <class Vector, class Array> Vector copied(const Array& array) {
    Vector copy;
    copy.reserve(array.extent(0));
    for (long i = 0; i < array.extent(0); ++i)
        if constexpr (Array::rank() == 1) copy.push_back(typename Vector::value_type(array[i]));
        else copy.push_back(copied<typename Vector::value_type>(array[i]));
    return copy;
}

// This converts to an mdspan whose layout fits the array's order, and to a vector.
template <class T, int Rank, char Order> struct Convertible {
    View<T, Rank, void> view;

    template <class Vector, class = If<takes_items<Vector, cppyy_cuda::Decayed<T>, Rank>()>> operator Vector() const { return copied<Vector>(view); }

    template <class Span, class Mapping = typename Span::mapping_type,
              class = If<cppyy_cuda::fits<T, typename Span::element_type> && Span::rank() == Rank>,
              class = If<takes_order<Mapping, Rank>(Order)>>
    operator Span() const {
        using Extents = typename Span::extents_type;
        for (int axis = 0; axis < Rank; ++axis) {
            if (Extents::static_extent(axis) != ~0ul && long(Extents::static_extent(axis)) != view.extent(axis))
                fail("an array's shape is not the mdspan's", __FILE__, __LINE__);
            cppyy_cuda::fitting<typename Extents::index_type>(view.extent(axis));
        }
        Extents extents = extents_of<Extents, Rank>(view.lengths);
        if constexpr (is_strided<Mapping>) {
            Strides<Mapping> strides = {};
            for (int axis = 0; axis < Rank; ++axis) {
                if (view.steps[axis] < 0) fail("an mdspan cannot have an array's negative stride", __FILE__, __LINE__);
                strides[axis] = cppyy_cuda::fitting<typename Extents::index_type>(view.stride(axis));
            }
            return Span(view.first, Mapping(extents, strides));
        } else return Span(view.first, Mapping(extents));
    }
};

template <class C> C* aligned(void* first) {
    if ((unsigned long)first % alignof(C)) fail("an array is not aligned for the class that it is passed as", __FILE__, __LINE__);
    return (C*)first;
}
template <class C> C* rows(void* first, long length, long wanted) {
    if (length != wanted) fail("an array's rows are not as long as the class that they are passed as", __FILE__, __LINE__);
    return aligned<C>(first);
}
}  // namespace cppyy_cuda_helpers_arrays
