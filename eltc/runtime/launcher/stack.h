// Stacks for kernels. One that keeps thousands of vectors alive spills them, and needs megabytes.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

// Starts a thread whose stack holds any kernel. It takes no signals, which are for Python's threads.
bool start_deep_thread(pthread_t *thread, void *(*function)(void *), void *argument);

// Calls `function` on this thread if its stack has `bytes` left, and otherwise on one that it starts and waits for.
// Returns false if that thread cannot start.
bool call_with_stack(size_t bytes, void *(*function)(void *), void *argument);
