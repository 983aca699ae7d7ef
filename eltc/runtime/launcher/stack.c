#include "stack.h"

#include <signal.h>
#include <stdint.h>

// Twice what a kernel needs if all its ops, 20,000 at most, are alive at once, each as 128 lanes of 8 bytes.
// It is address space only: a page takes memory when it is first used.
#define DEEP_STACK_BYTES ((size_t)40 << 20)

bool start_deep_thread(pthread_t *thread, void *(*function)(void *), void *argument) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) return false;
    sigset_t blocked, callers;
    sigfillset(&blocked);
    // A fault must still reach its handler, such as Python's faulthandler.
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGFPE);
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    bool started = pthread_attr_setstacksize(&attributes, DEEP_STACK_BYTES) == 0 &&
                   pthread_create(thread, &attributes, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

// The lowest address of this thread's stack, or 1 if the system does not say.
static uintptr_t find_stack_limit(void) {
    pthread_attr_t attributes;
    void *lowest = NULL;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 1;
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
    return lowest ? (uintptr_t)lowest : 1;
}

bool call_with_stack(size_t bytes, void *(*function)(void *), void *argument) {
    static _Thread_local uintptr_t limit;
    if (!limit) limit = find_stack_limit();
    if ((uintptr_t)__builtin_frame_address(0) - limit >= bytes) {
        function(argument);
        return true;
    }
    pthread_t thread;
    return start_deep_thread(&thread, function, argument) && pthread_join(thread, NULL) == 0;
}
