"""Each thread allocates from blocks of its own, which go back to the context's pool unless a pointer was published."""

import cppyy
import numba
import numpy as np
import pytest
from cuda.bindings import driver
from support import DEBUG, cpp, cuda, program_of, recording_programs

import cppyy_cuda
from cppyy_cuda import settings
from cppyy_cuda.launch import context, heap
from cppyy_cuda.ptx import cubin

pytestmark = pytest.mark.gpu

# Every form of allocation, in an order and of sizes that the seed picks. Each object is filled, and checked when it goes.
CHURN = """
#include <malloc.h>
struct alignas(128) Wide { unsigned char bytes[128]; };
long churn(unsigned long seed, int steps, int most_bits) {
    struct { unsigned char* at; size_t size; int is_wide; } held[6] = {};
    long faults = 0;
    unsigned char mark = seed * 7 + 1;
    for (int step = 0; step < steps; ++step) {
        seed = seed * 6364136223846793005ul + 1442695040888963407ul;
        auto& one = held[(seed >> 33) % 6];
        size_t size = 1 + (seed >> 12) % (2ul << (seed >> 56) % most_bits), alignment = 16, kept = 0;
        int form = (seed >> 44) % 7;
        for (size_t i = 0; i < one.size; i += 1 + (one.size - i) / 8) faults += one.at[i] != mark;
        if (one.is_wide) delete (Wide*)one.at;
        else if (form == 0) kept = size < one.size ? 0 : one.size;
        else free(one.at);
        if (form == 0) one.at = (unsigned char*)realloc(one.is_wide ? nullptr : one.at, size);
        else if (form == 1) faults += (one.at = (unsigned char*)calloc(size, 1))[size - 1];
        else if (form == 2) one.at = (unsigned char*)aligned_alloc(alignment = 64, size);
        else if (form == 3) faults += posix_memalign((void**)&one.at, alignment = 128 << step % 6, size);
        else if (form == 4) one.at = (unsigned char*)memalign(alignment = 32, size);
        else if (form == 5) one.at = (new Wide)->bytes, size = alignment = sizeof(Wide);
        else one.at = (unsigned char*)malloc(size);
        for (size_t i = 0; i < kept; i += 1 + (kept - i) / 8) faults += one.at[i] != mark;
        faults += size_t(one.at) % alignment, one.size = size, one.is_wide = form == 5;
        for (size_t i = 0; i < size; i += 1 + (size - i) / 8) one.at[i] = mark;
    }
    return faults;  // What is still held is never freed.
}"""

LISTS = """
struct Node { Node* next; long value; };
long make(long n, long padding) {
    std::vector<std::vector<long>> scratch(3, std::vector<long>(40, n));
    Node* head = nullptr;
    for (long i = 1; i <= n; ++i) head = new (malloc(sizeof(Node) + padding)) Node{head, i + scratch[i % 3][i] - n};
    return long(head);
}
void append(long list, long value) { Node* at = (Node*)list; while (at->next) at = at->next; at->next = new Node{nullptr, value}; }
long consume(long list) {
    long sum = 0;
    for (Node *at = (Node*)list, *next; at; at = next) sum += at->value, next = at->next, free(at);
    return sum;
}"""


def in_use():
    cuda.synchronize()
    return heap.of(context.current()).pool.bytes_in_use()


@pytest.fixture(autouse=True)
def small_heap(monkeypatch):
    monkeypatch.setattr(settings, "current", settings.current)
    cppyy_cuda.configure(heap=16 << 20)


def test_every_form_of_allocation_on_two_streams_and_in_a_graph():
    ns = cpp(CHURN)

    @cuda.jit
    def kernel(faults, steps):
        i = cuda.grid(1)
        faults[i] += 1000 + ns.churn(i, steps, 16 if i % 16 == 0 else 11)

    streams, results = [cuda.stream(), cuda.stream()], [cuda.to_device(np.zeros(256, np.int64)) for _ in range(2)]
    for stream, faults in zip(streams, results, strict=True):
        kernel[4, 64, stream](faults, 60)
    assert in_use() == 0
    handle = driver.CUstream(int(streams[0].handle))
    driver.cuStreamBeginCapture(handle, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
    kernel[4, 64, streams[0]](results[0], 10)
    graph = driver.cuGraphInstantiate(driver.cuStreamEndCapture(handle)[1], 0)[1]
    driver.cuGraphLaunch(graph, handle)
    cppyy_cuda.configure(heap=8 << 20)  # The graph follows to the new pool, and the old one is freed.
    kernel[4, 64, streams[1]](results[1], 10)
    driver.cuGraphLaunch(graph, handle)
    assert in_use() == 0
    assert [set(faults.copy_to_host()) for faults in results] == [{3000}, {2000}]


def test_published_memory_lasts_until_another_kernel_frees_it():
    ns = cpp(LISTS)

    @cuda.jit
    def make(lists):
        i = cuda.grid(1)
        lists[i] = ns.make(1 + i % 9, 5000 * (i % 4 == 0))

    @cuda.jit
    def append(lists):
        ns.append(lists[cuda.grid(1)], 100)

    @cuda.jit
    def consume(lists):
        lists[cuda.grid(1)] = ns.consume(lists[cuda.grid(1)])

    first, second = np.zeros(128, np.int64), np.zeros(128, np.int64)
    make[2, 64](first)
    append[2, 64](first)
    old = heap.of(context.current()).pool
    make[2, 64](second)
    cppyy_cuda.configure(heap=4 << 20)
    consume[2, 64](second)
    consume[2, 64](first)
    lengths = 1 + np.arange(128) % 9
    assert list(second) == list(first - 100) == list(lengths * (lengths + 1) // 2)
    assert old.bytes_in_use() == 0


def test_a_pointer_is_published_in_whatever_form_it_is_stored():
    ns = cpp("""
        void publish(unsigned char* to, int form, long value) {
            unsigned long word = (unsigned long)new long(value);
            if (form == 0) for (int i = 0; i < 8; ++i) ((volatile unsigned char*)to)[i] = word >> 8 * i;
            if (form == 1) ((volatile unsigned*)to)[0] = word, ((volatile unsigned*)to)[1] = word >> 32;
            if (form == 2) *(volatile unsigned long*)to = word | 0xabcdul << 48;
            if (form == 3) *(volatile unsigned long*)to = word ^ 0x555555555555;
            if (form == 4) __atomic_exchange_n((unsigned long*)to, word, __ATOMIC_RELAXED);
            if (form == 5) memcpy((double*)to, &word, 8);
        }
        long take(unsigned char* from, int form) {
            unsigned long word = *(unsigned long*)from;
            long* at = (long*)(form == 2 ? word << 16 >> 16 : form == 3 ? word ^ 0x555555555555 : word), value = *at;
            return delete at, value;
        }""")

    @cuda.jit
    def kernel(words, out, is_taking):
        i = cuda.grid(1)
        if is_taking:
            out[i] = ns.take(words[i], i % 6)
        else:
            ns.publish(words[i], i % 6, out[i])

    words, out = np.zeros((2, 6, 8), np.uint8), np.arange(12).reshape(2, 6)
    for is_taking in (False, True):
        for launch in range(2):
            kernel[1, 6](words[launch], out[launch], is_taking)
        assert in_use() == (0 if is_taking else 12 * 512)
    assert list(out.flat) == list(range(12))


def test_objects_with_virtual_functions_that_stay_in_their_thread_need_no_write_barrier():
    ns = cpp("""
        struct Link { Link* next = nullptr; const char* name = "link"; virtual ~Link() { delete next; } virtual int size() { return 1; } };
        struct Long : Link { int size() override { return 2; } };
        int chain(int n) {
            Link first;
            for (int i = 0; i < n; ++i) { Link* last = &first; while (last->next) last = last->next; last->next = i % 2 ? new Link : new Long; }
            int sum = 0;
            for (Link* at = &first; at; at = at->next) sum += at->size() + at->name[n % 4];
            return sum;
        }""")

    expected = 5 * ord("l") + 7

    def body(out, n):
        if ns.chain(n) == expected:
            out[0] = 1

    with recording_programs() as programs:
        cuda.jit(body)[1, 1](out := np.zeros(1), np.int32(4))
    assert out[0] == 1 and programs[-1].uses_heap and not programs[-1].effects.publishing.stores


@pytest.mark.parametrize("define", [cppyy.cppdef, cppyy_cuda.cudadef])
@pytest.mark.parametrize("variable", ["Cell* root", "long root", "long root = 1"])
def test_a_store_into_memory_that_an_earlier_kernel_left_in_a_variable_publishes(define, variable):
    name = f"left_{define.__name__}_{len(variable)}"
    define(f"""namespace {name} {{
        struct Cell {{ Cell* next; long value; }};
        __device__ {variable};
        __device__ void start() {{ root = (decltype(root))new Cell{{nullptr, 1}}; }}
        __device__ __attribute__((noinline)) void link(Cell* cell) {{ cell->next = new Cell{{nullptr, 2}}; }}
        __device__ void extend() {{ link(threadIdx.x ? new Cell : (Cell*)root); }}
        __device__ long end() {{ Cell* cell = (Cell*)root; long value = cell->next->value; delete cell->next; delete cell; return value; }}
    }}""")
    ns, out = getattr(cppyy.gbl, name), np.zeros(1)

    @cuda.jit
    def end(out):
        out[0] = ns.end()

    cuda.jit(lambda: ns.start())[1, 1]()
    cuda.jit(lambda: ns.extend())[1, 2]()
    assert in_use() == 2 * 512
    end[1, 1](out)
    assert out[0] == 2 and in_use() == 0


def test_memory_that_a_block_shares_outlives_its_thread():
    ns = cpp(LISTS)

    @cuda.jit
    def kernel(out):
        lists, i = cuda.shared.array(32, np.int64), cuda.threadIdx.x
        lists[i] = ns.make(3, 0)
        cuda.syncthreads()
        ns.append(lists[(i + 1) % 32], i)
        cuda.syncthreads()
        if i == 0:
            for k in range(32):
                out[cuda.blockIdx.x] += ns.consume(ns.make(30, 0)) * 0 + ns.consume(lists[k])

    kernel[3, 32](out := np.zeros(3))
    assert list(out) == [32 * 6 + sum(range(32))] * 3 and in_use() == 0


@pytest.mark.parametrize("options", [{}, DEBUG])
def test_a_stop_gives_the_memory_back_and_running_out_names_the_setting(options):
    ns = cpp("""
        long fussy(long size, int fault) {
            std::vector<std::vector<long>> rows(2, std::vector<long>(300, size));
            auto* last = (volatile char*)malloc(size);
            last[size - 1] = 1;
            if (fault == 1) throw std::domain_error("fussy");
            if (fault == 2) free((void*)last), free((void*)last);
            return rows[1][size % 300] + rows[0].size();
        }""")

    @cuda.jit(**options)
    def kernel(out, size, fault):
        out[cuda.grid(1)] = 1
        out[cuda.grid(1)] = ns.fussy(size, fault)

    out = np.zeros(32, np.int64)
    for size, fault, message in [(9, 1, "fussy"), (9, 2, "freed twice"), (1 << 40, 0, "heap="), (-1, 0, "heap=")]:
        with pytest.raises(RuntimeError, match=message):
            kernel[1, 32](out, size, fault)
        assert in_use() == 0
    with pytest.raises(RuntimeError, match="heap="):
        kernel[1, 1](out, 20 << 20, 0)
    cppyy_cuda.configure(heap=21 << 20)
    kernel[1, 1](out, 20 << 20, 0)
    assert out[0] == (20 << 20) + 300 and in_use() == 0


ARRAYS = """
struct Plain { long value = 5; };
struct Counted { long* ended = nullptr; ~Counted() { ++*ended; } };
struct alignas(64) Aligned { long value = 6; };
struct InArena {
    long value = 7;
    static void* operator new[](size_t size) noexcept { return size > 32 ? nullptr : new long[5]{1} + 1; }
};
struct Sized { long value = 8; static void operator delete[](void* start, size_t) { ::operator delete[](start); } };

void arrays(double* out, long n) {
    long* before = new long[2]{3, 4};
    Plain* plain = new Plain[n];
    out[0] = before[1], out[1] = plain[n - 1].value;
    long ended = 0;
    Counted* counted = new Counted[n];
    for (long i = 0; i < n; ++i) counted[i].ended = &ended;
    delete[] counted;
    delete[] new Counted[n / 9];
    out[2] = ended;
    Aligned* aligned = new Aligned[n];
    out[3] = size_t(aligned) % 64 + aligned[n - 1].value;
    InArena* own = new InArena[n];
    out[4] = ((long*)own)[-1], out[5] = own[n - 1].value;
    Sized* sized = new Sized[n];
    out[6] = sized[n - 1].value;
    delete[] sized;
}"""


@pytest.mark.parametrize("options", [{}, DEBUG])
def test_a_new_array_of_a_class_writes_only_its_own_memory(device, options):
    ns = cpp(ARRAYS)

    def kernel(out, n):
        ns.arrays(out, n)

    device.gives(kernel, [4, 5, 2, 6, 1, 7, 8], 2, **options)
    for n, cause in (1 << 61, "bad_array_new_length"), (5, "gave null"):
        with pytest.raises(RuntimeError, match=cause):
            device.run(kernel, 7, n, **options)


def test_a_new_array_in_cuda_code_writes_only_its_own_memory(device):
    cppyy_cuda.cudadef("""
        struct HeapElement { long value = 5; };
        __device__ long heap_neighbour(long n) {
            volatile long* before = new long[2]{3, 4};
            volatile HeapElement* elements = new HeapElement[n];
            return 10 * before[1] + elements[n - 1].value;
        }""")

    def body(out, n):
        out[0] = cppyy.gbl.heap_neighbour(n)

    device.gives(body, [45], 2)


def test_a_kernel_that_allocates_runs_in_the_largest_blocks():
    ns = cpp("""
        long misplaced(long size) {
            void *a = malloc(size), *b = realloc(malloc(1), size), *c = aligned_alloc(64, size);
            long offsets = long(a) % 16 + long(b) % 16 + long(c) % 64;
            return free(a), free(b), free(c), offsets;
        }""")

    def body(out):
        out[cuda.grid(1)] = ns.misplaced(cuda.grid(1) + 1)

    linked = cppyy_cuda.compile(cuda.jit(body), (numba.int64[::1],), cc=(9, 0))
    assert cubin.resources(linked.cubin).registers <= 64
    cuda.jit(body)[1, 1024](out := np.ones(1024, np.int64))
    assert not out.any()


def test_only_a_kernel_that_allocates_has_a_heap():
    ns = cpp("double twice(double x) { return 2 * x; }")

    def body(out):
        out[0] = ns.twice(out[0])

    program = program_of(body)
    assert not program.uses_heap and not program.is_edited and not program.has_duties
    for wrong, error in [(-1, ValueError), (1 << 60, ValueError), (1e9, TypeError)]:
        with pytest.raises(error, match="heap must be"):
            cppyy_cuda.configure(heap=wrong)
