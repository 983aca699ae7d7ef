// Turns a call's arguments into a key: words that are equal only for calls that one prepared call serves.
#pragma once

#include "python_api.h"

// Calls beyond these limits are bound in Python.
#define MAX_ARGUMENTS 288
#define MAX_KEY_WORDS 1024

// A call's positional arguments and then the values of its keywords, as borrowed references.
typedef struct {
    int count;
    PyObject *values[MAX_ARGUMENTS];
} Arguments;

// The length and the stride of each axis of each of a call's arrays, in order.
typedef struct {
    int count;
    int64_t values[MAX_KEY_WORDS];
} Measures;

typedef struct {
    int count;
    uint64_t hash;
    PyObject *keep_alive;  // NULL, or a list that gets each object whose address goes into the key
    Measures *measures;    // NULL, or where lengths and strides go in place of the key
    uint64_t words[MAX_KEY_WORDS];
} Key;

// These return false, with no exception set, for a call that has no key.

// Starts a key with the keywords' names, the type of each number, and the type, shape and strides of each array.
// Strings go in by value, tuples and lists item by item, and any other object by its identity.
// With `measures`, it is the key of the call's families, which leaves out shapes and strides.
bool key_of_call(Key *key, Arguments *arguments, PyObject *args, PyObject *kwargs, PyObject *keep_alive,
                 Measures *measures);

// Adds the bits of the numbers and arrays in some values. Each item of `watched` is the index of an argument, or an
// array of the kernel's own.
bool key_add_watched(Key *key, const Arguments *arguments, PyObject *watched);
