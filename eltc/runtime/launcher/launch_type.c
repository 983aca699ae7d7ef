// Builds a Launch from Python's description, and checks that description. launch.c runs it.
#include "launch.h"

#include "library.h"
#include "memory.h"
#include "thread_pool.h"

// A shorter call keeps the GIL: another thread that took it could keep it for milliseconds.
#define RELEASE_GIL_NANOSECONDS 2000

PyTypeObject *launch_type;

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "a result's shape and strides are read in place");

// Each of the next three takes its sizes from `*next`, and moves that past them.

static bool size_spans(Launch *self, const int64_t **next) {
    for (int i = 0; i < self->buffer_count; i++, *next += 2) {
        Span *span = &self->spans[i];
        *span = (Span){.before = (*next)[0], .length = (*next)[1]};
        if (!require(0 <= span->before && span->before <= span->length, "a buffer's span is invalid")) return false;
        if (i < self->array_buffer_count) continue;
        size_t padded = ((size_t)span->length + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        if (!require(padded <= (size_t)PY_SSIZE_T_MAX - self->scratch_bytes, "the scratch is too large")) return false;
        self->scratch_bytes += padded;
    }
    return true;
}

static void size_results(Launch *self, const int64_t **next) {
    for (Result *result = self->results; result < self->results + self->result_count; result++) {
        result->shape = (const npy_intp *)*next;
        result->strides = result->shape + result->ndim;
        *next += 2 * result->ndim;
    }
}

static bool size_dispatch(const Launch *self, Dispatch *dispatch, const int64_t **next) {
    dispatch->sizes = *next;
    *next += dispatch->size_count;
    int64_t workgroups = (*next)[0], threads = (*next)[1], nanoseconds = (*next)[2];
    *next += 3;
    dispatch->workgroups = (uint32_t)workgroups;
    dispatch->threads = (int)threads;
    dispatch->nanoseconds = Py_MAX(0, Py_MIN(nanoseconds, INT32_MAX));
    for (int i = 0; i < dispatch->binding_count; i++)
        dispatch->binding_lengths[i] = (size_t)self->spans[dispatch->bindings[i]].length;
    return require(0 <= workgroups && workgroups <= UINT32_MAX, "a dispatch's grid is out of range") &&
           require(0 < threads && threads <= MAX_THREADS, "a dispatch takes 1 to 64 threads");
}

// Sets all that follows from `self->sizes`.
static bool apply_sizes(Launch *self) {
    const int64_t *next = self->sizes;
    self->scratch_bytes = 0;
    if (!size_spans(self, &next)) return false;
    size_results(self, &next);
    size_t local_memory_bytes = 0;
    int64_t nanoseconds = 0;
    for (Dispatch *dispatch = self->dispatches; dispatch < self->dispatches + self->dispatch_count; dispatch++) {
        if (!size_dispatch(self, dispatch, &next)) return false;
        local_memory_bytes = Py_MAX(local_memory_bytes, (size_t)dispatch->threads * dispatch->local_memory_bytes);
        nanoseconds += dispatch->nanoseconds;
    }
    self->scratch_bytes += local_memory_bytes;
    self->releases_gil = nanoseconds >= RELEASE_GIL_NANOSECONDS;
    return true;
}

static bool read_results(Launch *self, PyObject *results) {
    self->array_buffer_count = self->input_count;
    for (int i = 0; i < self->result_count; i++) {
        Result *result = &self->results[i];
        if (!PARSE_ITEM(results, i, "(O!ii)", &PyArrayDescr_Type, &result->dtype, &result->ndim, &result->buffer) ||
            !require(0 <= result->ndim && result->ndim <= NPY_MAXDIMS, "a result has too many axes"))
            return false;
        self->array_buffer_count += result->buffer != -1;
        self->size_count += 2 * result->ndim;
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

static bool read_dispatch(Launch *self, PyObject *description, Dispatch *dispatch) {
    PyObject *library, *bindings;
    const char *name;
    int constants;
    if (!PyArg_Parse(description, "(O!sO!i)", library_type, &library, &name, &PyTuple_Type, &bindings, &constants) ||
        !require(PyTuple_Size(bindings) <= IREE_MAX_BINDINGS, "a dispatch has too many bindings") ||
        !require(0 <= constants && constants < IREE_MAX_CONSTANTS / 2, "a dispatch has too many constants"))
        return false;
    dispatch->binding_count = (int)PyTuple_Size(bindings);
    dispatch->size_count = constants;
    self->size_count += constants + 3;
    for (int i = 0; i < dispatch->binding_count; i++) {
        int buffer;
        if (!PARSE_ITEM(bindings, i, "i", &buffer)) return false;
        if (!require(0 <= buffer && buffer < self->buffer_count, "a binding names no buffer")) return false;
        dispatch->bindings[i] = (uint16_t)buffer;
    }
    return library_bind(library, name, dispatch);
}

static bool read_plan(Launch *self, PyObject *args) {
    PyObject *results, *overwrites, *dispatches, *sizes;
    if (!PyArg_ParseTuple(args, "iiO!O!O!O!", &self->input_count, &self->buffer_count, &PyTuple_Type, &results,
                          &PyTuple_Type, &overwrites, &PyTuple_Type, &dispatches, &PyTuple_Type, &sizes))
        return false;
    if (!require(0 <= self->buffer_count && self->buffer_count <= UINT16_MAX, "a call has too many buffers")) return false;
    self->arguments = Py_NewRef(args);
    self->size_count = 2 * self->buffer_count;
    self->result_count = (int)PyTuple_Size(results);
    self->overwrite_count = (int)PyTuple_Size(overwrites);
    self->dispatch_count = (int)PyTuple_Size(dispatches);
    bool valid = require(self->result_count > 0, "a call needs a result") &&
                 (self->spans = new_items(self->buffer_count, sizeof(Span))) &&
                 (self->results = new_items(self->result_count, sizeof(Result))) &&
                 (self->overwrites = new_items(self->overwrite_count, sizeof(Overwrite))) &&
                 (self->dispatches = new_items(self->dispatch_count, sizeof(Dispatch))) &&
                 read_results(self, results) && read_overwrites(self, overwrites);
    for (int i = 0; valid && i < self->dispatch_count; i++)
        valid = read_dispatch(self, PyTuple_GetItem(dispatches, i), &self->dispatches[i]);
    return valid && require(PyTuple_Size(sizes) == self->size_count, "a launch has the wrong number of sizes") &&
           (self->sizes = read_integers(sizes)) && apply_sizes(self);
}

static PyObject *launch_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !read_plan((Launch *)self, args)) Py_CLEAR(self);
    return self;
}

PyObject *launch_resized(const Launch *model, const int64_t *sizes) {
    PyObject *object = PyType_GenericAlloc(launch_type, 0);
    if (!object) return NULL;
    Launch *self = (Launch *)object;
    memcpy(object + 1, (const PyObject *)model + 1, sizeof(Launch) - sizeof(PyObject));
    Py_INCREF(self->arguments);
    self->sizes = copy_of_items(sizes, self->size_count, sizeof *sizes);
    self->spans = new_items(self->buffer_count, sizeof(Span));
    self->results = copy_of_items(model->results, self->result_count, sizeof(Result));
    self->overwrites = copy_of_items(model->overwrites, self->overwrite_count, sizeof(Overwrite));
    self->dispatches = copy_of_items(model->dispatches, self->dispatch_count, sizeof(Dispatch));
    if (!(self->sizes && self->spans && self->results && self->overwrites && self->dispatches && apply_sizes(self)))
        Py_CLEAR(object);
    return object;
}

static void launch_dealloc(PyObject *object) {
    Launch *self = (Launch *)object;
    PyMem_Free(self->sizes);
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
