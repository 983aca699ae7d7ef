// Calls a kernel on PyTorch's tensors through DLPack's C exchange interface, which is several times faster than Python's.
#pragma once

#include "python_api.h"

// call_on_tensors(library, kernel, args, kwargs, records_gradients), as _native.pyi documents it.
PyObject *call_on_tensors(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
