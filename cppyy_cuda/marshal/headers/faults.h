// Reads memory that another thread may unmap at any time, as it may its own allocations among which the walk searches.
//
// A system call for each read would be safe too, and too slow for a heap with a million chunks.
#pragma once
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include <initializer_list>

// Handles SIGSEGV and SIGBUS while it lives. There is one at a time, as its users hold the GIL and run no Python.
class FaultGuard {
  public:
    FaultGuard() {
        struct sigaction own = {};
        own.sa_sigaction = handle;
        own.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
        owner = pthread_self();
        for (int signal : {SIGSEGV, SIGBUS}) sigaction(signal, &own, &earlier[signal]);
    }
    FaultGuard(const FaultGuard&) = delete;
    ~FaultGuard() {
        for (int signal : {SIGSEGV, SIGBUS}) sigaction(signal, &earlier[signal], nullptr);
    }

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
    static inline struct sigaction earlier[NSIG];
    static inline sigjmp_buf resumption;
    static inline pthread_t owner;
    static inline volatile bool is_reading = false;

    // Any other fault goes to the program's own handler, which may recover from it, as a JVM's does. With none, it
    // happens again on return, and ends the process.
    static void handle(int signal, siginfo_t* cause, void* context) {
        if (is_reading && pthread_equal(pthread_self(), owner)) siglongjmp(resumption, 1);
        const struct sigaction& next = earlier[signal];
        if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN)
            sigaction(signal, &next, nullptr);
        else if (next.sa_flags & SA_SIGINFO)
            next.sa_sigaction(signal, cause, context);
        else
            next.sa_handler(signal);
    }
};
