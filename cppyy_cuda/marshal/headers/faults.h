// Reads memory that another thread may unmap at any time, as it may its own allocations among which the walk searches.
//
// A system call for each read would be safe too, and too slow for a heap with a million chunks.
#pragma once
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

// Handles SIGSEGV while it lives. There is one at a time, as its users hold the GIL and run no Python.
class FaultGuard {
  public:
    FaultGuard() {
        struct sigaction own = {};
        own.sa_handler = handle;
        own.sa_flags = SA_NODEFER | SA_ONSTACK;
        owner = pthread_self();
        sigaction(SIGSEGV, &own, &earlier);
    }
    FaultGuard(const FaultGuard&) = delete;
    ~FaultGuard() { sigaction(SIGSEGV, &earlier, nullptr); }

    // Gives what `read` does, or false if it faults. No destructor runs then.
    template <class Read> [[gnu::noinline]] bool attempt(Read read) const {
        if (sigsetjmp(resumption, 0)) return is_reading = false;
        is_reading = true;
        asm volatile("" ::: "memory");
        bool result = read();
        asm volatile("" : "+r"(result) : : "memory");
        is_reading = false;
        return result;
    }

  private:
    static inline struct sigaction earlier;
    static inline sigjmp_buf resumption;
    static inline pthread_t owner;
    static inline volatile bool is_reading = false;

    // Any other fault happens again on return, and then goes to the program's own handler.
    static void handle(int) {
        if (is_reading && pthread_equal(pthread_self(), owner)) siglongjmp(resumption, 1);
        sigaction(SIGSEGV, &earlier, nullptr);
    }
};
