#include "dlpack.h"

#include <stdlib.h>

// The layouts of DLPack 1.x. Fields that eltc does not use only keep them.
typedef struct {
    char *data;
    int32_t device_type, device_id, ndim;
    uint8_t type_code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} Tensor;

typedef struct Managed {
    uint32_t major, minor;
    PyObject *owner;
    void (*release)(struct Managed *self);
    uint64_t flags;
    Tensor tensor;
    int64_t sizes[];  // past DLPack's fields: the shape, and then the strides
} Managed;

typedef struct {
    uint32_t major, minor;
    const void *unused[3];
    int (*adopt)(Managed *tensor, void **object);
    int (*describe)(void *object, Tensor *tensor);
} Exchange;

enum { DEVICE_CPU = 1, CODE_INT = 0, CODE_UINT = 1, CODE_FLOAT = 2, CODE_BOOL = 6 };

// The items of the `library` argument.
enum { EXCHANGE, TENSOR_CLASSES, OTHER_TYPES, REQUIRES_GRAD, IS_NEG, CONVERT_RESULTS, LIBRARY_ITEMS };

typedef struct {
    PyObject *items;
    const Exchange *exchange;
    bool records_gradients;
} Library;

static PyObject *item(const Library *library, int index) { return PyTuple_GetItem(library->items, index); }

// A new reference, or NULL, with no exception, for a type that eltc lacks.
static PyArray_Descr *dtype_of(const Library *library, const Tensor *tensor) {
    static const int types[][4] = {
        [CODE_INT] = {NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64},
        [CODE_UINT] = {NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64},
        [CODE_FLOAT] = {NPY_NOTYPE, NPY_HALF, NPY_FLOAT32, NPY_FLOAT64},
    };
    if (tensor->lanes != 1) return NULL;
    if (tensor->type_code == CODE_BOOL) return PyArray_DescrFromType(NPY_BOOL);
    for (int width = 0; width < 4 && tensor->type_code <= CODE_FLOAT; width++)
        if (tensor->bits == 8 << width && types[tensor->type_code][width] != NPY_NOTYPE)
            return PyArray_DescrFromType(types[tensor->type_code][width]);
    PyObject *others = item(library, OTHER_TYPES);
    PyObject *found = tensor->type_code < PyTuple_Size(others) ? PyTuple_GetItem(others, tensor->type_code) : Py_None;
    bool fits = PyArray_DescrCheck(found) && PyDataType_ELSIZE((PyArray_Descr *)found) * 8 == tensor->bits;
    return fits ? (PyArray_Descr *)Py_NewRef(found) : NULL;
}

// DLPack's code for a type, or -1.
static int type_code_of(const Library *library, const PyArray_Descr *dtype) {
    if (PyTypeNum_ISFLOAT(dtype->type_num)) return CODE_FLOAT;
    if (PyTypeNum_ISINTEGER(dtype->type_num)) return PyTypeNum_ISSIGNED(dtype->type_num) ? CODE_INT : CODE_UINT;
    if (dtype->type_num == NPY_BOOL) return CODE_BOOL;
    PyObject *others = item(library, OTHER_TYPES);
    for (int code = 0; code < PyTuple_Size(others); code++)
        if (PyTuple_GetItem(others, code) == (const PyObject *)dtype) return code;
    return -1;
}

static bool is_tensor(const Library *library, PyObject *value) {
    PyObject *classes = item(library, TENSOR_CLASSES);
    for (Py_ssize_t i = 0; i < PyTuple_Size(classes); i++)
        if (PyTuple_GetItem(classes, i) == (PyObject *)Py_TYPE(value)) return true;
    return false;
}

// Takes the reference to `answer`, which is NULL after an exception.
static bool is_false(PyObject *answer) {
    Py_XDECREF(answer);
    return answer == Py_False;
}

// What the kernel gets for an argument. NULL, perhaps with an exception, if the call must go through Python.
static PyObject *operand_for(const Library *library, PyObject *value) {
    if (!is_tensor(library, value)) {
        bool is_plain = PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value) ||
                        value == Py_None || PyUnicode_CheckExact(value) || PyArray_IsScalar(value, Generic);
        return is_plain ? Py_NewRef(value) : NULL;
    }
    if (library->records_gradients && !is_false(PyObject_GetAttr(value, item(library, REQUIRES_GRAD)))) return NULL;
    // DLPack describes the memory of a lazily negated view, and not its values.
    if (!is_false(PyObject_CallFunctionObjArgs(item(library, IS_NEG), value, NULL))) return NULL;
    Tensor tensor;
    if (library->exchange->describe(value, &tensor) != 0) return NULL;
    if (tensor.device_type != DEVICE_CPU || !tensor.data || tensor.ndim > NPY_MAXDIMS) return NULL;
    PyArray_Descr *dtype = dtype_of(library, &tensor);
    if (!dtype) return NULL;

    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    for (int axis = 0; axis < tensor.ndim; axis++) {
        shape[axis] = tensor.shape[axis];
        if (tensor.strides) strides[axis] = tensor.strides[axis] * (tensor.bits / 8);
    }
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, dtype, tensor.ndim, shape, tensor.strides ? strides : NULL,
                                           tensor.data + tensor.byte_offset, 0, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(value)) < 0) Py_CLEAR(array);
    return array;
}

static PyObject *positional_operands(const Library *library, PyObject *args) {
    PyObject *operands = PyTuple_New(Py_SIZE(args));
    for (Py_ssize_t i = 0; operands && i < Py_SIZE(args); i++) {
        PyObject *operand = operand_for(library, PyTuple_GetItem(args, i));
        if (!operand || PyTuple_SetItem(operands, i, operand) < 0) Py_CLEAR(operands);
    }
    return operands;
}

static PyObject *keyword_operands(const Library *library, PyObject *kwargs) {
    PyObject *operands = PyDict_New(), *name, *value;
    for (Py_ssize_t at = 0; operands && PyDict_Next(kwargs, &at, &name, &value);) {
        PyObject *operand = operand_for(library, value);
        if (!operand || PyDict_SetItem(operands, name, operand) < 0) Py_CLEAR(operands);
        Py_XDECREF(operand);
    }
    return operands;
}

// PyTorch calls it on any thread, and also after the interpreter has gone.
static void release_array(Managed *self) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(self->owner);
        PyGILState_Release(state);
    }
    free(self);
}

// A tensor on the memory of a kernel's result.
static PyObject *tensor_for(const Library *library, PyObject *result) {
    PyArrayObject *array = (PyArrayObject *)result;
    int code = PyArray_CheckExact(result) && PyArray_SIZE(array) ? type_code_of(library, PyArray_DESCR(array)) : -1;
    if (code < 0) return PyObject_CallFunctionObjArgs(item(library, CONVERT_RESULTS), result, NULL);
    int ndim = PyArray_NDIM(array), item_bytes = (int)PyArray_ITEMSIZE(array);
    Managed *managed = malloc(sizeof(Managed) + 2 * (size_t)ndim * sizeof(int64_t));
    if (!managed) return PyErr_NoMemory();
    int64_t *shape = managed->sizes, *strides = shape + ndim;
    *managed = (Managed){
        .major = 1,
        .owner = Py_NewRef(result),
        .release = release_array,
        .tensor = {PyArray_BYTES(array), DEVICE_CPU, 0, ndim, (uint8_t)code, (uint8_t)(8 * item_bytes), 1, shape, strides, 0},
    };
    for (int axis = 0; axis < ndim; axis++) {
        shape[axis] = PyArray_DIMS(array)[axis];
        strides[axis] = PyArray_STRIDES(array)[axis] / item_bytes;
    }
    void *tensor;
    return library->exchange->adopt(managed, &tensor) == 0 ? tensor : NULL;  // it owns `managed` either way
}

static PyObject *tensors_for(const Library *library, PyObject *results) {
    if (!PyTuple_CheckExact(results)) return tensor_for(library, results);
    PyObject *tensors = PyTuple_New(Py_SIZE(results));
    for (Py_ssize_t i = 0; tensors && i < Py_SIZE(results); i++) {
        PyObject *tensor = tensor_for(library, PyTuple_GetItem(results, i));
        if (!tensor || PyTuple_SetItem(tensors, i, tensor) < 0) Py_CLEAR(tensors);
    }
    return tensors;
}

PyObject *call_on_tensors(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    bool valid = count == 5 && PyTuple_CheckExact(arguments[0]) && Py_SIZE(arguments[0]) == LIBRARY_ITEMS &&
                 PyTuple_CheckExact(arguments[2]) && PyDict_CheckExact(arguments[3]);
    if (!require(valid, "call_on_tensors takes a library, a kernel, a tuple, a dict and a bool")) return NULL;
    PyObject *kernel = arguments[1], *args = arguments[2], *kwargs = arguments[3];
    Library library = {.items = arguments[0], .records_gradients = arguments[4] == Py_True};
    if (!(library.exchange = PyCapsule_GetPointer(item(&library, EXCHANGE), "dlpack_exchange_api"))) return NULL;
    if (library.exchange->major != 1 || !library.exchange->describe) return Py_NewRef(Py_NotImplemented);

    PyObject *positional = positional_operands(&library, args), *keywords = NULL;
    if (!positional || (PyDict_Size(kwargs) && !(keywords = keyword_operands(&library, kwargs)))) {
        Py_XDECREF(positional);
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;  // such as KeyboardInterrupt
        PyErr_Clear();
        return Py_NewRef(Py_NotImplemented);
    }
    PyObject *results = PyObject_Call(kernel, positional, keywords);
    PyObject *tensors = results ? tensors_for(&library, results) : NULL;
    Py_XDECREF(results);
    Py_XDECREF(keywords);
    Py_DECREF(positional);
    return tensors;
}
