#include "warm_call.h"

#include <stdalign.h>

#include "memory.h"

#define MAX_NUMBER_BYTES 512

typedef struct {
    enum { FROM_ARGUMENT, FROM_CONSTANT, FROM_NUMBERS } kind;
    Py_ssize_t index;  // of the argument, or the offset in the numbers' memory
    PyArrayObject *constant;
} Source;

// An argument that is a number, and its place in the numbers' memory. Python converts those outside the range, so
// clamping, overflow and their messages are only there.
typedef struct {
    int argument;
    double low, high;
    PyArray_Descr *dtype;  // NULL if the number is only checked
    int is_integer;
    Py_ssize_t offset;
} Number;

typedef struct {
    PyObject_HEAD
    PyObject *arguments;  // of the constructor, which keep all that is pointed to below alive
    PyObject *model;      // or the call that this is a resized copy of, which owns all but the launch
    Launch *launch;
    Source *sources;
    Number *numbers;
    int number_count;
    const char *initial_numbers;
    Py_ssize_t number_bytes;
    int out;  // the argument that is `out=`, or -1
    int returns_tuple;
} WarmCall;

typedef struct {
    const WarmCall *call;
    const Arguments *arguments;
    alignas(ALIGNMENT) char numbers[MAX_NUMBER_BYTES];
} Inputs;

PyTypeObject *warm_call_type;

// Returns false, with no exception set, if Python must convert the number.
static bool store_number(const Number *number, PyObject *argument, char *memory) {
    double value = PyFloat_AsDouble(argument);
    if (value == -1 && PyErr_Occurred()) {
        PyErr_Clear();
        return false;
    }
    if (!(number->low <= value && value <= number->high)) return false;
    if (!number->dtype) return true;
    PyObject *plain = number->is_integer ? PyLong_FromDouble(value) : PyFloat_FromDouble(value);
    bool stored = plain && PyArray_Pack(number->dtype, memory + number->offset, plain) == 0;
    Py_XDECREF(plain);
    if (!stored) PyErr_Clear();
    return stored;
}

static void find_inputs(void *context, char **addresses) {
    Inputs *inputs = context;
    for (int i = 0; i < inputs->call->launch->input_count; i++) {
        const Source *source = &inputs->call->sources[i];
        switch (source->kind) {
            case FROM_ARGUMENT: addresses[i] = PyArray_BYTES((PyArrayObject *)inputs->arguments->values[source->index]); break;
            case FROM_CONSTANT: addresses[i] = PyArray_BYTES(source->constant); break;
            case FROM_NUMBERS: addresses[i] = inputs->numbers + source->index; break;
        }
    }
}

PyObject *warm_call_run(PyObject *call, const Arguments *arguments) {
    const WarmCall *self = (WarmCall *)call;
    Inputs inputs;
    inputs.call = self;
    inputs.arguments = arguments;
    memcpy(inputs.numbers, self->initial_numbers, (size_t)self->number_bytes);
    for (const Number *number = self->numbers; number < self->numbers + self->number_count; number++)
        if (!store_number(number, arguments->values[number->argument], inputs.numbers)) Py_RETURN_NONE;
    PyObject *out = self->out < 0 ? NULL : arguments->values[self->out];
    return launch_run(self->launch, find_inputs, &inputs, out, out ? OVERLAP_UNKNOWN : OVERLAP_NONE, self->returns_tuple);
}

bool warm_call_accepts(PyObject *call, const Arguments *arguments) {
    const WarmCall *self = (WarmCall *)call;
    bool valid = self->out < arguments->count;
    for (const Source *source = self->sources; source < self->sources + self->launch->input_count; source++)
        if (source->kind == FROM_ARGUMENT)
            valid = valid && source->index < arguments->count && PyArray_CheckExact(arguments->values[source->index]);
    for (int i = 0; i < self->number_count; i++) valid = valid && self->numbers[i].argument < arguments->count;
    return require(valid, "the warm call reads an argument that this call does not have");
}

static bool read_source(const WarmCall *self, PyObject *description, const Span *span, Source *source) {
    const char *kind;
    PyObject *value;
    if (!PyArg_Parse(description, "(sO)", &kind, &value)) return false;
    if (strcmp(kind, "constant") == 0) {
        *source = (Source){.kind = FROM_CONSTANT, .constant = (PyArrayObject *)value};
        return require(PyArray_Check(value), "a constant must be an array");
    }
    source->kind = strcmp(kind, "numbers") == 0 ? FROM_NUMBERS : FROM_ARGUMENT;
    if (!PyArg_Parse(value, "n", &source->index)) return false;
    bool fits = source->kind == FROM_ARGUMENT || span->length <= self->number_bytes - source->index;
    return require(source->index >= 0 && fits, "an input's source is out of range");
}

static bool read_number(const WarmCall *self, PyObject *description, Number *number) {
    PyObject *dtype;
    if (!PyArg_Parse(description, "(iddOpn)", &number->argument, &number->low, &number->high, &dtype,
                     &number->is_integer, &number->offset) ||
        !require(dtype == Py_None || PyArray_DescrCheck(dtype), "a number's type must be a dtype"))
        return false;
    number->dtype = dtype == Py_None ? NULL : (PyArray_Descr *)dtype;
    Py_ssize_t bytes = number->dtype ? PyDataType_ELSIZE(number->dtype) : 0;
    return require(number->argument >= 0 && 0 <= number->offset && number->offset <= self->number_bytes - bytes,
                   "a number's place is out of range");
}

static bool read_call(WarmCall *self, PyObject *args) {
    PyObject *sources, *memory, *numbers;
    if (!PyArg_ParseTuple(args, "O!O!SO!ip", launch_type, &self->launch, &PyTuple_Type, &sources, &memory,
                          &PyTuple_Type, &numbers, &self->out, &self->returns_tuple))
        return false;
    self->arguments = Py_NewRef(args);
    self->initial_numbers = PyBytes_AsString(memory);
    self->number_bytes = PyBytes_Size(memory);
    self->number_count = (int)PyTuple_Size(numbers);
    bool valid = require(PyTuple_Size(sources) == self->launch->input_count, "each input needs a source") &&
                 require(self->number_bytes <= MAX_NUMBER_BYTES, "the numbers take too many bytes") &&
                 require(self->returns_tuple || self->launch->result_count == 1, "several results need a tuple") &&
                 (self->sources = new_items(self->launch->input_count, sizeof(Source))) &&
                 (self->numbers = new_items(self->number_count, sizeof(Number)));
    for (int i = 0; valid && i < self->launch->input_count; i++)
        valid = read_source(self, PyTuple_GetItem(sources, i), &self->launch->spans[i], &self->sources[i]);
    for (int i = 0; valid && i < self->number_count; i++)
        valid = read_number(self, PyTuple_GetItem(numbers, i), &self->numbers[i]);
    return valid;
}

static PyObject *warm_call_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !read_call((WarmCall *)self, args)) Py_CLEAR(self);
    return self;
}

const Launch *warm_call_launch(PyObject *call) { return ((WarmCall *)call)->launch; }

PyObject *warm_call_resized(PyObject *model, const int64_t *sizes) {
    PyObject *launch = launch_resized(warm_call_launch(model), sizes);
    PyObject *object = launch ? PyType_GenericAlloc(warm_call_type, 0) : NULL;
    if (!object) {
        Py_XDECREF(launch);
        return NULL;
    }
    memcpy(object + 1, model + 1, sizeof(WarmCall) - sizeof(PyObject));
    ((WarmCall *)object)->model = Py_NewRef(model);
    ((WarmCall *)object)->launch = (Launch *)launch;
    return object;
}

static void warm_call_dealloc(PyObject *object) {
    WarmCall *self = (WarmCall *)object;
    if (self->model) {
        Py_DECREF((PyObject *)self->launch);
        Py_DECREF(self->model);
    } else {
        PyMem_Free(self->sources);
        PyMem_Free(self->numbers);
        Py_XDECREF(self->arguments);
    }
    free_instance(object);
}

static PyType_Slot slots[] = {{Py_tp_new, warm_call_new}, {Py_tp_dealloc, warm_call_dealloc}, {0}};
PyType_Spec warm_call_spec = {"eltc.runtime.launcher._native.WarmCall", sizeof(WarmCall), 0, Py_TPFLAGS_DEFAULT, slots};
