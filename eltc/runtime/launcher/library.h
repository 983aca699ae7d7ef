// The type Library: the CPU code of one .vmfb, loaded and checked.
#pragma once

#include "python_api.h"

#include "dispatch.h"

extern PyType_Spec library_spec;
extern PyTypeObject *library_type;

// Sets the dispatch's function to the export `name`, if that takes the dispatch's counts of constants and bindings.
// Otherwise raises ValueError. The function is valid while `library` lives.
bool library_bind(PyObject *library, const char *name, Dispatch *dispatch);
