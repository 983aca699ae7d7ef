// The type Launch: a launch plan, bound to loaded code. It allocates the results and runs the dispatches.
#pragma once

#include "python_api.h"

#include "dispatch.h"

// A call with more buffers than this keeps their addresses on the heap.
#define BUFFERS_ON_STACK 64

// The bytes that the code may touch for one array.
typedef struct {
    Py_ssize_t before;  // how many of them lie before the first element, where strides are negative
    Py_ssize_t length;
} Span;

typedef struct {
    PyArray_Descr *dtype;
    int ndim;
    const npy_intp *shape, *strides;  // of a new array; they point into the launch's sizes
    int buffer;                       // its index among the call's buffers, or -1 if the code does not write it
} Result;

typedef struct {
    int result_buffer, input;
} Overwrite;

// The call's buffers are the inputs, then the results that are written, then scratch.
typedef struct {
    PyObject_HEAD
    PyObject *arguments;  // of the constructor, which keep the libraries and the dtypes alive
    int64_t *sizes;       // all that depends on lengths, in the order that _native.pyi gives
    Py_ssize_t size_count;
    int input_count, array_buffer_count, buffer_count, result_count, overwrite_count, dispatch_count;
    Span *spans;  // for each buffer
    Result *results;
    Overwrite *overwrites;  // where a result may be written exactly over an input
    Dispatch *dispatches;
    size_t scratch_bytes;  // all scratch buffers, and then the workgroups' local memory
    bool releases_gil;
} Launch;

extern PyType_Spec launch_spec;
extern PyTypeObject *launch_type;

// A new Launch like `model`, with other sizes. Raises ValueError if one is out of range.
PyObject *launch_resized(const Launch *model, const int64_t *sizes);

// Gives the address of the first element of each input.
typedef void (*FindInputs)(void *context, char **addresses);

// `out` is NULL, an array, or a tuple with an array or None for each result. Inputs and `out` must be laid out as the
// plan says, and `overlap_of_out` is how they lie to each other. Returns the results, or None, with nothing written,
// if that is unknown and only Python can tell.
PyObject *launch_run(const Launch *self, FindInputs find_inputs, void *context, PyObject *out, Overlap overlap_of_out,
                     bool as_tuple);

// The method `run`.
PyObject *launch_run_method(PyObject *self, PyObject *args);
