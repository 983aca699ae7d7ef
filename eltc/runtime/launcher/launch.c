#include "launch.h"

#include <stdalign.h>

#include "memory.h"

#define SCRATCH_ON_STACK 1024

static bool may_overwrite(const Launch *self, int result_buffer, int input) {
    for (const Overwrite *o = self->overwrites; o < self->overwrites + self->overwrite_count; o++)
        if (o->result_buffer == result_buffer && o->input == input) return true;
    return false;
}

static Overlap find_overlap(const Launch *self, char *const *buffers) {
    Overlap found = OVERLAP_NONE;
    for (int written = self->input_count; written < self->array_buffer_count; written++) {
        for (int other = 0; other < written; other++) {
            Overlap own = overlap_of(buffers[written], self->spans[written].length, buffers[other], self->spans[other].length);
            if (own == OVERLAP_NONE) continue;
            if (own != OVERLAP_EXACT || !may_overwrite(self, written, other)) return OVERLAP_UNKNOWN;
            found = OVERLAP_EXACT;
        }
    }
    return found;
}

// A new reference to the array that takes result `index`: the caller's, or a new one.
static PyObject *place_result(const Launch *self, int index, PyObject *out, char **buffers) {
    const Result *result = &self->results[index];
    PyObject *array = !out ? Py_None : PyTuple_CheckExact(out) ? PyTuple_GetItem(out, index) : out;
    if (!array || !require(array == Py_None || PyArray_Check(array), "out must hold arrays")) return NULL;
    array = array == Py_None ? new_result(result->dtype, result->ndim, result->shape, result->strides) : Py_NewRef(array);
    if (array && result->buffer != -1)
        buffers[result->buffer] = PyArray_BYTES((PyArrayObject *)array) - self->spans[result->buffer].before;
    return array;
}

static PyObject *place_results(const Launch *self, PyObject *out, bool as_tuple, char **buffers) {
    if (!as_tuple) return place_result(self, 0, out, buffers);
    PyObject *results = PyTuple_New(self->result_count);
    for (int i = 0; results && i < self->result_count; i++) {
        PyObject *array = place_result(self, i, out, buffers);
        if (!array || PyTuple_SetItem(results, i, array) < 0) Py_CLEAR(results);
    }
    return results;
}

static bool execute(const Launch *self, char **buffers, uint32_t flags) {
    alignas(ALIGNMENT) char small_scratch[SCRATCH_ON_STACK];
    char *large_scratch = NULL;
    if (self->scratch_bytes > sizeof small_scratch && !(large_scratch = allocate_block(self->scratch_bytes))) {
        PyErr_NoMemory();
        return false;
    }
    char *next = large_scratch ? large_scratch : small_scratch;
    for (int i = self->array_buffer_count; i < self->buffer_count; i++) {
        buffers[i] = next;
        next += (self->spans[i].length + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    }
    PyThreadState *released = self->releases_gil ? PyEval_SaveThread() : NULL;
    const char *problem = run_dispatches(self->dispatches, self->dispatch_count, &(CallMemory){buffers, next, flags});
    if (released) PyEval_RestoreThread(released);
    release_block(large_scratch);
    if (problem) PyErr_SetString(PyExc_RuntimeError, problem);
    return !problem;
}

PyObject *launch_run(const Launch *self, FindInputs find_inputs, void *context, PyObject *out, Overlap overlap_of_out,
                     bool as_tuple) {
    char *few[BUFFERS_ON_STACK];
    char **buffers = self->buffer_count <= BUFFERS_ON_STACK ? few : new_items(self->buffer_count, sizeof *buffers);
    if (!buffers) return NULL;
    find_inputs(context, buffers);
    for (int i = 0; i < self->input_count; i++) buffers[i] -= self->spans[i].before;
    PyObject *results = place_results(self, out, as_tuple, buffers);
    if (results && overlap_of_out == OVERLAP_UNKNOWN) overlap_of_out = find_overlap(self, buffers);
    if (results && overlap_of_out == OVERLAP_UNKNOWN) {
        Py_DECREF(results);
        results = Py_NewRef(Py_None);
    } else if (results && !execute(self, buffers, overlap_of_out == OVERLAP_EXACT ? FLAG_OVERWRITES_INPUT : 0)) {
        Py_CLEAR(results);
    }
    if (buffers != few) PyMem_Free(buffers);
    return results;
}

static void find_in_tuple(void *arrays, char **addresses) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(arrays); i++)
        addresses[i] = PyArray_BYTES((PyArrayObject *)PyTuple_GetItem(arrays, i));
}

PyObject *launch_run_method(PyObject *object, PyObject *args) {
    const Launch *self = (Launch *)object;
    PyObject *inputs, *outs;
    int overwrites;
    if (!PyArg_ParseTuple(args, "O!O!p", &PyTuple_Type, &inputs, &PyTuple_Type, &outs, &overwrites)) return NULL;
    bool valid = PyTuple_Size(inputs) == self->input_count;
    for (int i = 0; valid && i < self->input_count; i++) valid = PyArray_Check(PyTuple_GetItem(inputs, i));
    if (!require(valid, "a launch needs an array for each of its inputs")) return NULL;
    Overlap overlap = overwrites ? OVERLAP_EXACT : OVERLAP_NONE;
    return launch_run(self, find_in_tuple, inputs, PyTuple_Size(outs) ? outs : NULL, overlap, true);
}
