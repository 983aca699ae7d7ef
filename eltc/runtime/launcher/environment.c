#include "environment.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "ELTC_"

extern char **environ;

// setenv and unsetenv change the list of pointers, so comparing that is enough for other programs' variables. eltc's
// own are compared as text too, since a C library may put a new value at the address of an old one.
typedef struct {
    char **entries;  // `environ` as it was, up to its NULL
    size_t count;
    char **own_entries;  // those of eltc, up to a NULL
    char *own_text;      // and their text, each ended by a 0
    size_t own_bytes;
} Snapshot;

static Snapshot last;
static uint64_t version;

static bool is_own(const char *entry) { return strncmp(entry, PREFIX, strlen(PREFIX)) == 0; }

static bool is_unchanged(char **entries) {
    if (!last.entries) return false;
    for (size_t i = 0; i <= last.count; i++)
        if (entries[i] != last.entries[i]) return false;
    const char *text = last.own_text;
    for (char **own = last.own_entries; *own; own++, text += strlen(text) + 1)
        if (strcmp(*own, text) != 0) return false;
    return true;
}

// All parts are in one allocation, at `entries`, which is NULL if there is no memory.
static Snapshot take_snapshot(char **entries) {
    Snapshot snapshot = {0};
    for (; entries[snapshot.count]; snapshot.count++)
        if (is_own(entries[snapshot.count])) snapshot.own_bytes += strlen(entries[snapshot.count]) + 1;
    size_t pointers = snapshot.count + 1;
    if (!(snapshot.entries = calloc(1, 2 * pointers * sizeof *entries + snapshot.own_bytes))) return snapshot;
    memcpy(snapshot.entries, entries, pointers * sizeof *entries);
    char **own = snapshot.own_entries = snapshot.entries + pointers;
    char *text = snapshot.own_text = (char *)(snapshot.own_entries + pointers);
    for (char **entry = snapshot.entries; *entry; entry++) {
        if (!is_own(*entry)) continue;
        *own++ = *entry;
        text = stpcpy(text, *entry) + 1;
    }
    return snapshot;
}

uint64_t environment_version(void) {
    static char *none[] = {NULL};
    char **entries = environ ? environ : none;
    if (is_unchanged(entries)) return version;
    Snapshot current = take_snapshot(entries);
    bool same = current.entries && last.entries && current.own_bytes == last.own_bytes &&
                memcmp(current.own_text, last.own_text, last.own_bytes) == 0;
    free(last.entries);
    last = current;
    return same ? version : ++version;
}
