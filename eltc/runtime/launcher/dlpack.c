#include "dlpack.h"

// The layouts of DLPack 1.x. Fields that eltc does not use only keep them.
typedef struct {
    char *data;
    int32_t device_type, device_id, ndim;
    uint8_t type_code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} Tensor;

typedef struct {
    uint32_t major, minor;
    const void *unused[4];
    int (*describe)(void *object, Tensor *tensor);
} Exchange;

enum { DEVICE_CPU = 1, CODE_INT = 0, CODE_UINT = 1, CODE_FLOAT = 2, CODE_BOOL = 6 };

static int numpy_type(const Tensor *tensor) {
    static const int types[][4] = {
        [CODE_INT] = {NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64},
        [CODE_UINT] = {NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64},
        [CODE_FLOAT] = {NPY_NOTYPE, NPY_HALF, NPY_FLOAT32, NPY_FLOAT64},
    };
    for (int width = 0; width < 4 && tensor->lanes == 1 && tensor->type_code <= CODE_FLOAT; width++)
        if (tensor->bits == 8 << width) return types[tensor->type_code][width];
    return tensor->type_code == CODE_BOOL ? NPY_BOOL : NPY_NOTYPE;
}

PyObject *view_of_tensor(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (!require(count == 2, "view_of_tensor takes two arguments")) return NULL;
    const Exchange *exchange = PyCapsule_GetPointer(arguments[0], "dlpack_exchange_api");
    if (!exchange) return NULL;
    if (exchange->major != 1 || !exchange->describe) return PyErr_Format(PyExc_TypeError, "another version of DLPack");
    Tensor tensor;
    if (exchange->describe(arguments[1], &tensor) != 0) return NULL;
    int type = numpy_type(&tensor);
    if (tensor.device_type != DEVICE_CPU || !tensor.data || type == NPY_NOTYPE || tensor.ndim > NPY_MAXDIMS)
        return PyErr_Format(PyExc_TypeError, "NumPy cannot view this tensor");

    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    for (int axis = 0; axis < tensor.ndim; axis++) {
        shape[axis] = tensor.shape[axis];
        if (tensor.strides) strides[axis] = tensor.strides[axis] * (tensor.bits / 8);
    }
    PyObject *array = PyArray_New(&PyArray_Type, tensor.ndim, shape, type, tensor.strides ? strides : NULL,
                                  tensor.data + tensor.byte_offset, 0, 0, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(arguments[1])) < 0) Py_CLEAR(array);
    return array;
}
