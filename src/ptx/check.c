/* Holds instructions against the opcodes that exist. */
#include "ptx/ptx.h"

void ptx_check(Arena *arena, Reporter *reporter, const Module *module)
{
    (void)arena;
    VECTOR_EACH (symbol, module->symbols) {
        if ((*symbol)->kind == SYMBOL_VARIABLE || module->header.version > PTX_NEWEST_VERSION)
            continue;
        VECTOR_EACH (statement, (*symbol)->function->body) {
            if (statement->kind == STATEMENT_INSTRUCTION && statement->instruction.mnemonic->opcode == OP_UNKNOWN)
                report_error(reporter, GPULINK_ERROR_INVALID_CODE, statement->place, "unknown instruction '%s'",
                             statement->instruction.mnemonic->text);
        }
    }
}

void ptx_check_support(Arena *arena, Reporter *reporter, const Symbol *function, Processor processor)
{
    static const bool is_lowered[OP_COUNT] = {
#define LOWERED(id, spelling, function) [OP_##id] = true,
#define NVIDIA_ONLY(id, spelling)
#include "ptx/opcodes.def"
    };
    (void)arena;
    VECTOR_EACH (statement, function->function->body) {
        if (processor != PROCESSOR_NVIDIA && statement->kind == STATEMENT_INSTRUCTION &&
            !is_lowered[statement->instruction.mnemonic->opcode])
            report_error(reporter, GPULINK_ERROR_UNSUPPORTED, statement->place, "'%s' runs only on NVIDIA GPUs",
                         statement->instruction.mnemonic->text);
    }
}
