// The binary interface of the CPU code that IREE compiles, version 6.
// IREE defines it in runtime/src/iree/hal/local/executable_library.h. Fields that eltc does not use only keep the layout.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define IREE_ABI_VERSION 6
#define IREE_QUERY_SYMBOL "iree_hal_executable_library_query"
#define IREE_MAX_BINDINGS 64
#define IREE_MAX_CONSTANTS 64
#define IREE_LOCAL_MEMORY_PAGE 4096

// What a host offers to the code. eltc's code asks for nothing, so this is all zeros.
typedef struct {
    const void *constants_and_imports[4];
    uint64_t processor_features[8];
} IreeEnvironment;

// What all workgroups of a dispatch share.
typedef struct {
    uint32_t workgroup_size_x, workgroup_size_y;
    uint16_t workgroup_size_z;
    uint16_t constant_count;
    uint32_t workgroup_count_x, workgroup_count_y;
    uint16_t workgroup_count_z;
    uint8_t thread_count;
    uint8_t binding_count;
    const uint32_t *constants;
    void *const *bindings;
    const size_t *binding_lengths;
} IreeDispatch;

typedef struct {
    uint32_t x, y;
    uint16_t z;
    uint16_t unused;
    uint32_t processor;
    void *local_memory;
    uint32_t local_memory_bytes;
} IreeWorkgroup;

// Runs one workgroup, and returns 0 on success.
typedef int (*IreeFunction)(const IreeEnvironment *, const IreeDispatch *, const IreeWorkgroup *);

typedef struct {
    uint64_t flags;
    uint16_t local_memory_pages;
    uint8_t constant_count;
    uint8_t binding_count;
    uint32_t workgroup_size_x, workgroup_size_y;
    uint16_t workgroup_size_z;
    uint16_t parameter_count;
    uint64_t unused[5];
} IreeFunctionAttributes;

// Every version starts with this, so it can be read before the version is known.
typedef struct {
    uint32_t version;
    const char *name;
    uint32_t required_features;
    int32_t sanitizer;
} IreeHeader;

typedef struct {
    const IreeHeader *header;
    struct {
        uint32_t count;
        const char *const *names;
    } imports;
    struct {
        uint32_t count;
        const IreeFunction *functions;
        const IreeFunctionAttributes *attributes;
        const void *parameters_and_occupancy[2];
        const char *const *names;
        const void *debug_information[4];
    } exports;
    uint32_t specialization_constant_count;
} IreeLibrary;

// The function named IREE_QUERY_SYMBOL. Returns NULL if the library needs a later version.
typedef const IreeLibrary *(*IreeQuery)(uint32_t latest_version, const IreeEnvironment *);
