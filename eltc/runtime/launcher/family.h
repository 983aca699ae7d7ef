// The type Family: a warm call for a range of lengths, whose launch's sizes are formulas of the arrays' measures.
#pragma once

#include "call_key.h"

extern PyType_Spec family_spec;
extern PyTypeObject *family_type;

// The WarmCall that the family is modelled on, as a borrowed reference.
PyObject *family_model(PyObject *family);

// The stages of watched arguments, as `_remember_call` takes them, as a borrowed reference.
PyObject *family_stages(PyObject *family);

// A new tuple of `family` and then the newest `others` that differ from it. `others` is a tuple, or NULL.
PyObject *families_with(PyObject *family, PyObject *others);

// A new WarmCall for arrays of these measures, or NULL, with no exception set, if they are not in the family.
PyObject *family_member(PyObject *family, const Measures *measures);
