#include "library.h"

#include "elf_image.h"

// A function's stack holds its arrays, which IREE limits to 32 KB, and the registers that it spills. Each slot of up
// to 64 bytes takes a store and a load of 8 bytes each, so the size of the code bounds the spills; this doubles that.
#define STACK_FOR_ARRAYS (64 << 10)
#define STACK_PER_CODE_BYTE 8

typedef struct {
    PyObject_HEAD
    ElfImage image;
    const IreeLibrary *table;
} Library;

PyTypeObject *library_type;

static const char *load(Library *self, const char *file, size_t length) {
    void *query;
    const char *problem = elf_load(&self->image, file, length, IREE_QUERY_SYMBOL, &query);
    if (problem) return problem;
    const IreeLibrary *table = self->table = ((IreeQuery)query)(IREE_ABI_VERSION, &empty_environment);
    if (!table || table->header->version != IREE_ABI_VERSION)
        return "its code does not have version " Py_STRINGIFY(IREE_ABI_VERSION) " of IREE's executable interface";
    if (table->header->required_features || table->header->sanitizer || table->imports.count ||
        table->specialization_constant_count)
        return "its code needs services of IREE's runtime";
    if (table->exports.count && !(table->exports.names && table->exports.attributes))
        return "its code does not describe its functions";
    return NULL;
}

static PyObject *library_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *file;
    if (!PyArg_ParseTuple(args, "S", &file)) return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    const char *problem = load((Library *)self, PyBytes_AsString(file), (size_t)PyBytes_Size(file));
    if (!require(problem == NULL, problem)) Py_CLEAR(self);
    return self;
}

static void library_dealloc(PyObject *self) {
    elf_unload(&((Library *)self)->image);
    free_instance(self);
}

static PyObject *library_exports(PyObject *self, PyObject *Py_UNUSED(none)) {
    const IreeLibrary *table = ((Library *)self)->table;
    PyObject *names = PyList_New(table->exports.count);
    for (uint32_t i = 0; names && i < table->exports.count; i++) {
        PyObject *name = PyUnicode_FromString(table->exports.names[i]);
        if (!name || PyList_SetItem(names, i, name) < 0) Py_CLEAR(names);
    }
    return names;
}

bool library_bind(PyObject *library, const char *name, Dispatch *dispatch) {
    const Library *self = (Library *)library;
    for (uint32_t i = 0; i < self->table->exports.count; i++) {
        if (strcmp(self->table->exports.names[i], name) != 0) continue;
        const IreeFunctionAttributes *stated = &self->table->exports.attributes[i];
        int constant_count = count_of_constants(dispatch->size_count);
        if (stated->constant_count != constant_count || stated->binding_count != dispatch->binding_count) {
            PyErr_Format(PyExc_ValueError, "%s takes %d constants and %d bindings, but its descriptor has %d and %d",
                         name, stated->constant_count, stated->binding_count, constant_count, dispatch->binding_count);
            return false;
        }
        dispatch->function = self->table->exports.functions[i];
        dispatch->local_memory_bytes = (uint32_t)stated->local_memory_pages * IREE_LOCAL_MEMORY_PAGE;
        dispatch->stack_bytes = STACK_FOR_ARRAYS + STACK_PER_CODE_BYTE * self->image.code_bytes;
        return true;
    }
    PyErr_Format(PyExc_ValueError, "its code has no function %s", name);
    return false;
}

static PyMethodDef methods[] = {{"exports", library_exports, METH_NOARGS, NULL}, {0}};
static PyType_Slot slots[] = {{Py_tp_new, library_new}, {Py_tp_dealloc, library_dealloc}, {Py_tp_methods, methods}, {0}};
PyType_Spec library_spec = {"eltc.runtime.launcher._native.Library", sizeof(Library), 0, Py_TPFLAGS_DEFAULT, slots};
