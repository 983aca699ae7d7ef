#include "call_table.h"

#define MAX_ENTRIES 1024
#define FIRST_BUCKET_BITS 3

static Entry **bucket_of(const CallTable *table, uint64_t hash) {
    return &table->buckets[hash >> (64 - table->bucket_bits)];
}

static size_t bytes_of(const Key *key) { return (size_t)key->count * sizeof *key->words; }

const Entry *table_find(const CallTable *table, const Key *key) {
    const Entry *entry = table->count ? *bucket_of(table, key->hash) : NULL;
    for (; entry; entry = entry->next_in_bucket)
        if (entry->hash == key->hash && entry->word_count == key->count && !memcmp(entry->words, key->words, bytes_of(key)))
            break;
    return entry;
}

static void link_entry(CallTable *table, Entry *entry) {
    Entry **bucket = bucket_of(table, entry->hash);
    entry->next_in_bucket = *bucket;
    *bucket = entry;
}

// The entry must be out of its table by now, since dropping a reference can run code that calls the kernel.
static void free_entry(Entry *entry) {
    Py_XDECREF(entry->call);
    Py_XDECREF(entry->watched);
    Py_XDECREF(entry->keep_alive);
    PyMem_Free(entry);
}

static void drop_oldest(CallTable *table) {
    Entry *entry = table->oldest, **link = bucket_of(table, entry->hash);
    while (*link != entry) link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    table->oldest = entry->newer;
    table->count--;
    free_entry(entry);
}

static bool grow(CallTable *table) {
    int bits = table->buckets ? table->bucket_bits + 1 : FIRST_BUCKET_BITS;
    Entry **buckets = new_items(1 << bits, sizeof *buckets);
    if (!buckets) return false;
    PyMem_Free(table->buckets);
    table->buckets = buckets;
    table->bucket_bits = bits;
    for (Entry *entry = table->oldest; entry; entry = entry->newer) link_entry(table, entry);
    return true;
}

static Entry *add_entry(CallTable *table, const Key *key) {
    if ((!table->buckets || table->count > 1 << table->bucket_bits) && !grow(table)) return NULL;
    Entry *entry = new_items(1, sizeof *entry + bytes_of(key));
    if (!entry) return NULL;
    entry->keep_alive = Py_NewRef(key->keep_alive);
    entry->hash = key->hash;
    entry->word_count = key->count;
    memcpy(entry->words, key->words, bytes_of(key));
    link_entry(table, entry);
    *(table->count++ ? &table->newest->newer : &table->oldest) = entry;
    return table->newest = entry;
}

// Returns the reference that `field` held, if it is replaced.
static PyObject *replace(PyObject **field, PyObject *value) {
    if (!value) return NULL;
    PyObject *old = *field;
    *field = Py_NewRef(value);
    return old;
}

bool table_store(CallTable *table, const Key *key, PyObject *call, PyObject *watched) {
    Entry *entry = (Entry *)table_find(table, key);
    if (!entry && !(entry = add_entry(table, key))) return false;
    PyObject *old_call = replace(&entry->call, call), *old_watched = replace(&entry->watched, watched);
    Py_XDECREF(old_call);
    Py_XDECREF(old_watched);
    if (table->count > MAX_ENTRIES) drop_oldest(table);
    return true;
}

void table_clear(CallTable *table) {
    Entry *entry = table->oldest;
    PyMem_Free(table->buckets);
    *table = (CallTable){0};
    for (Entry *next; entry; entry = next) {
        next = entry->newer;
        free_entry(entry);
    }
}

int table_traverse(const CallTable *table, visitproc visit, void *arg) {
    for (const Entry *entry = table->oldest; entry; entry = entry->newer) {
        Py_VISIT(entry->call);
        Py_VISIT(entry->watched);
        Py_VISIT(entry->keep_alive);
    }
    return 0;
}
