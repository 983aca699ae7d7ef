// Runs compiled functions over their grids of workgroups. It needs no GIL.
#pragma once

#include <stdbool.h>

#include "iree_abi.h"

typedef struct {
    IreeFunction function;
    uint32_t workgroups;
    int threads;
    int64_t nanoseconds;  // an estimate for one thread
    int constant_count, binding_count;
    size_t stack_bytes;
    uint32_t local_memory_bytes;             // for each thread
    uint32_t constants[IREE_MAX_CONSTANTS];  // the last stands for the call's flags
    uint16_t bindings[IREE_MAX_BINDINGS];    // indexes into the call's buffers
    size_t binding_lengths[IREE_MAX_BINDINGS];
} Dispatch;

enum { FLAG_OVERWRITES_INPUT = 1, FLAG_DEFAULT_FLOAT_MODE = 2 };

// What one call gives to its dispatches.
typedef struct {
    char *const *buffers;
    char *local_memory;  // enough for every thread of any one dispatch
    uint32_t flags;
} CallMemory;

extern const IreeEnvironment empty_environment;

// Runs the dispatches in order. Returns NULL, or why it failed.
const char *run_dispatches(const Dispatch *dispatches, int count, const CallMemory *memory);
