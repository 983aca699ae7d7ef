#include "callable.h"

#include "call_table.h"
#include "environment.h"
#include "family.h"
#include "warm_call.h"

typedef struct {
    PyObject_HEAD
    CallTable calls;               // that Python prepared
    CallTable families;            // by keys without lengths and strides
    CallTable members;             // calls made from families, kept apart so that they never push out the costly ones
    uint64_t environment_version;  // that the tables' calls were prepared under
    PyObject *guards;              // NULL, or a tuple of (holder, name, expected value)
} WarmCallable;

static _Thread_local bool is_tracing;
static PyObject *call_in_python_name;

// A holder is a dict, such as a module's globals, or an object with attributes, such as a closure's cell.
static bool guard_holds(PyObject *guard) {
    PyObject *holder = PyTuple_GetItem(guard, 0), *name = PyTuple_GetItem(guard, 1), *found;
    if (PyDict_CheckExact(holder)) {
        found = PyDict_GetItemWithError(holder, name);
    } else {
        found = PyObject_GetAttr(holder, name);
        Py_XDECREF(found);  // only its address is used
    }
    if (!found) PyErr_Clear();
    return found == PyTuple_GetItem(guard, 2);
}

static bool guards_hold(const WarmCallable *self) {
    if (!self->guards) return true;
    PyObject *guards = Py_NewRef(self->guards);  // reading an attribute may run code that replaces them
    bool hold = true;
    for (Py_ssize_t i = 0; hold && i < Py_SIZE(guards); i++) hold = guard_holds(PyTuple_GetItem(guards, i));
    Py_DECREF(guards);
    return hold;
}

static void forget(WarmCallable *self) {
    table_clear(&self->calls);
    table_clear(&self->families);
    table_clear(&self->members);
}

// Adds each stage of watched values to the key, and leaves in the table the entries that lead a look-up there.
// Returns false if the call has no such key, or with an exception set.
static bool store_stages(CallTable *table, Key *key, const Arguments *arguments, PyObject *stages) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(stages); i++) {
        PyObject *watched = PyTuple_GetItem(stages, i);
        if (!require(PyTuple_Check(watched), "a stage must be a tuple") || !table_store(table, key, NULL, watched) ||
            !key_add_watched(key, arguments, watched))
            return false;
    }
    return true;
}

// Returns False if the call has no key.
static PyObject *store_call(CallTable *table, PyObject *args, PyObject *kwargs, PyObject *stages, PyObject *call) {
    PyObject *keep_alive = PyList_New(0);
    Key key;
    Arguments arguments;
    bool stored = keep_alive && key_of_call(&key, &arguments, args, kwargs, keep_alive, NULL) &&
                  warm_call_accepts(call, &arguments) && store_stages(table, &key, &arguments, stages) &&
                  table_store(table, &key, call, NULL);
    Py_XDECREF(keep_alive);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(stored);
}

// Runs the table's call for this key, which it extends. Returns None if there is none, or if it is `declined`.
static inline PyObject *run_stored(const CallTable *table, Key *key, const Arguments *arguments, bool *declined) {
    bool has_key = true;
    for (const Entry *entry; has_key && (entry = table_find(table, key));) {
        PyObject *call = Py_XNewRef(entry->call), *watched = Py_XNewRef(entry->watched);
        PyObject *results = call ? warm_call_run(call, arguments) : Py_NewRef(Py_None);
        has_key = results == Py_None && watched && key_add_watched(key, arguments, watched);
        *declined |= call != NULL;
        Py_XDECREF(call);
        Py_XDECREF(watched);
        if (results != Py_None) return results;
        Py_DECREF(results);
    }
    Py_RETURN_NONE;
}

// The next two are not inlined, so that their keys are off the stack while Python runs.

// Returns None if no stored call serves. `is_new` then says whether a family might.
__attribute__((noinline)) static PyObject *call_warm(WarmCallable *self, PyObject *args, PyObject *kwargs, bool *is_new) {
    Key key;
    Arguments arguments;
    if (!key_of_call(&key, &arguments, args, kwargs, NULL, NULL)) Py_RETURN_NONE;
    int count = key.count;
    uint64_t hash = key.hash;
    bool declined = false;
    PyObject *results = run_stored(&self->calls, &key, &arguments, &declined);
    if (results != Py_None || declined) return results;
    Py_DECREF(results);
    key.count = count;
    key.hash = hash;
    results = run_stored(&self->members, &key, &arguments, &declined);
    *is_new = !declined;
    return results;
}

// Makes a WarmCall from a family that this call is in, and gives that family's stages. Returns NULL if there is none.
__attribute__((noinline)) static PyObject *make_member(WarmCallable *self, PyObject *args, PyObject *kwargs, PyObject **stages) {
    Key key;
    Arguments arguments;
    Measures measures;
    PyObject *member = NULL;
    bool has_key = key_of_call(&key, &arguments, args, kwargs, NULL, &measures);
    for (const Entry *entry; has_key && (entry = table_find(&self->families, &key));) {
        PyObject *families = Py_XNewRef(entry->call), *watched = Py_XNewRef(entry->watched);
        for (Py_ssize_t i = 0; families && !member && i < Py_SIZE(families); i++) {
            PyObject *family = PyTuple_GetItem(families, i);
            if ((member = family_member(family, &measures))) *stages = Py_NewRef(family_stages(family));
        }
        has_key = !member && watched && key_add_watched(&key, &arguments, watched);
        Py_XDECREF(families);
        Py_XDECREF(watched);
    }
    return member;
}

// Returns None if only Python can make the call.
static PyObject *call_without_python(WarmCallable *self, PyObject *args, PyObject *kwargs) {
    bool is_new = false;
    PyObject *results = call_warm(self, args, kwargs, &is_new), *member, *stages = NULL;
    if (!is_new || !self->families.count || !(member = make_member(self, args, kwargs, &stages))) return results;
    Py_DECREF(results);
    PyObject *stored = store_call(&self->members, args, kwargs, stages, member);
    Py_DECREF(member);
    Py_DECREF(stages);
    if (!stored) return NULL;
    Py_DECREF(stored);
    return call_warm(self, args, kwargs, &is_new);
}

static PyObject *callable_call(PyObject *object, PyObject *args, PyObject *kwargs) {
    WarmCallable *self = (WarmCallable *)object;
    uint64_t version = environment_version();
    if (self->environment_version != version) {
        self->environment_version = version;
        forget(self);
    }
    if (!is_tracing && guards_hold(self)) {
        PyObject *results = call_without_python(self, args, kwargs);
        if (results != Py_None) return results;
        Py_DECREF(results);
    }
    PyObject *keywords = kwargs ? Py_NewRef(kwargs) : PyDict_New();
    PyObject *results = keywords ? PyObject_CallMethodObjArgs(object, call_in_python_name, args, keywords, NULL) : NULL;
    Py_XDECREF(keywords);
    return results;
}

static PyObject *callable_remember_call(PyObject *object, PyObject *own_args) {
    WarmCallable *self = (WarmCallable *)object;
    PyObject *args, *kwargs, *stages, *call;
    if (!PyArg_ParseTuple(own_args, "O!O!O!O!", &PyTuple_Type, &args, &PyDict_Type, &kwargs, &PyTuple_Type, &stages,
                          warm_call_type, &call))
        return NULL;
    if (self->environment_version != environment_version()) Py_RETURN_FALSE;
    return store_call(&self->calls, args, kwargs, stages, call);
}

static bool store_family(CallTable *table, const Key *key, PyObject *family) {
    const Entry *entry = table_find(table, key);
    PyObject *others = entry ? Py_XNewRef(entry->call) : NULL, *families = families_with(family, others);
    bool stored = families && table_store(table, key, families, NULL);
    Py_XDECREF(others);
    Py_XDECREF(families);
    return stored;
}

static PyObject *callable_remember_family(PyObject *object, PyObject *own_args) {
    WarmCallable *self = (WarmCallable *)object;
    PyObject *args, *kwargs, *family;
    if (!PyArg_ParseTuple(own_args, "O!O!O!", &PyTuple_Type, &args, &PyDict_Type, &kwargs, family_type, &family)) return NULL;
    if (self->environment_version != environment_version()) Py_RETURN_FALSE;
    PyObject *keep_alive = PyList_New(0);
    Key key;
    Arguments arguments;
    Measures measures;
    bool stored = keep_alive && key_of_call(&key, &arguments, args, kwargs, keep_alive, &measures) &&
                  warm_call_accepts(family_model(family), &arguments) &&
                  store_stages(&self->families, &key, &arguments, family_stages(family)) &&
                  store_family(&self->families, &key, family);
    Py_XDECREF(keep_alive);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(stored);
}

static PyObject *callable_set_guards(PyObject *object, PyObject *guards) {
    WarmCallable *self = (WarmCallable *)object;
    bool valid = PyTuple_CheckExact(guards);
    for (Py_ssize_t i = 0; valid && i < Py_SIZE(guards); i++) {
        PyObject *guard = PyTuple_GetItem(guards, i);
        valid = PyTuple_Check(guard) && Py_SIZE(guard) == 3 && PyUnicode_Check(PyTuple_GetItem(guard, 1));
    }
    if (!require(valid, "guards must be a tuple of (holder, name, value)")) return NULL;
    PyObject *old = self->guards;
    self->guards = Py_NewRef(guards);
    Py_XDECREF(old);
    Py_RETURN_NONE;
}

static int callable_traverse(PyObject *object, visitproc visit, void *arg) {
    const WarmCallable *self = (WarmCallable *)object;
    Py_VISIT((PyObject *)Py_TYPE(object));
    Py_VISIT(self->guards);
    int stop = table_traverse(&self->calls, visit, arg);
    if (!stop) stop = table_traverse(&self->families, visit, arg);
    return stop ? stop : table_traverse(&self->members, visit, arg);
}

static int callable_clear(PyObject *object) {
    forget((WarmCallable *)object);
    Py_CLEAR(((WarmCallable *)object)->guards);
    return 0;
}

static void callable_dealloc(PyObject *object) {
    PyObject_GC_UnTrack(object);
    callable_clear(object);
    free_instance(object);
}

PyObject *set_tracing(PyObject *Py_UNUSED(module), PyObject *active) {
    is_tracing = active == Py_True;
    Py_RETURN_NONE;
}

bool callable_initialize(void) { return (call_in_python_name = PyUnicode_InternFromString("_call_in_python")) != NULL; }

static PyMethodDef methods[] = {
    {"_remember_call", callable_remember_call, METH_VARARGS, NULL},
    {"_remember_family", callable_remember_family, METH_VARARGS, NULL},
    {"_set_guards", callable_set_guards, METH_O, NULL},
    {0},
};
// It has no tp_new of its own, so that object.__new__ still makes instances of its subclasses.
static PyType_Slot slots[] = {
    {Py_tp_call, callable_call},
    {Py_tp_traverse, callable_traverse},
    {Py_tp_clear, callable_clear},
    {Py_tp_dealloc, callable_dealloc},
    {Py_tp_methods, methods},
    {0},
};
PyType_Spec callable_spec = {"eltc.runtime.launcher._native.WarmCallable", sizeof(WarmCallable), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
