// The type WarmCall: a Launch, and where each of its inputs comes from among a call's arguments.
#pragma once

#include "call_key.h"
#include "launch.h"

extern PyType_Spec warm_call_spec;
extern PyTypeObject *warm_call_type;

const Launch *warm_call_launch(PyObject *call);

// A new WarmCall like `model`, whose launch has other sizes. Raises ValueError if one is out of range.
PyObject *warm_call_resized(PyObject *model, const int64_t *sizes);

// Whether every argument that the call reads is there, and is of the kind that it is read as. Raises ValueError if not.
bool warm_call_accepts(PyObject *call, const Arguments *arguments);

// Returns the results, or None, with nothing written, for a number out of range or an `out=` that overlaps.
PyObject *warm_call_run(PyObject *call, const Arguments *arguments);
