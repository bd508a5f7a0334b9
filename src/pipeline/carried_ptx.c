#include "pipeline/carried_ptx.h"

#include "container/description.h"
#include "container/elf.h"
#include "link/output_modules.h"
#include "target/abi/cpu_bytecode.h"

#define PTX_SECTION ".gpulink.ptx"

static bool is_for_cpu(const Build *build)
{
    return build->target && build->target->processor == PROCESSOR_CPU;
}

typedef struct Printing {
    Build *build;
    Printed module;
    Buffer all;
} Printing;

static gpulink_status print_modules(void *context)
{
    Printing *printing = context;
    Arena *arena = &printing->build->arena;
    Symbols symbols = link_closure(arena, &printing->build->link.nodes);
    OutputModules modules = output_modules_split(arena, &symbols);
    VECTOR_EACH (module, modules) {
        buffer_free(&printing->module.text);
        printing->module = (Printed){0};
        ptx_print(arena, &module->header, &module->symbols, true, &printing->module);
        buffer_append(&printing->all, buffer_text(&printing->module.text), printing->module.text.size + 1);
    }
    return GPULINK_OK;
}

gpulink_status carry_ptx(Build *build, Buffer *file)
{
    ElfFile elf;
    if (!is_for_cpu(build) || !build->link.nodes.count || !elf_open(buffer_bytes(file), &elf))
        return GPULINK_OK;
    Printing printing = {build};
    Buffer copy = {0};
    gpulink_status status = arena_guard(&build->arena, build->reporter.log, print_modules, &printing);
    ElfSection section = {PTX_SECTION, {.sh_type = SHT_PROGBITS, .sh_addralign = 1}, buffer_bytes(&printing.all)};
    elf_copy_with_section(&elf, &section, &copy);
    if (status == GPULINK_OK && (copy.failed || printing.all.failed))
        status = log_out_of_memory(build->reporter.log);
    buffer_free(&printing.module.text);
    buffer_free(&printing.all);
    buffer_free(file);
    *file = copy;
    return status;
}

/* Empty unless it has all kernels: one that came from host IR or from an older object has no PTX. */
static Bytes whole_ptx_of(Bytes section, const Description *description)
{
    static const char entry[] = ".entry ";
    const uint8_t *at = section.data, *end = at + section.size;
    size_t count = 0;
    for (; at && (at = memmem(at, (size_t)(end - at), entry, strlen(entry))); at++)
        count++;
    return count >= description->kernels.count ? section : (Bytes){0};
}

/* The request's options are shared with other builds, so this one gets a copy. */
static void turn_checks_on(Build *build)
{
    Options *own = arena_copy(&build->arena, build->options, sizeof *own);
    own->shaping = (JobOptions){0};
    VECTOR_EACH (option, build->options->shaping)
        VECTOR_PUSH(&build->arena, own->shaping, *option);
    options_add(&build->arena, own, "check", NULL);
    build->options = own;
}

/* Empty if the piece serves as it is. */
static Bytes replacement_of(Build *build, const Piece *piece)
{
    ElfFile elf;
    ElfSection section;
    Description description;
    if ((piece->content != CONTENT_CPU_IMAGE && piece->content != CONTENT_CPU_OBJECT) ||
        !elf_open(piece->bytes, &elf) || !elf_find_section(&elf, PTX_SECTION, &section) ||
        description_read(&build->arena, piece->bytes, NULL, &description) != GPULINK_OK)
        return (Bytes){0};
    bool can_run =
        description.bytecode_version == BYTECODE_VERSION || description.bytecode_version == DESCRIPTION_NO_BYTECODE;
    if (can_run && !build->options->check)
        return (Bytes){0};
    if (description.is_checked && !build->options->check)
        turn_checks_on(build);
    return whole_ptx_of(section.bytes, &description);
}

void prefer_carried_ptx(Build *build, Pieces *pieces)
{
    if (!is_for_cpu(build))
        return;
    Pieces given = *pieces;
    *pieces = (Pieces){0};
    VECTOR_EACH (piece, given) {
        Bytes rest = replacement_of(build, piece);
        if (!rest.size)
            VECTOR_PUSH(&build->arena, *pieces, *piece);
        while (rest.size) {
            size_t length = strnlen((const char *)rest.data, rest.size), taken = MIN(length + 1, rest.size);
            Piece module = {CONTENT_PTX, arena_printf(&build->arena, "%s(ptx)", piece->name), "", {rest.data, length}};
            VECTOR_PUSH(&build->arena, *pieces, module);
            rest = (Bytes){rest.data + taken, rest.size - taken};
        }
    }
}
