// Reads another library's tensor through DLPack's C exchange interface, which is several times faster than Python's.
#pragma once

#include "python_api.h"

// view_of_tensor(exchange, tensor), as _native.pyi documents it.
PyObject *view_of_tensor(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
