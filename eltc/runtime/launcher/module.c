// The extension module. _native.pyi documents what it offers.
#define ELTC_DEFINES_NUMPY_API
#include "python_api.h"

#include "callable.h"
#include "dlpack.h"
#include "family.h"
#include "launch.h"
#include "library.h"
#include "memory.h"
#include "thread_pool.h"
#include "warm_call.h"

static PyMethodDef functions[] = {
    {"set_tracing", set_tracing, METH_O, NULL},
    {"empty", empty, METH_VARARGS, NULL},
    {"call_on_tensors", (PyCFunction)(void (*)(void))call_on_tensors, METH_FASTCALL, NULL},
    {0},
};
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "eltc.runtime.launcher._native", .m_size = -1, .m_methods = functions,
};

// The type lives as long as the process.
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

PyMODINIT_FUNC PyInit__native(void) {
    if (PyArray_ImportNumPyAPI() < 0 || !memory_initialize() || !callable_initialize()) return NULL;
    if (!pool_initialize()) return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    bool complete = module && (library_type = add_type(module, &library_spec)) &&
                    (launch_type = add_type(module, &launch_spec)) &&
                    (warm_call_type = add_type(module, &warm_call_spec)) &&
                    (family_type = add_type(module, &family_spec)) && add_type(module, &callable_spec);
    if (!complete) Py_CLEAR(module);
    return module;
}
