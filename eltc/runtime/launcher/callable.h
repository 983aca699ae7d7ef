// The type WarmCallable, the base of kernels and loaded functions. Calling one looks its arguments up among the calls
// and families that it has been told to remember, and leaves any other call to its Python method `_call_in_python`.
#pragma once

#include "python_api.h"

extern PyType_Spec callable_spec;

// The module's function set_tracing.
PyObject *set_tracing(PyObject *module, PyObject *active);

bool callable_initialize(void);
