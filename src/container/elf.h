/* Reads 64-bit little-endian ELF files in place. Nothing reaches outside the given bytes, whatever they hold, and they
 * need no alignment. */
#ifndef GPULINK_CONTAINER_ELF_H
#define GPULINK_CONTAINER_ELF_H

#include "base/buffer.h"

#include <elf.h>

typedef struct ElfFile {
    Bytes bytes;
    Elf64_Ehdr header;
    size_t section_count, segment_count;
    Bytes section_names;
} ElfFile;

typedef struct ElfSection {
    const char *name; /* never NULL */
    Elf64_Shdr header;
    Bytes bytes; /* empty for SHT_NOBITS */
} ElfSection;

typedef struct ElfSegment {
    Elf64_Phdr header;
    Bytes bytes; /* the part that is in the file */
} ElfSegment;

typedef struct ElfSymbols {
    Bytes entries, names;
    size_t count;
} ElfSymbols;

typedef struct ElfSymbol {
    const char *name; /* never NULL */
    Elf64_Sym entry;
} ElfSymbol;

/* False unless the header, both tables, and every section and segment lie inside the bytes. */
bool elf_open(Bytes bytes, ElfFile *elf);

/* An index past the end gives zeros and an empty name. */
ElfSection elf_section(const ElfFile *elf, size_t index);
ElfSegment elf_segment(const ElfFile *elf, size_t index);
bool elf_find_section(const ElfFile *elf, const char *name, ElfSection *section);

/* The first table of that type, SHT_SYMTAB or SHT_DYNSYM; empty if there is none. */
ElfSymbols elf_symbols(const ElfFile *elf, uint32_t type);
ElfSymbol elf_symbol(const ElfSymbols *symbols, size_t index);

/* Takes notes off the front of a note section or segment until one matches, and gives its descriptor. */
bool elf_next_note(Bytes *notes, const char *owner, uint32_t type, Bytes *descriptor);

/* Fills an empty buffer with a relocatable file that has one more section. The file must have section names. */
void elf_copy_with_section(const ElfFile *elf, const ElfSection *section, Buffer *copy);

/* The size that the headers at this address claim for their file. */
size_t elf_measure(const void *image);

#endif
