#include "call_key.h"

#define MAX_NESTING 8
#define MAX_SCALAR_BYTES 32  // NumPy's complex long double

// Each part of a key starts with one of these, and its length follows from what comes before, so no two calls collide.
enum { CALL, ARRAY, FLOAT, INT, SCALAR, STRING, TUPLE, LIST, OBJECT, WATCHED };

static inline bool add(Key *key, uint64_t word) {
    if (key->count == MAX_KEY_WORDS) return false;
    key->words[key->count++] = word;
    key->hash = ((key->hash << 26 | key->hash >> 38) ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return true;
}

static inline bool add_tagged(Key *key, uint64_t tag, uint64_t detail) { return add(key, detail << 8 | tag); }

static bool add_bytes(Key *key, const void *bytes, size_t length) {
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, Py_MIN(sizeof word, length - at));
        if (!add(key, word)) return false;
    }
    return true;
}

static bool has_no_key(void) {
    PyErr_Clear();
    return false;
}

static bool add_identity(Key *key, uint64_t tag, PyObject *object) {
    if (key->keep_alive && PyList_Append(key->keep_alive, object) < 0) return has_no_key();
    return add(key, tag) && add(key, (uintptr_t)object);
}

static bool add_string(Key *key, PyObject *string) {
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(string, &length);
    return text ? add_tagged(key, STRING, (uint64_t)length) && add_bytes(key, text, (size_t)length) : has_no_key();
}

static bool add_measures(Measures *measures, PyArrayObject *array) {
    if (measures->count + 2 * PyArray_NDIM(array) > MAX_KEY_WORDS) return false;
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        measures->values[measures->count++] = PyArray_DIMS(array)[axis];
        measures->values[measures->count++] = PyArray_STRIDES(array)[axis];
    }
    return true;
}

static bool add_layout(Key *key, PyArrayObject *array) {
    const PyArray_Descr *dtype = PyArray_DESCR(array);
    // Only for these types does the number say all. ml_dtypes' are user-defined.
    if (!(dtype->type_num >= 0 && PyTypeNum_ISNUMBER(dtype->type_num)) && !PyTypeNum_ISUSERDEF(dtype->type_num)) return false;
    uint64_t ndim = (uint64_t)PyArray_NDIM(array), flags = (uint32_t)PyArray_FLAGS(array);
    flags &= ~(uint64_t)NPY_ARRAY_OWNDATA;
    uint64_t type = (uint64_t)dtype->type_num << 1 | PyArray_ISNBO(dtype->byteorder);
    bool fits = add_tagged(key, ARRAY, ndim | type << 8 | flags << 24);
    if (key->measures) return fits && add_measures(key->measures, array);
    for (uint64_t axis = 0; fits && axis < ndim; axis++)
        fits = add(key, (uint64_t)PyArray_DIMS(array)[axis]) && add(key, (uint64_t)PyArray_STRIDES(array)[axis]);
    return fits;
}

static bool is_sequence(PyObject *value) { return PyTuple_CheckExact(value) || PyList_CheckExact(value); }

static bool add_items(Key *key, PyObject *sequence, int depth, bool (*add_item)(Key *, PyObject *, int)) {
    bool is_tuple = PyTuple_CheckExact(sequence);
    Py_ssize_t count = Py_SIZE(sequence);
    bool fits = depth < MAX_NESTING && add_tagged(key, is_tuple ? TUPLE : LIST, (uint64_t)count);
    for (Py_ssize_t i = 0; fits && i < count; i++)
        fits = add_item(key, is_tuple ? PyTuple_GetItem(sequence, i) : PyList_GetItem(sequence, i), depth + 1);
    return fits;
}

static bool is_numpy_number(PyObject *value) { return PyArray_IsScalar(value, Generic) && !PyArray_IsScalar(value, Flexible); }

static bool add_description(Key *key, PyObject *value, int depth) {
    if (PyArray_CheckExact(value)) return add_layout(key, (PyArrayObject *)value);
    if (PyFloat_CheckExact(value)) return add(key, FLOAT);
    if (PyLong_CheckExact(value)) return add(key, INT);
    if (PyUnicode_CheckExact(value)) return add_string(key, value);
    if (is_sequence(value)) return add_items(key, value, depth, add_description);
    if (is_numpy_number(value)) return add_identity(key, SCALAR, (PyObject *)Py_TYPE(value));
    return add_identity(key, OBJECT, value);
}

static bool add_scalar_bits(Key *key, PyObject *scalar) {
    PyArray_Descr *dtype = PyArray_DescrFromScalar(scalar);
    if (!dtype) return has_no_key();
    size_t length = (size_t)PyDataType_ELSIZE(dtype);
    bool is_number = PyTypeNum_ISNUMBER(dtype->type_num) || PyTypeNum_ISUSERDEF(dtype->type_num);
    uint64_t bits[MAX_SCALAR_BYTES / sizeof(uint64_t)] = {0};
    bool done = is_number && length <= sizeof bits && PyArray_Pack(dtype, bits, scalar) == 0;
    Py_DECREF((PyObject *)dtype);
    return done ? add_bytes(key, bits, length) : has_no_key();
}

// Adds what add_description left out.
static bool add_bits(Key *key, PyObject *value, int depth) {
    if (PyFloat_CheckExact(value)) return add_bytes(key, &(double){PyFloat_AsDouble(value)}, sizeof(double));
    if (PyLong_CheckExact(value)) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        return overflow ? add_identity(key, OBJECT, value) : add(key, INT) && add(key, (uint64_t)number);
    }
    if (PyArray_CheckExact(value)) {
        PyArrayObject *array = (PyArrayObject *)value;
        return PyArray_ISONESEGMENT(array) && add_bytes(key, PyArray_DATA(array), (size_t)PyArray_NBYTES(array));
    }
    if (is_sequence(value)) return add_items(key, value, depth, add_bits);
    return !is_numpy_number(value) || add_scalar_bits(key, value);
}

bool key_of_call(Key *key, Arguments *arguments, PyObject *args, PyObject *kwargs, PyObject *keep_alive,
                 Measures *measures) {
    Py_ssize_t positional = Py_SIZE(args), keywords = kwargs ? PyDict_Size(kwargs) : 0;
    if (positional + keywords > MAX_ARGUMENTS) return false;
    key->count = arguments->count = 0;
    key->hash = 0;
    key->keep_alive = keep_alive;
    if ((key->measures = measures)) measures->count = 0;
    bool fits = add_tagged(key, CALL, (uint64_t)(positional << 16 | keywords));
    for (Py_ssize_t i = 0; i < positional; i++) arguments->values[arguments->count++] = PyTuple_GetItem(args, i);
    PyObject *name, *value;
    for (Py_ssize_t at = 0; fits && keywords && PyDict_Next(kwargs, &at, &name, &value);) {
        arguments->values[arguments->count++] = value;
        fits = add_string(key, name);
    }
    for (int i = 0; fits && i < arguments->count; i++) fits = add_description(key, arguments->values[i], 0);
    key->measures = NULL;
    return fits;
}

bool key_add_watched(Key *key, const Arguments *arguments, PyObject *watched) {
    Py_ssize_t count = Py_SIZE(watched);
    bool fits = add_tagged(key, WATCHED, (uint64_t)count);
    for (Py_ssize_t i = 0; fits && i < count; i++) {
        PyObject *item = PyTuple_GetItem(watched, i);
        if (PyLong_CheckExact(item)) {
            long index = PyLong_AsLong(item);
            if (index < 0 || index >= arguments->count) return has_no_key();
            fits = add_tagged(key, INT, (uint64_t)index) && add_bits(key, arguments->values[index], 0);
        } else {
            fits = add_description(key, item, 0) && add_bits(key, item, 0);
        }
    }
    return fits;
}
