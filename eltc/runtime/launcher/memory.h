// Memory for results and scratch. It is aligned to a cache line, so that no vector store straddles two. Large blocks
// are recycled, since the first touch of a fresh page costs more than filling it. All of this needs the GIL.
#pragma once

#include "python_api.h"

#define ALIGNMENT 64

// Returns NULL if there is no memory, and sets no exception.
void *allocate_block(size_t bytes);
void release_block(void *block);

// An uninitialized array that owns such a block.
PyObject *new_result(PyArray_Descr *dtype, int ndim, const npy_intp *shape, const npy_intp *strides);

// The module's function `empty`.
PyObject *empty(PyObject *module, PyObject *args);

bool memory_initialize(void);
