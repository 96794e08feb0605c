from support import run_python


def test_kernels_run_in_the_simulator(tmp_path):
    script = """
        import cppyy_cuda, cppyy, numpy as np
        from numba import cuda
        cppyy.cppdef('''double sum(const double* a, int n) { return std::accumulate(a, a + n, 0.0); }
            void bump(double& x) { x += 0.25; }
            float halve(float x) { return x / 2; }
            struct Counter { int n; int next() { return ++n; } };''')
        gbl = cppyy.gbl
        Counter = cppyy_cuda.dtype(gbl.Counter)

        @cuda.jit
        def kernel(out, rows, sizes, counter, counters):
            i = cuda.grid(1)
            own = cuda.local.array(1, Counter)
            own[0] = gbl.Counter(10)
            counters[i].next()
            out[i] = gbl.sum(rows[i], sizes[i]) + gbl.halve(np.float32(1)) + counter.next() + own[0].next()
            gbl.bump(out[i])

        out, counters, counter = np.zeros(2), np.zeros(2, Counter), gbl.Counter(100)
        kernel[1, 2](out, cuda.to_device(np.ones((2, 3))), np.array([2, 3]), cppyy_cuda.to_device(counter), counters)
        print(out, counters["n"], counter.n)
        """
    assert run_python(script, tmp_path, env={"NUMBA_ENABLE_CUDASIM": "1"}).stdout == "[114.75 115.75] [1 1] 100\n"


def test_bit_fields_and_elements_by_reference_are_as_on_the_device(tmp_path):
    script = """
        import cppyy_cuda, cppyy, numba, numpy as np
        from numba import cuda
        cppyy.cppdef('''namespace n { template <class T> struct Bits { T a : 3, b : 5; bool on : 1; int whole; }; }
            struct Known { unsigned a : 3, b : 5; };
            n::Bits<int> make() { return {-1, 2, true, 9}; }
            void bump(int& n) { ++n; }
            void both(double& a, double& b) { a += 1; b += 1; }
            long same(long n) { return n; }
            template <class T> int width(T) { return sizeof(T); }''')
        gbl = cppyy.gbl

        @cuda.jit(device=True)
        def low(bits):
            return bits.a

        @cuda.jit
        def kernel(out, counts, known):
            bits, own = gbl.make(), cuda.local.array(1, numba.int32)
            bits.b = 7
            known.a = own[0] = 3
            out[0], out[1], out[2], out[3] = bits.a, bits.b, bits.on + bits.whole, low(known) + 10 * known.b
            gbl.bump(counts[0]), gbl.bump(own[0]), gbl.both(out[4], out[4])
            counts[0], counts[1] = counts[1], counts[0]
            cuda.atomic.add(counts, 0, own[0])
            out[5] = gbl.same(counts[counts[1] - 2]) + 100 * gbl.width(counts[0]) + 1000 * gbl.width(out[0])

        kernel[1, 1](out := np.zeros(6), counts := np.array([1, 5], "i4"), gbl.Known())
        print(out.tolist(), counts)
        """
    printed = run_python(script, tmp_path, env={"NUMBA_ENABLE_CUDASIM": "1"}).stdout
    assert printed == "[-1.0, 7.0, 10.0, 3.0, 2.0, 8409.0] [9 2]\n"
