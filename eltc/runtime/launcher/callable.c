#include "callable.h"

#include "call_table.h"
#include "environment.h"
#include "warm_call.h"

typedef struct {
    PyObject_HEAD
    CallTable table;
    uint64_t environment_version;  // that the table's calls were prepared under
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

// Returns None if no remembered call serves. It is not inlined, so that the key is off the stack while Python runs.
__attribute__((noinline)) static PyObject *call_warm(WarmCallable *self, PyObject *args, PyObject *kwargs) {
    Key key;
    Arguments arguments;
    bool has_key = key_of_call(&key, &arguments, args, kwargs, NULL);
    for (const Entry *entry; has_key && (entry = table_find(&self->table, &key));) {
        PyObject *call = Py_XNewRef(entry->call), *watched = Py_XNewRef(entry->watched);
        PyObject *results = call ? warm_call_run(call, &arguments) : Py_NewRef(Py_None);
        has_key = results == Py_None && watched && key_add_watched(&key, &arguments, watched);
        Py_XDECREF(call);
        Py_XDECREF(watched);
        if (results != Py_None) return results;
        Py_DECREF(results);
    }
    Py_RETURN_NONE;
}

static PyObject *callable_call(PyObject *object, PyObject *args, PyObject *kwargs) {
    WarmCallable *self = (WarmCallable *)object;
    uint64_t version = environment_version();
    if (self->environment_version != version) {
        self->environment_version = version;
        table_clear(&self->table);
    }
    if (!is_tracing && guards_hold(self)) {
        PyObject *results = call_warm(self, args, kwargs);
        if (results != Py_None) return results;
        Py_DECREF(results);
    }
    PyObject *keywords = kwargs ? Py_NewRef(kwargs) : PyDict_New();
    PyObject *results = keywords ? PyObject_CallMethodObjArgs(object, call_in_python_name, args, keywords, NULL) : NULL;
    Py_XDECREF(keywords);
    return results;
}

static PyObject *remember(WarmCallable *self, Key *key, const Arguments *arguments, PyObject *stages, PyObject *call) {
    if (!warm_call_accepts(call, arguments)) return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(stages); i++) {
        PyObject *watched;
        if (!PARSE_ITEM(stages, i, "O!", &PyTuple_Type, &watched) || !table_store(&self->table, key, NULL, watched)) return NULL;
        if (!key_add_watched(key, arguments, watched)) Py_RETURN_FALSE;
    }
    return table_store(&self->table, key, call, NULL) ? Py_NewRef(Py_True) : NULL;
}

static PyObject *callable_remember(PyObject *object, PyObject *own_args) {
    WarmCallable *self = (WarmCallable *)object;
    PyObject *args, *kwargs, *stages, *call;
    if (!PyArg_ParseTuple(own_args, "O!O!O!O!", &PyTuple_Type, &args, &PyDict_Type, &kwargs, &PyTuple_Type, &stages,
                          warm_call_type, &call))
        return NULL;
    PyObject *keep_alive = PyList_New(0);
    if (!keep_alive) return NULL;
    Key key;
    Arguments arguments;
    bool has_key = self->environment_version == environment_version() && key_of_call(&key, &arguments, args, kwargs, keep_alive);
    PyObject *remembered = has_key ? remember(self, &key, &arguments, stages, call) : Py_NewRef(Py_False);
    Py_DECREF(keep_alive);
    return remembered;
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
    Py_VISIT((PyObject *)Py_TYPE(object));
    Py_VISIT(((WarmCallable *)object)->guards);
    return table_traverse(&((WarmCallable *)object)->table, visit, arg);
}

static int callable_clear(PyObject *object) {
    table_clear(&((WarmCallable *)object)->table);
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
    {"_remember_call", callable_remember, METH_VARARGS, NULL},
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
