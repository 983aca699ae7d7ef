#include "memory.h"

#define SMALLEST_RECYCLED ((size_t)128 << 10)  // from here up, malloc may return a freed block to the system
#define MAX_IDLE_BYTES ((size_t)256 << 20)
#define MAX_IDLE_BLOCKS 16
#define MAX_WASTE_FRACTION 8  // a recycled block is at most an eighth larger than what is asked for

// Lies just before each block.
typedef struct {
    void *allocation;
    size_t capacity;
} Header;

#define OVERHEAD (sizeof(Header) + ALIGNMENT)

static PyDataMemAllocator *numpy_allocator;  // which caches small blocks, and asks for huge pages for large ones

static struct {
    void *blocks[MAX_IDLE_BLOCKS];  // the oldest first
    int count;
    size_t bytes;
} idle;

static Header *header_of(void *block) { return (Header *)block - 1; }

static void free_block(void *block) {
    Header header = *header_of(block);
    numpy_allocator->free(numpy_allocator->ctx, header.allocation, header.capacity + OVERHEAD);
}

static void *take_idle(int index) {
    void *block = idle.blocks[index];
    idle.count--;
    idle.bytes -= header_of(block)->capacity;
    memmove(&idle.blocks[index], &idle.blocks[index + 1], (size_t)(idle.count - index) * sizeof block);
    return block;
}

void *allocate_block(size_t bytes) {
    if (bytes > (size_t)PY_SSIZE_T_MAX) return NULL;
    // The newest block is the likeliest to be in the cache.
    for (int i = idle.count - 1; i >= 0 && bytes >= SMALLEST_RECYCLED; i--) {
        size_t capacity = header_of(idle.blocks[i])->capacity;
        if (capacity >= bytes && capacity - bytes <= bytes / MAX_WASTE_FRACTION) return take_idle(i);
    }
    char *allocation = numpy_allocator->malloc(numpy_allocator->ctx, bytes + OVERHEAD);
    if (!allocation) return NULL;
    char *block = allocation + sizeof(Header);
    block += -(uintptr_t)block % ALIGNMENT;
    *header_of(block) = (Header){allocation, bytes};
    return block;
}

void release_block(void *block) {
    if (!block) return;
    size_t capacity = header_of(block)->capacity;
    if (capacity < SMALLEST_RECYCLED || capacity > MAX_IDLE_BYTES) {
        free_block(block);
        return;
    }
    while (idle.count == MAX_IDLE_BLOCKS || idle.bytes + capacity > MAX_IDLE_BYTES) free_block(take_idle(0));
    idle.blocks[idle.count++] = block;
    idle.bytes += capacity;
}

static void *handler_malloc(void *Py_UNUSED(context), size_t bytes) { return allocate_block(bytes); }

static void handler_free(void *Py_UNUSED(context), void *block, size_t Py_UNUSED(bytes)) { release_block(block); }

static void *handler_calloc(void *Py_UNUSED(context), size_t count, size_t item_bytes) {
    size_t bytes;
    void *block = __builtin_mul_overflow(count, item_bytes, &bytes) ? NULL : allocate_block(bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

static void *handler_realloc(void *Py_UNUSED(context), void *old, size_t bytes) {
    void *block = allocate_block(bytes);
    if (block && old) {
        memcpy(block, old, Py_MIN(bytes, header_of(old)->capacity));
        release_block(old);
    }
    return block;
}

static PyDataMem_Handler handler = {"eltc", 1, {NULL, handler_malloc, handler_calloc, handler_realloc, handler_free}};

// NumPy reads its handler from a context variable. Setting that and setting it back doubles the cost of a small call,
// so results are made inside a context of their own, where it stays set.
static PyObject *run_in_context, *make_array_function;

static struct {
    PyArray_Descr *dtype;
    int ndim;
    const npy_intp *shape, *strides;
} wanted;

static PyObject *make_array(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    Py_INCREF((PyObject *)wanted.dtype);
    return PyArray_NewFromDescr(&PyArray_Type, wanted.dtype, wanted.ndim, wanted.shape, wanted.strides, NULL, 0, NULL);
}

PyObject *new_result(PyArray_Descr *dtype, int ndim, const npy_intp *shape, const npy_intp *strides) {
    wanted = (typeof(wanted)){dtype, ndim, shape, strides};
    return PyObject_CallFunctionObjArgs(run_in_context, make_array_function, NULL);
}

PyObject *empty(PyObject *Py_UNUSED(module), PyObject *args) {
    PyArray_Descr *dtype;
    PyArray_Dims shape = {0}, strides = {0};
    bool valid = PyArg_ParseTuple(args, "O!O&O&", &PyArrayDescr_Type, &dtype, PyArray_IntpConverter, &shape,
                                  PyArray_IntpConverter, &strides) &&
                 require(shape.len == strides.len, "an array needs a stride for each axis");
    PyObject *array = valid ? new_result(dtype, shape.len, shape.ptr, strides.ptr) : NULL;
    PyDimMem_FREE(shape.ptr);
    PyDimMem_FREE(strides.ptr);
    return array;
}

static PyObject *set_handler(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(none)) {
    PyObject *capsule = PyCapsule_New(&handler, "mem_handler", NULL);
    PyObject *previous = capsule ? PyDataMem_SetHandler(capsule) : NULL;
    Py_XDECREF(capsule);
    return previous;
}

static bool make_context(void) {
    static PyMethodDef setter = {"set_handler", set_handler, METH_NOARGS, NULL};
    PyObject *module = PyImport_ImportModule("contextvars");
    PyObject *context = module ? PyObject_CallMethod(module, "Context", NULL) : NULL;
    run_in_context = context ? PyObject_GetAttrString(context, "run") : NULL;
    PyObject *previous = run_in_context ? PyObject_CallFunction(run_in_context, "N", PyCFunction_New(&setter, NULL)) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(context);
    Py_XDECREF(previous);
    return previous != NULL;
}

bool memory_initialize(void) {
    static PyMethodDef maker = {"make_array", make_array, METH_NOARGS, NULL};
    PyDataMem_Handler *numpy_handler = PyCapsule_GetPointer(PyDataMem_DefaultHandler, "mem_handler");
    if (!numpy_handler) return false;
    numpy_allocator = &numpy_handler->allocator;
    return make_context() && (make_array_function = PyCFunction_New(&maker, NULL));
}
