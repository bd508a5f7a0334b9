/* Finds the functions of the device runtime that a program lacks. For each that needs the host it writes a stub with
 * the signature that the program declared, which makes the call that target/abi/device_calls.h describes. */
#include "pipeline/device_runtime.h"

#include "container/elf.h"
#include "pipeline/steps.h"
#include "ptx/support.h"
#include "target/abi/device_calls.h"

#include <inttypes.h>

typedef enum CallResult { RESULT_IS_ERROR, RESULT_IS_VALUE, RESULT_IS_INT, RESULT_IS_POINTER } CallResult;

#define HOST_CALL(constant, name, result) {name, RESULT_IS_##result},
static const struct {
    const char *name;
    CallResult result;
} host_calls[] = {DEVICE_CALLS(HOST_CALL)};

/* These get a body too, so that they fail the kernels that call them and not the whole link. */
static const char *const unsupported_calls[] = {"DeviceSynchronize",         "GraphLaunch",
                                                "GraphKernelNodeSetParam",   "GraphKernelNodeSetEnabled",
                                                "GraphKernelNodeSetGridDim", "GraphKernelNodeUpdatesApply"};

bool device_runtime_replaces(const Build *build, const Piece *piece)
{
    enum { DECLARATION_BYTES = 64 << 10 };
    static const char mark[] = "__cuda_syscall_cnpv2";
    return build->target && !build->compiler->is_for_nvidia && build->inputs.count > 1 &&
           piece->content == CONTENT_PTX &&
           memmem(piece->bytes.data, MIN(piece->bytes.size, DECLARATION_BYTES), mark, strlen(mark));
}

bool device_runtime_must_link(const Build *build, const Piece *piece)
{
    ElfFile elf;
    if (build->goal != GOAL_LAZY || piece->content != CONTENT_CUBIN || !elf_open(piece->bytes, &elf))
        return false;
    ElfSymbols symbols = elf_symbols(&elf, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        ElfSymbol symbol = elf_symbol(&symbols, i);
        if (symbol.entry.st_shndx == SHN_UNDEF && string_equal(symbol.name, "cudaGraphSetConditional"))
            return true;
    }
    return false;
}

static bool is_named(const char *symbol, const char *name)
{
    const char *prefix = symbol[0] == '_' ? "__cudaCDP2" : "cuda";
    if (!name || !string_starts_with(symbol, prefix) || !string_starts_with(symbol + strlen(prefix), name))
        return false;
    const char *rest = symbol + strlen(prefix) + strlen(name);
    return !*rest || string_equal(rest, "_ptsz");
}

/* ---- Stubs ---- */

static void write_formals(Buffer *text, const Symbols *formals, const char *prefix)
{
    for (size_t i = 0; i < formals->count; i++) {
        const Variable *variable = formals->items[i]->variable;
        buffer_append_string(text, i ? ", .param " : ".param ");
        if (variable->is_array)
            buffer_printf(text, ".align %u .b8 %s%zu[%" PRIu64 "]", variable->alignment, prefix, i, variable->size);
        else
            buffer_printf(text, ".b%" PRIu64 " %s%zu", 8 * variable->size, prefix, i);
    }
}

static void write_head(Buffer *text, const Symbol *declaration)
{
    buffer_append_string(text, ".weak .func (");
    write_formals(text, &declaration->function->results, "result");
    buffer_printf(text, ") %s(", declaration->name);
    write_formals(text, &declaration->function->parameters, "given");
    buffer_append_string(text, ")\n{\n");
}

static bool is_passable(const Symbol *formal)
{
    const Variable *variable = formal->variable;
    return variable->space == SPACE_PARAM && variable->size % 4 == 0 && variable->alignment >= 4 &&
           variable->size - 1 < (variable->is_array ? sizeof(uint64_t[DEVICE_CALL_WORDS]) : sizeof(uint64_t));
}

/* A function that is declared otherwise than CUDA could have stays undefined. */
static bool fits_a_call(const Function *function)
{
    uint64_t words = 0;
    VECTOR_EACH (formal, function->parameters)
        words += is_passable(*formal) ? howmany((*formal)->variable->size, 8) : DEVICE_CALL_WORDS + 1;
    return words <= DEVICE_CALL_WORDS && function->results.count == 1 && is_passable(function->results.items[0]) &&
           !function->results.items[0]->variable->is_array;
}

static void write_arguments(Buffer *text, const Function *function)
{
    size_t place = offsetof(DeviceCall, arguments);
    for (size_t offset = offsetof(DeviceCall, value); offset < sizeof(DeviceCall); offset += 8)
        buffer_printf(text, "st.local.u64 [record+%zu], 0;\n", offset);
    for (size_t i = 0; i < function->parameters.count; i++) {
        const Variable *variable = function->parameters.items[i]->variable;
        size_t step = variable->is_array ? 4 : variable->size;
        for (size_t offset = 0; offset < variable->size; offset += step)
            buffer_printf(text, "ld.param.u%zu %%value, [given%zu+%zu];\nst.local.u%zu [record+%zu], %%value;\n",
                          8 * step, i, offset, 8 * step, place + offset);
        place += align_up(variable->size, 8);
    }
}

static void write_stub(Buffer *text, const Symbol *declaration, DeviceCallKind kind)
{
    const Function *function = declaration->function;
    CallResult result = host_calls[kind].result;
    write_head(text, declaration);
    buffer_printf(text,
                  ".local .align 8 .b8 record[%zu];\n.param .b64 passed;\n.param .b32 returned;\n"
                  ".reg .b64 %%value, %%error, %%place;\n.reg .pred %%succeeded;\nst.local.u64 [record], %u;\n",
                  sizeof(DeviceCall), kind);
    write_arguments(text, function);
    buffer_printf(text,
                  "cvta.local.u64 %%place, record;\nst.param.b64 [passed], %%place;\n"
                  "call (returned), " MARK_OF_HOST_CALL ", (passed);\nld.param.u32 %%error, [returned];\n"
                  "ld.local.u64 %%value, [record+%zu];\n",
                  offsetof(DeviceCall, value));
    if (result == RESULT_IS_INT || result == RESULT_IS_POINTER)
        buffer_printf(text,
                      "ld.local.u64 %%place, [record+%zu];\nsetp.eq.u64 %%succeeded, %%error, 0;\n"
                      "@%%succeeded st.u%d [%%place], %%value;\n",
                      offsetof(DeviceCall, arguments), result == RESULT_IS_INT ? 32 : 64);
    buffer_printf(text, "st.param.b%" PRIu64 " [result0], %s;\nret;\n}\n",
                  8 * function->results.items[0]->variable->size, result == RESULT_IS_VALUE ? "%value" : "%error");
}

static void write_common_part(Buffer *text)
{
    buffer_append_string(text, DEVICE_RUNTIME_HEADER
                         ".extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 arguments);\n"
                         ".func " MARK_OF_UNSUPPORTED_CALL "()\n{\ntrap;\n}\n"
                         ".func (.param .b32 error) " MARK_OF_HOST_CALL "(.param .b64 record)\n{\n"
                         ".reg .b32 %word;\n.reg .b64 %record;\n.param .b64 format, arguments;\n.param .b32 returned;\n"
                         "ld.param.b64 %record, [record];\n");
    for (size_t i = 0; i < 6; i++)
        buffer_printf(text, "mov.u32 %%word, %%%s.%c;\nst.u32 [%%record+%zu], %%word;\n", i < 3 ? "tid" : "ctaid",
                      "xyz"[i % 3], offsetof(DeviceCall, thread) + 4 * i);
    buffer_printf(text,
                  "st.param.b64 [format], %#" PRIx64 ";\nst.param.b64 [arguments], %%record;\n"
                  "call (returned), vprintf, (format, arguments);\nld.param.b32 %%word, [returned];\n"
                  "st.param.b32 [error], %%word;\nret;\n}\n",
                  DEVICE_CALL_FORMAT);
}

/* ---- What a program lacks ---- */

typedef struct Lacks {
    Build *build;
    Map names;
    Symbols declarations;
    Names all; /* with those that machine code lacks */
} Lacks;

static void find_lacks(Lacks *lacks, const Units *units)
{
    Arena *arena = &lacks->build->arena;
    VECTOR_EACH (unit, *units) {
        VECTOR_EACH (native, (*unit)->native_symbols) {
            if (!native->is_defined && lacks->build->compiler->is_for_nvidia)
                VECTOR_PUSH(arena, lacks->all, native->name);
        }
        for (size_t i = 0; (*unit)->module && i < (*unit)->module->symbols.count; i++) {
            Symbol *symbol = (*unit)->module->symbols.items[i];
            if (symbol->kind != SYMBOL_FUNCTION || symbol->is_defined || !symbol->first_use ||
                !strstr(symbol->name, "cuda") || map_get_string(&lacks->names, symbol->name))
                continue;
            map_put_string(&lacks->names, arena, symbol->name, symbol);
            VECTOR_PUSH(arena, lacks->declarations, symbol);
            VECTOR_PUSH(arena, lacks->all, symbol->name);
        }
    }
}

static bool is_lacked(const Lacks *lacks, const DeviceFunctions *functions)
{
    VECTOR_EACH (name, lacks->all) {
        for (size_t i = 0; i < COUNT_OF(functions->names); i++) {
            if (is_named(*name, functions->names[i]))
                return true;
        }
    }
    return false;
}

static void write_stubs(Buffer *text, const Symbol *declaration)
{
    for (size_t kind = 0; kind < COUNT_OF(host_calls); kind++) {
        if (is_named(declaration->name, host_calls[kind].name) && fits_a_call(declaration->function))
            write_stub(text, declaration, (DeviceCallKind)kind);
    }
    for (size_t i = 0; i < COUNT_OF(unsupported_calls); i++) {
        if (is_named(declaration->name, unsupported_calls[i]) && fits_a_call(declaration->function)) {
            write_head(text, declaration);
            buffer_append_string(text, "call " MARK_OF_UNSUPPORTED_CALL ", ();\nret;\n}\n");
        }
    }
}

/* Empty if no function needs a stub. The build's output is free until the end, and is freed whatever happens. */
static Bytes text_of_stubs(const Lacks *lacks)
{
    Buffer *text = &lacks->build->output;
    write_common_part(text);
    size_t common_size = text->size;
    VECTOR_EACH (declaration, lacks->declarations)
        write_stubs(text, *declaration);
    Bytes kept = {0};
    if (text->failed)
        report_error(&lacks->build->reporter, GPULINK_ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    else if (text->size > common_size)
        kept = (Bytes){arena_copy(&lacks->build->arena, text->data, text->size + 1), text->size};
    buffer_free(text);
    return kept;
}

Pieces device_runtime_pieces(Build *build)
{
    Lacks lacks = {build};
    Pieces pieces = {0};
    Piece piece = {CONTENT_PTX, "gpulink's device runtime", ""};
    bool is_for_nvidia = build->compiler->is_for_nvidia;
    bool is_for_own_device = build->goal == GOAL_LAZY || build->options->constructors == CONSTRUCTORS_GPULINK;
    find_lacks(&lacks, &build->link.units);
    find_lacks(&lacks, &build->link.members);
    for (const DeviceFunctions *each = device_functions; each < device_functions + DEVICE_FUNCTION_MODULES; each++) {
        piece.bytes = bytes_of_string(each->ptx);
        if ((!is_for_nvidia || (each->serves_nvidia && is_for_own_device)) && is_lacked(&lacks, each))
            VECTOR_PUSH(&build->arena, pieces, piece);
    }
    if (!is_for_nvidia && lacks.declarations.count && (piece.bytes = text_of_stubs(&lacks)).size)
        VECTOR_PUSH(&build->arena, pieces, piece);
    return pieces;
}

/* ---- Addresses of kernels ---- */

static bool is_kernel(const Symbol *symbol)
{
    return symbol->kind == SYMBOL_KERNEL;
}

static void replace_in_function(Function *function)
{
    VECTOR_EACH (statement, function->body) {
        const Instruction *instruction = &statement->instruction;
        for (uint32_t i = 0; statement->kind == STATEMENT_INSTRUCTION && i < instruction->operand_count; i++) {
            Operand *operand = &instruction->operands[i];
            if (operand->kind == OPERAND_SYMBOL && is_kernel(operand->symbol))
                *operand = (Operand){OPERAND_INTEGER, .bits = kernel_token(operand->symbol->definition->name),
                                     .place = operand->place};
        }
    }
    size_t kept = 0;
    VECTOR_EACH (reference, function->references) {
        if (!is_kernel(*reference))
            function->references.items[kept++] = *reference;
    }
    function->references.count = kept;
}

static void replace_in_variable(Arena *arena, Variable *variable)
{
    if (!variable->relocations.count)
        return;
    const Relocation *last = &variable->relocations.items[variable->relocations.count - 1];
    size_t size = MAX(variable->initial.size, last->offset + last->size), kept = 0;
    uint8_t *initial = arena_alloc(arena, size, 1);
    if (variable->initial.size)
        memcpy(initial, variable->initial.data, variable->initial.size);
    VECTOR_EACH (relocation, variable->relocations) {
        uint64_t token = kernel_token(relocation->symbol->definition->name);
        if (is_kernel(relocation->symbol))
            memcpy(initial + relocation->offset, (uint8_t *)&token + relocation->first_byte, relocation->size);
        else
            variable->relocations.items[kept++] = *relocation;
    }
    variable->relocations.count = kept;
    variable->initial = (Bytes){initial, size};
}

static void replace_in(Arena *arena, Symbol *symbol)
{
    if (symbol->kind == SYMBOL_VARIABLE) {
        replace_in_variable(arena, symbol->variable);
        return;
    }
    replace_in_function(symbol->function);
    VECTOR_EACH (statement, symbol->function->body) {
        if (statement->kind == STATEMENT_DECLARATION)
            replace_in_variable(arena, statement->symbol->variable);
    }
}

gpulink_status replace_kernel_addresses(Build *build)
{
    bool calls_host = false;
    VECTOR_EACH (node, build->link.nodes)
        calls_host |= string_equal((*node)->symbol->name, MARK_OF_HOST_CALL);
    for (size_t i = 0; calls_host && i < build->link.nodes.count; i++) {
        LiveSymbol *node = build->link.nodes.items[i];
        size_t kept = 0;
        VECTOR_EACH (used, node->uses) {
            if (!is_kernel((*used)->symbol))
                node->uses.items[kept++] = *used;
        }
        if (kept < node->uses.count)
            replace_in(&build->arena, node->symbol);
        node->uses.count = kept;
    }
    return GPULINK_OK;
}
