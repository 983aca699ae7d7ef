#include "elf_image.h"

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__) && defined(__LP64__)
enum { MACHINE = EM_X86_64, RELATIVE_RELOCATION = R_X86_64_RELATIVE };
#elif defined(__AARCH64EL__)
enum { MACHINE = EM_AARCH64, RELATIVE_RELOCATION = R_AARCH64_RELATIVE };
#elif defined(__riscv) && __riscv_xlen == 64
enum { MACHINE = EM_RISCV, RELATIVE_RELOCATION = R_RISCV_RELATIVE };
#else
#error "eltc compiles for x86_64, aarch64 and riscv64 only"
#endif

#define MAX_SEGMENTS 32
#define MAX_IMAGE_BYTES (UINT64_C(1) << 32)

static const char DAMAGED[] = "its code is not an intact ELF shared object";

// Addresses in the image, from its dynamic section.
typedef struct {
    uint64_t relocations, relocation_bytes, symbols, names, hash_table;
} Tables;

static bool within(uint64_t start, uint64_t length, uint64_t total) { return start <= total && length <= total - start; }

static bool read_image(const ElfImage *image, uint64_t address, void *into, size_t length) {
    if (!within(address, length, image->length)) return false;
    memcpy(into, image->base + address, length);
    return true;
}

static const char *copy_segments(ElfImage *image, const Elf64_Phdr *segments, int count, const char *file, size_t length) {
    uint64_t end = 0;
    for (const Elf64_Phdr *s = segments; s < segments + count; s++) {
        if (s->p_type != PT_LOAD) continue;
        if (!within(s->p_offset, s->p_filesz, length) || s->p_filesz > s->p_memsz) return DAMAGED;
        if (s->p_vaddr < end || !within(s->p_vaddr, s->p_memsz, MAX_IMAGE_BYTES)) return DAMAGED;
        end = s->p_vaddr + s->p_memsz;
    }
    if (end == 0) return DAMAGED;
    void *base = mmap(NULL, end, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) return "there is no memory for its code";
    image->base = base;
    image->length = end;
    for (const Elf64_Phdr *s = segments; s < segments + count; s++)
        if (s->p_type == PT_LOAD) memcpy(image->base + s->p_vaddr, file + s->p_offset, s->p_filesz);
    return NULL;
}

static const char *find_tables(const ElfImage *image, const Elf64_Phdr *segments, int count, Tables *tables) {
    const Elf64_Phdr *dynamic = segments;
    while (dynamic < segments + count && dynamic->p_type != PT_DYNAMIC) dynamic++;
    if (dynamic == segments + count) return DAMAGED;
    Elf64_Dyn entry;
    for (uint64_t at = dynamic->p_vaddr; read_image(image, at, &entry, sizeof entry); at += sizeof entry) {
        switch (entry.d_tag) {
            case DT_NULL: return tables->symbols && tables->names && tables->hash_table ? NULL : DAMAGED;
            case DT_RELA: tables->relocations = entry.d_un.d_ptr; break;
            case DT_RELASZ: tables->relocation_bytes = entry.d_un.d_val; break;
            case DT_SYMTAB: tables->symbols = entry.d_un.d_ptr; break;
            case DT_STRTAB: tables->names = entry.d_un.d_ptr; break;
            case DT_HASH: tables->hash_table = entry.d_un.d_ptr; break;
            case DT_NEEDED:
            case DT_JMPREL:
            case DT_REL:
            case DT_INIT:
            case DT_INIT_ARRAY: return "its code needs a dynamic linker";
        }
    }
    return DAMAGED;
}

static const char *relocate(ElfImage *image, const Tables *tables) {
    Elf64_Rela relocation;
    for (uint64_t at = 0; at < tables->relocation_bytes; at += sizeof relocation) {
        if (!read_image(image, tables->relocations + at, &relocation, sizeof relocation)) return DAMAGED;
        if (ELF64_R_TYPE(relocation.r_info) != RELATIVE_RELOCATION) return "its code needs a dynamic linker";
        uint64_t pointer = (uintptr_t)image->base + (uint64_t)relocation.r_addend;
        if (!within(relocation.r_offset, sizeof pointer, image->length)) return DAMAGED;
        memcpy(image->base + relocation.r_offset, &pointer, sizeof pointer);
    }
    return NULL;
}

static const char *find_symbol(const ElfImage *image, const Tables *tables, const char *name, void **address) {
    struct {
        uint32_t buckets, symbols;
    } counts;
    if (!read_image(image, tables->hash_table, &counts, sizeof counts)) return DAMAGED;
    size_t name_bytes = strlen(name) + 1;
    for (uint64_t i = 0; i < counts.symbols; i++) {
        Elf64_Sym symbol;
        if (!read_image(image, tables->symbols + i * sizeof symbol, &symbol, sizeof symbol)) return DAMAGED;
        uint64_t at = tables->names + symbol.st_name;
        if (!within(at, name_bytes, image->length) || memcmp(image->base + at, name, name_bytes) != 0) continue;
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_value >= image->length) return DAMAGED;
        *address = image->base + symbol.st_value;
        return NULL;
    }
    return "its code is not an IREE executable library";
}

// IREE's code has no variables, so once it is relocated nothing stays writable.
static const char *protect(ElfImage *image, const Elf64_Phdr *segments, int count) {
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    bool done = mprotect(image->base, image->length, PROT_READ) == 0;
    for (const Elf64_Phdr *s = segments; s < segments + count; s++) {
        if (s->p_type != PT_LOAD || !(s->p_flags & PF_X)) continue;
        char *first_page = image->base + s->p_vaddr / page * page, *end = image->base + s->p_vaddr + s->p_memsz;
        done = done && mprotect(first_page, (size_t)(end - first_page), PROT_READ | PROT_EXEC) == 0;
        __builtin___clear_cache(first_page, end);
        image->code_bytes += s->p_memsz;
    }
    return done ? NULL : "this system does not let the process make memory executable";
}

const char *elf_load(ElfImage *image, const char *file, size_t length, const char *symbol, void **address) {
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    *image = (ElfImage){0};
    if (length < sizeof header) return DAMAGED;
    memcpy(&header, file, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN) return DAMAGED;
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != MACHINE) return "its code is for another architecture";
    int count = header.e_phnum;
    size_t table_bytes = (size_t)count * sizeof *segments;
    if (count > MAX_SEGMENTS || header.e_phentsize != sizeof *segments || !within(header.e_phoff, table_bytes, length))
        return DAMAGED;
    memcpy(segments, file + header.e_phoff, table_bytes);

    Tables tables = {0};
    const char *problem = copy_segments(image, segments, count, file, length);
    if (!problem) problem = find_tables(image, segments, count, &tables);
    if (!problem) problem = relocate(image, &tables);
    if (!problem) problem = find_symbol(image, &tables, symbol, address);
    return problem ? problem : protect(image, segments, count);
}

void elf_unload(ElfImage *image) {
    if (image->base) munmap(image->base, image->length);
    *image = (ElfImage){0};
}
