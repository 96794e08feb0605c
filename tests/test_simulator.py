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
