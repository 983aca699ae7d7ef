// CPython's stable ABI and NumPy's C API. Every file that uses either includes this first.
#pragma once

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

// Newer headers ignore Py_LIMITED_API in two places, and so would give a build that fails on 3.11:
// - from 3.12, these macros return no reference of their own, since the objects are immortal there;
// - from 3.13, PY_SSIZE_T_CLEAN does nothing. It is not defined here, so a format with "#" fails on 3.11 in any build.
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#undef Py_RETURN_NOTIMPLEMENTED
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL eltc_numpy_api
#ifndef ELTC_DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// The last step of every deallocator: an instance of a heap type owns a reference to its type.
static inline void free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

// Zeroed memory for `count` items, to be freed by PyMem_Free. Returns NULL with MemoryError set.
static inline void *new_items(Py_ssize_t count, size_t item_size) {
    void *items = PyMem_Calloc((size_t)count, item_size);
    return items ? items : PyErr_NoMemory();
}

// Raises ValueError unless `holds`. Python builds all that the launcher is given, so a failure is a bug in eltc.
static inline bool require(bool holds, const char *message) {
    if (!holds) PyErr_SetString(PyExc_ValueError, message);
    return holds;
}

// A copy of `count` items, to be freed by PyMem_Free. Returns NULL with MemoryError set.
static inline void *copy_of_items(const void *items, Py_ssize_t count, size_t item_size) {
    void *copy = PyMem_Malloc((size_t)count * item_size);
    return copy ? memcpy(copy, items, (size_t)count * item_size) : PyErr_NoMemory();
}

// The items of a tuple, to be freed by PyMem_Free. Returns NULL with an exception set.
static inline int64_t *read_integers(PyObject *tuple) {
    int64_t *integers = new_items(PyTuple_Size(tuple), sizeof *integers);
    for (Py_ssize_t i = 0; integers && i < PyTuple_Size(tuple); i++) {
        if ((integers[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i))) != -1 || !PyErr_Occurred()) continue;
        PyMem_Free(integers);
        return NULL;
    }
    return integers;
}

// PyArg_ParseTuple for an item of a tuple, which need not be a tuple itself.
#define PARSE_ITEM(tuple, index, ...) PyArg_Parse(PyTuple_GetItem(tuple, index), __VA_ARGS__)
