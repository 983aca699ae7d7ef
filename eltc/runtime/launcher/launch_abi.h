// How compiled code is called. The launcher includes this file, and each C library embeds it, so it is C99 and C++.
//
// The structs are version 6 of IREE's runtime/src/iree/hal/local/executable_library.h. Fields that eltc does not use
// only keep the layout. The flags, the packing of sizes and the rule for overlaps are eltc's own.
#ifndef ELTC_LAUNCH_ABI_H
#define ELTC_LAUNCH_ABI_H

#include <stddef.h>
#include <stdint.h>

#define IREE_ABI_VERSION 6
#define IREE_QUERY_SYMBOL "iree_hal_executable_library_query"
#define IREE_MAX_BINDINGS 64
#define IREE_MAX_CONSTANTS 64
#define IREE_LOCAL_MEMORY_PAGE 4096

// IREE tells LLVM that all three parameters of a function are aligned so.
#ifdef _MSC_VER
#define IREE_PARAMETER __declspec(align(16))
#else
#define IREE_PARAMETER __attribute__((aligned(16)))
#endif

// What a host offers to the code.
typedef struct IREE_PARAMETER {
    const void *constants_and_imports[4];
    uint64_t processor_features[8];
} IreeEnvironment;

static const IreeEnvironment empty_environment = {{0}, {0}};  // eltc's code asks for nothing

// What all workgroups of a dispatch share.
typedef struct IREE_PARAMETER {
    uint32_t workgroup_size_x, workgroup_size_y;
    uint16_t workgroup_size_z;
    uint16_t constant_count;
    uint32_t workgroup_count_x, workgroup_count_y;
    uint16_t workgroup_count_z;
    uint8_t thread_count;
    uint8_t binding_count;
    const uint32_t *constants;
    const void *const *bindings;
    const size_t *binding_lengths;
} IreeDispatch;

typedef struct IREE_PARAMETER {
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

// A function's constants are its sizes, as two words each with the low one first, and then a word of these flags.
enum { FLAG_OVERWRITES_INPUT = 1, FLAG_DEFAULT_FLOAT_MODE = 2 };

static inline int count_of_constants(int size_count) { return 2 * size_count + 1; }

static inline void pack_constants(uint32_t *constants, const int64_t *sizes, int size_count, uint32_t flags) {
    for (int i = 0; i < size_count; i++) {
        *constants++ = (uint32_t)sizes[i];
        *constants++ = (uint32_t)((uint64_t)sizes[i] >> 32);
    }
    *constants = flags;
}

// Every grid has one dimension.
static inline IreeDispatch dispatch_over(uint32_t workgroups, int threads, const uint32_t *constants, int size_count,
                                         const void *const *bindings, const size_t *lengths, int binding_count) {
    IreeDispatch dispatch = {1, 1, 1, (uint16_t)count_of_constants(size_count), workgroups, 1, 1, (uint8_t)threads,
                             (uint8_t)binding_count, constants, bindings, lengths};
    return dispatch;
}

// How a result lies to another buffer. It may be exactly over an input where the launch descriptor allows that, and
// the call then needs FLAG_OVERWRITES_INPUT. Only the ends are compared, so two columns of one array are unknown.
typedef enum { OVERLAP_NONE, OVERLAP_EXACT, OVERLAP_UNKNOWN } Overlap;

static inline Overlap overlap_of(const void *result, int64_t result_bytes, const void *other, int64_t other_bytes) {
    uintptr_t a = (uintptr_t)result, b = (uintptr_t)other;
    if (!result_bytes || !other_bytes || a + (uintptr_t)result_bytes <= b || b + (uintptr_t)other_bytes <= a)
        return OVERLAP_NONE;
    return a == b ? OVERLAP_EXACT : OVERLAP_UNKNOWN;
}

// The functions in a launch descriptor's formulas. Division rounds down, and gives 0 for a divisor of 0.
static inline int64_t size_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t size_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t size_floordiv(int64_t a, int64_t b) { return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0; }

#endif
