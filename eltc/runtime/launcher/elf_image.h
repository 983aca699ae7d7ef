// Maps a shared object that has no imports, as IREE's are, from bytes in memory.
//
// dlopen takes only a path. A temporary file fails where the folder is read-only or mounted noexec, and a memfd needs
// a descriptor to stay open for each kernel, since dlopen takes a path that it has seen before for the same library.
#pragma once

#include <stddef.h>

typedef struct {
    char *base;
    size_t length;
    size_t code_bytes;
} ElfImage;

// Maps `file` and finds the function `symbol` in it. Returns NULL, or why it failed. Call elf_unload in both cases.
const char *elf_load(ElfImage *image, const char *file, size_t file_length, const char *symbol, void **address);
void elf_unload(ElfImage *image);
