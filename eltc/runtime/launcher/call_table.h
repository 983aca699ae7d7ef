// A hash table of remembered calls, by their keys. When it is full, the oldest entry goes.
// A dict would do, but making its key and looking that up is a tenth of a small call.
#pragma once

#include "call_key.h"

typedef struct Entry {
    struct Entry *next_in_bucket, *newer;
    PyObject *call;        // a WarmCall or a tuple of families, or NULL
    PyObject *watched;     // NULL, or what to add to the key for another look-up if there is no call or it declines
    PyObject *keep_alive;  // the objects whose addresses are in the key
    uint64_t hash;
    int word_count;
    uint64_t words[];
} Entry;

// All zeros is an empty table.
typedef struct {
    Entry **buckets;
    int bucket_bits, count;
    Entry *oldest, *newest;
} CallTable;

// An entry is valid until Python code next runs, which releasing the GIL or dropping a reference may cause.
const Entry *table_find(const CallTable *table, const Key *key);

// Adds or changes the key's entry. Where `call` or `watched` is NULL, the entry keeps what it had.
bool table_store(CallTable *table, const Key *key, PyObject *call, PyObject *watched);

void table_clear(CallTable *table);
int table_traverse(const CallTable *table, visitproc visit, void *arg);
