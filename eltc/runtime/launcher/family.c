#include "family.h"

#include "launch.h"
#include "warm_call.h"

// For one key. They are tried in turn, and most are ruled out by their first few instructions.
#define MAX_FAMILIES 64

// As `Opcode` in runtime/family.py.
enum { NUMBER, ADD, MUL, FLOORDIV, MIN, MAX, SAME };

// The first registers hold the measures, and each instruction sets the next. `a` and `b` are earlier registers,
// except that NUMBER has its value in `a`.
typedef struct {
    int64_t opcode, a, b;
} Instruction;

typedef struct {
    PyObject_HEAD
    PyObject *arguments;  // of the constructor, which keep the next two alive
    PyObject *model, *stages;
    Py_ssize_t measure_count, instruction_count, size_count;
    Instruction *instructions;
    int64_t *size_registers;
    int64_t *registers, *sizes;  // room for one evaluation, which the GIL guards
} Family;

PyTypeObject *family_type;

// Returns false if a condition fails, or if the result is not an int64.
static bool execute(const Instruction *instruction, const int64_t *registers, int64_t *result) {
    if (instruction->opcode == NUMBER) return *result = instruction->a, true;
    int64_t a = registers[instruction->a], b = registers[instruction->b];
    switch (instruction->opcode) {
        case ADD: return !__builtin_add_overflow(a, b, result);
        case MUL: return !__builtin_mul_overflow(a, b, result);
        case MIN: return *result = size_min(a, b), true;
        case MAX: return *result = size_max(a, b), true;
        case FLOORDIV:
            if (b == 0 || (a == INT64_MIN && b == -1)) return false;
            return *result = size_floordiv(a, b), true;
        default: return *result = a, a == b;
    }
}

PyObject *family_member(PyObject *family, const Measures *measures) {
    Family *self = (Family *)family;
    if (measures->count != self->measure_count) return NULL;
    memcpy(self->registers, measures->values, (size_t)measures->count * sizeof(int64_t));
    for (Py_ssize_t i = 0; i < self->instruction_count; i++)
        if (!execute(&self->instructions[i], self->registers, &self->registers[self->measure_count + i])) return NULL;
    for (Py_ssize_t i = 0; i < self->size_count; i++) self->sizes[i] = self->registers[self->size_registers[i]];
    PyObject *member = warm_call_resized(self->model, self->sizes);
    if (!member) PyErr_Clear();  // Python then meets the same obstacle, and explains it
    return member;
}

PyObject *family_model(PyObject *family) { return ((Family *)family)->model; }

PyObject *family_stages(PyObject *family) { return ((Family *)family)->stages; }

static bool have_one_program(const Family *a, const Family *b) {
    return a->instruction_count == b->instruction_count &&
           !memcmp(a->instructions, b->instructions, (size_t)a->instruction_count * sizeof(Instruction));
}

PyObject *families_with(PyObject *family, PyObject *others) {
    PyObject *kept[MAX_FAMILIES] = {family};
    int count = 1;
    for (Py_ssize_t i = 0; others && i < Py_SIZE(others) && count < MAX_FAMILIES; i++) {
        PyObject *other = PyTuple_GetItem(others, i);
        if (!have_one_program((Family *)family, (Family *)other)) kept[count++] = other;
    }
    PyObject *families = PyTuple_New(count);
    for (int i = 0; families && i < count; i++) PyTuple_SetItem(families, i, Py_NewRef(kept[i]));
    return families;
}

static bool is_valid(const Family *self) {
    bool valid = true;
    for (Py_ssize_t i = 0; i < self->instruction_count; i++) {
        Instruction each = self->instructions[i];
        bool reads_earlier = Py_MIN(each.a, each.b) >= 0 && Py_MAX(each.a, each.b) < self->measure_count + i;
        valid &= each.opcode == NUMBER || (NUMBER < each.opcode && each.opcode <= SAME && reads_earlier);
    }
    for (Py_ssize_t i = 0; i < self->size_count; i++)
        valid &= 0 <= self->size_registers[i] && self->size_registers[i] < self->measure_count + self->instruction_count;
    return valid;
}

static bool read_family(Family *self, PyObject *args) {
    PyObject *instructions, *sizes;
    if (!PyArg_ParseTuple(args, "O!O!nO!O!", warm_call_type, &self->model, &PyTuple_Type, &self->stages,
                          &self->measure_count, &PyTuple_Type, &instructions, &PyTuple_Type, &sizes))
        return false;
    self->arguments = Py_NewRef(args);
    self->instruction_count = PyTuple_Size(instructions);
    self->size_count = PyTuple_Size(sizes);
    bool valid = require(0 <= self->measure_count && self->measure_count <= MAX_KEY_WORDS, "too many measures") &&
                 require(self->size_count == warm_call_launch(self->model)->size_count, "each size needs a register") &&
                 (self->instructions = new_items(self->instruction_count, sizeof(Instruction))) &&
                 (self->registers = new_items(self->measure_count + self->instruction_count, sizeof(int64_t))) &&
                 (self->sizes = new_items(self->size_count, sizeof(int64_t))) &&
                 (self->size_registers = read_integers(sizes));
    for (Py_ssize_t i = 0; valid && i < self->instruction_count; i++) {
        long long opcode = 0, a = 0, b = 0;
        valid = PARSE_ITEM(instructions, i, "(LLL)", &opcode, &a, &b);
        self->instructions[i] = (Instruction){opcode, a, b};
    }
    return valid && require(is_valid(self), "a family's program reads a register that is not set");
}

static PyObject *family_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !read_family((Family *)self, args)) Py_CLEAR(self);
    return self;
}

static void family_dealloc(PyObject *object) {
    Family *self = (Family *)object;
    PyMem_Free(self->instructions);
    PyMem_Free(self->size_registers);
    PyMem_Free(self->registers);
    PyMem_Free(self->sizes);
    Py_XDECREF(self->arguments);
    free_instance(object);
}

static PyType_Slot slots[] = {{Py_tp_new, family_new}, {Py_tp_dealloc, family_dealloc}, {0}};
PyType_Spec family_spec = {"eltc.runtime.launcher._native.Family", sizeof(Family), 0, Py_TPFLAGS_DEFAULT, slots};
