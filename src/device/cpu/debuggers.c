/* gdb and lldb read a list of object files from memory, as the chapter "JIT Compilation Interface" of gdb's manual lays
 * down. perf reads /tmp/perf-PID.map after the process has ended, so that file stays, and is written only on request.
 */
#include "device/cpu/debuggers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct DebuggerEntry {
    struct DebuggerEntry *next, *previous;
    uint8_t *file;
    uint64_t size;
};

enum { NO_ACTION, REGISTER, UNREGISTER };

/* Debuggers look for these two names in each library's own table of symbols. */
// NOLINTBEGIN(bugprone-reserved-identifier, misc-use-internal-linkage, readability-identifier-naming)
__attribute__((used)) struct {
    uint32_t version, action;
    DebuggerEntry *relevant, *first;
} __jit_debug_descriptor = {1};

void __jit_debug_register_code(void);
__attribute__((used, noinline)) void __jit_debug_register_code(void)
{
    __asm__ volatile("" : : "r"(&__jit_debug_descriptor) : "memory");
}
// NOLINTEND(bugprone-reserved-identifier, misc-use-internal-linkage, readability-identifier-naming)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void tell_debugger(DebuggerEntry *entry, uint32_t action)
{
    __jit_debug_descriptor.relevant = entry;
    __jit_debug_descriptor.action = action;
    __jit_debug_register_code();
    __jit_debug_descriptor.action = NO_ACTION;
}

static void add_to_word(uint8_t *place, uint64_t amount)
{
    uint64_t word;
    memcpy(&word, place, sizeof word);
    word += amount;
    memcpy(place, &word, sizeof word);
}

/* A debugger takes the addresses in the file as they are. */
static void move_addresses(const ElfFile *image, uint8_t *copy, uintptr_t base)
{
    for (size_t i = 0; i < image->segment_count; i++)
        add_to_word(copy + image->header.e_phoff + i * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_vaddr), base);
    for (size_t i = 0; i < image->section_count; i++) {
        ElfSection section = elf_section(image, i);
        if (section.header.sh_flags & SHF_ALLOC)
            add_to_word(copy + image->header.e_shoff + i * sizeof(Elf64_Shdr) + offsetof(Elf64_Shdr, sh_addr), base);
        bool has_symbols = section.header.sh_type == SHT_SYMTAB || section.header.sh_type == SHT_DYNSYM;
        for (size_t at = sizeof(Elf64_Sym); has_symbols && at + sizeof(Elf64_Sym) <= section.bytes.size;
             at += sizeof(Elf64_Sym))
            add_to_word(copy + section.header.sh_offset + at + offsetof(Elf64_Sym, st_value), base);
    }
}

static void tell_perf(const ElfFile *image, uintptr_t base)
{
    const char *wanted = getenv("GPULINK_PERF_MAP");
    if (!wanted || !*wanted || string_equal(wanted, "0"))
        return;
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return;
    ElfSymbols symbols = elf_symbols(image, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        ElfSymbol symbol = elf_symbol(&symbols, i);
        if (ELF64_ST_TYPE(symbol.entry.st_info) == STT_FUNC && symbol.entry.st_size)
            dprintf(file, "%" PRIx64 " %" PRIx64 " %s\n", base + symbol.entry.st_value, symbol.entry.st_size,
                    symbol.name);
    }
    close(file);
}

DebuggerEntry *debuggers_announce(const ElfFile *image, uintptr_t base)
{
    tell_perf(image, base);
    DebuggerEntry *entry = malloc(sizeof *entry + image->bytes.size);
    if (!entry)
        return NULL;
    *entry =
        (DebuggerEntry){.file = memcpy(entry + 1, image->bytes.data, image->bytes.size), .size = image->bytes.size};
    move_addresses(image, entry->file, base);
    pthread_mutex_lock(&lock);
    entry->next = __jit_debug_descriptor.first;
    if (entry->next)
        entry->next->previous = entry;
    __jit_debug_descriptor.first = entry;
    tell_debugger(entry, REGISTER);
    pthread_mutex_unlock(&lock);
    return entry;
}

void debuggers_withdraw(DebuggerEntry *entry)
{
    if (!entry)
        return;
    pthread_mutex_lock(&lock);
    *(entry->previous ? &entry->previous->next : &__jit_debug_descriptor.first) = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    tell_debugger(entry, UNREGISTER);
    pthread_mutex_unlock(&lock);
    free(entry);
}

static void reset_lock(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_lock);
}
