// What cppyy's pythonizations do with containers, decided by the members that a class has.
namespace cppyy_cuda_helpers_containers {
using cppyy_cuda::can;
using cppyy_cuda::If;
using cppyy_cuda::is_same;
using cppyy_cuda::value_of;

template <class T> struct Only {
    template <class U, class = If<is_same<T, U>>> operator U() const;
};
template <class R, class Index> using Item = decltype(value_of<R&>()[Only<Index>()]);
template <class R> using Key = typename R::key_type;
// No negative index can mean anything else to such a class.
template <class R, class = decltype(value_of<R&>().size()), class = Item<R, unsigned long>,
          class = If<!can<Item, R, long> && !can<Item, R, int> && !can<Key, R>>>
void counts_from_zero(R&);

// A loop over a class with no begin() goes by index.
template <class R> struct IndexCursor {
    R* whole;
    long index;
    bool next() { return ++index < long(whole->size()); }
    decltype(auto) item() const { return (*whole)[index]; }
};
template <class R, class = decltype(long(value_of<R&>().size())), class = decltype(value_of<R&>()[0l])>
IndexCursor<R> cursor(R& r) { return {&r, -1}; }

template <class Cursor> Cursor& advanced(Cursor& cursor) {
    if (!cursor.next()) cppyy_cuda::fail("the iterator has no next item, or the container is empty", __FILE__, __LINE__);
    return cursor;
}

template <class R> R& with_length(R& r, long count) {
    auto cursor = cppyy_cuda::cursor(r);
    long seen = 0;
    while (seen <= count && cursor.next()) ++seen;
    if (seen != count) cppyy_cuda::fail("the container has not as many items as there are names to unpack it into", __FILE__, __LINE__);
    return r;
}
template <class R> auto nth(R& r, long index, long count) -> decltype(*cppyy_cuda::begin(r)) {
    auto at = cppyy_cuda::begin(index ? r : cppyy_cuda_helpers_containers::with_length(r, count));
    while (index--) ++at;
    return *at;
}
}  // namespace cppyy_cuda_helpers_containers
