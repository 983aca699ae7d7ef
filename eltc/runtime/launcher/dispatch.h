// Runs compiled functions over their grids of workgroups. It needs no GIL.
#pragma once

#include <stdbool.h>

#include "launch_abi.h"

typedef struct {
    IreeFunction function;
    uint32_t workgroups;
    int threads;
    int64_t nanoseconds;  // an estimate for one thread
    int size_count, binding_count;
    size_t stack_bytes;
    uint32_t local_memory_bytes;  // for each thread
    const int64_t *sizes;
    uint16_t bindings[IREE_MAX_BINDINGS];  // indexes into the call's buffers
    size_t binding_lengths[IREE_MAX_BINDINGS];
} Dispatch;

// What one call gives to its dispatches.
typedef struct {
    char *const *buffers;
    char *local_memory;  // enough for every thread of any one dispatch
    uint32_t flags;
} CallMemory;

// Runs the dispatches in order. Returns NULL, or why it failed.
const char *run_dispatches(const Dispatch *dispatches, int count, const CallMemory *memory);
