// Builds a Launch from Python's description, and checks that description. launch.c runs it.
#include "launch.h"

#include "library.h"
#include "memory.h"
#include "thread_pool.h"

// A shorter call keeps the GIL: another thread that took it could keep it for milliseconds.
#define RELEASE_GIL_NANOSECONDS 2000

PyTypeObject *launch_type;

static bool read_integers(PyObject *tuple, npy_intp *into) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
        if (!PARSE_ITEM(tuple, i, "n", &into[i])) return false;
    return true;
}

static bool read_spans(Launch *self, PyObject *spans) {
    for (int i = 0; i < self->buffer_count; i++) {
        Span *span = &self->spans[i];
        if (!PARSE_ITEM(spans, i, "(nn)", &span->before, &span->length)) return false;
        if (!require(0 <= span->before && span->before <= span->length, "a buffer's span is invalid")) return false;
        if (i < self->array_buffer_count) continue;
        size_t padded = ((size_t)span->length + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        if (!require(padded <= (size_t)PY_SSIZE_T_MAX - self->scratch_bytes, "the scratch is too large")) return false;
        self->scratch_bytes += padded;
    }
    return true;
}

static bool read_results(Launch *self, PyObject *results) {
    self->array_buffer_count = self->input_count;
    for (int i = 0; i < self->result_count; i++) {
        Result *result = &self->results[i];
        PyObject *shape, *strides;
        if (!PARSE_ITEM(results, i, "(O!O!O!i)", &PyArrayDescr_Type, &result->dtype, &PyTuple_Type, &shape,
                        &PyTuple_Type, &strides, &result->buffer))
            return false;
        result->ndim = (int)PyTuple_Size(shape);
        if (!require(PyTuple_Size(strides) == result->ndim, "a result needs a stride for each axis")) return false;
        if (!(result->shape = new_items(2 * result->ndim, sizeof(npy_intp)))) return false;
        result->strides = result->shape + result->ndim;
        if (!read_integers(shape, result->shape) || !read_integers(strides, result->strides)) return false;
        self->array_buffer_count += result->buffer != -1;
    }
    bool valid = 0 <= self->input_count && self->array_buffer_count <= self->buffer_count;
    for (int i = 0; i < self->result_count; i++) {
        int buffer = self->results[i].buffer;
        valid &= buffer == -1 || (self->input_count <= buffer && buffer < self->array_buffer_count);
        for (int j = 0; j < i; j++) valid &= buffer == -1 || buffer != self->results[j].buffer;
    }
    return require(valid, "each written result needs a buffer of its own, after those of the inputs");
}

static bool read_overwrites(Launch *self, PyObject *overwrites) {
    for (int i = 0; i < self->overwrite_count; i++)
        if (!PARSE_ITEM(overwrites, i, "(ii)", &self->overwrites[i].result_buffer, &self->overwrites[i].input))
            return false;
    return true;
}

static bool read_dispatch(const Launch *self, PyObject *description, Dispatch *dispatch) {
    PyObject *library, *bindings, *constants;
    const char *name;
    long long workgroups, nanoseconds;
    if (!PyArg_Parse(description, "(O!sO!O!LiL)", library_type, &library, &name, &PyTuple_Type, &bindings,
                     &PyTuple_Type, &constants, &workgroups, &dispatch->threads, &nanoseconds))
        return false;
    Py_ssize_t binding_count = PyTuple_Size(bindings), constant_count = PyTuple_Size(constants);
    if (!require(binding_count <= IREE_MAX_BINDINGS, "a dispatch has too many bindings") ||
        !require(0 < constant_count && constant_count <= IREE_MAX_CONSTANTS, "a dispatch takes 1 to 64 constants") ||
        !require(0 <= workgroups && workgroups <= UINT32_MAX, "a dispatch's grid is out of range") ||
        !require(0 < dispatch->threads && dispatch->threads <= MAX_THREADS, "a dispatch takes 1 to 64 threads"))
        return false;
    dispatch->binding_count = (int)binding_count;
    dispatch->constant_count = (int)constant_count;
    dispatch->workgroups = (uint32_t)workgroups;
    dispatch->nanoseconds = Py_MAX(0, Py_MIN(nanoseconds, INT32_MAX));
    for (int i = 0; i < dispatch->constant_count; i++)
        if (!PARSE_ITEM(constants, i, "I", &dispatch->constants[i])) return false;
    for (int i = 0; i < dispatch->binding_count; i++) {
        int buffer;
        if (!PARSE_ITEM(bindings, i, "i", &buffer)) return false;
        if (!require(0 <= buffer && buffer < self->buffer_count, "a binding names no buffer")) return false;
        dispatch->bindings[i] = (uint16_t)buffer;
        dispatch->binding_lengths[i] = (size_t)self->spans[buffer].length;
    }
    return library_bind(library, name, dispatch);
}

static bool read_dispatches(Launch *self, PyObject *dispatches) {
    size_t local_memory_bytes = 0;
    int64_t nanoseconds = 0;
    for (int i = 0; i < self->dispatch_count; i++) {
        Dispatch *dispatch = &self->dispatches[i];
        if (!read_dispatch(self, PyTuple_GetItem(dispatches, i), dispatch)) return false;
        local_memory_bytes = Py_MAX(local_memory_bytes, (size_t)dispatch->threads * dispatch->local_memory_bytes);
        nanoseconds += dispatch->nanoseconds;
    }
    self->scratch_bytes += local_memory_bytes;
    self->releases_gil = nanoseconds >= RELEASE_GIL_NANOSECONDS;
    return true;
}

static bool read_plan(Launch *self, PyObject *args) {
    PyObject *spans, *results, *overwrites, *dispatches;
    if (!PyArg_ParseTuple(args, "iO!O!O!O!", &self->input_count, &PyTuple_Type, &spans, &PyTuple_Type, &results,
                          &PyTuple_Type, &overwrites, &PyTuple_Type, &dispatches))
        return false;
    if (!require(PyTuple_Size(spans) <= UINT16_MAX, "a call has too many buffers")) return false;
    self->arguments = Py_NewRef(args);
    self->buffer_count = (int)PyTuple_Size(spans);
    self->result_count = (int)PyTuple_Size(results);
    self->overwrite_count = (int)PyTuple_Size(overwrites);
    self->dispatch_count = (int)PyTuple_Size(dispatches);
    return require(self->result_count > 0, "a call needs a result") &&
           (self->spans = new_items(self->buffer_count, sizeof(Span))) &&
           (self->results = new_items(self->result_count, sizeof(Result))) &&
           (self->overwrites = new_items(self->overwrite_count, sizeof(Overwrite))) &&
           (self->dispatches = new_items(self->dispatch_count, sizeof(Dispatch))) &&
           read_results(self, results) && read_spans(self, spans) && read_overwrites(self, overwrites) &&
           read_dispatches(self, dispatches);
}

static PyObject *launch_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !read_plan((Launch *)self, args)) Py_CLEAR(self);
    return self;
}

static void launch_dealloc(PyObject *object) {
    Launch *self = (Launch *)object;
    for (int i = 0; self->results && i < self->result_count; i++) PyMem_Free(self->results[i].shape);
    PyMem_Free(self->spans);
    PyMem_Free(self->results);
    PyMem_Free(self->overwrites);
    PyMem_Free(self->dispatches);
    Py_XDECREF(self->arguments);
    free_instance(object);
}

static PyMethodDef methods[] = {{"run", launch_run_method, METH_VARARGS, NULL}, {0}};
static PyType_Slot slots[] = {{Py_tp_new, launch_new}, {Py_tp_dealloc, launch_dealloc}, {Py_tp_methods, methods}, {0}};
PyType_Spec launch_spec = {"eltc.runtime.launcher._native.Launch", sizeof(Launch), 0, Py_TPFLAGS_DEFAULT, slots};
