// Shares a range of independent items between the calling thread and the process's worker threads. It needs no GIL.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_THREADS 64

typedef struct {
    // Runs the items from `first` up to `end`. `thread` is below `threads`, and is 0 for the caller.
    void (*run)(void *context, uint32_t first, uint32_t end, int thread);
    void *context;
    uint32_t count;
    int threads;          // the most that may take part
    int64_t nanoseconds;  // an estimate for all items on one thread
} Job;

// Returns when all items have run. The caller runs them alone if another call has the workers, or if they sleep and
// the job is too short to pay for waking them.
void pool_run(const Job *job);

// Call once, before the first job. Returns false if there is no memory.
bool pool_initialize(void);
