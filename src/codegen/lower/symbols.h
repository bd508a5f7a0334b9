/* Where the lowering keeps each of PTX's symbols. The instruction families that only compute need none of this. */
#ifndef GPULINK_CODEGEN_LOWER_SYMBOLS_H
#define GPULINK_CODEGEN_LOWER_SYMBOLS_H

#include "codegen/lower/lower.h"

/* ---- The module ---- */

/* As on sm_80 and later, where cooperative groups keep their scratch space there. */
enum { RESERVED_SHARED_BYTES = 1024, RESERVED_SCRATCH_OFFSET = 256 /* past the back end's own bytes */ };

/* A function, or a variable in global, constant or shared memory. */
typedef struct Storage {
    Value global;    /* NULL for constant and shared variables */
    uint32_t offset; /* of those, in their window */
} Storage;

typedef struct Globals {
    Map storage;           /* from a symbol */
    Symbols variables;     /* in global, constant or shared memory; those declared within functions too */
    Value constant_window; /* a global, or NULL where the device supplies the window */
    Value constant_cell;   /* which then holds its address; see container/address_cells.h */
    uint32_t constant_bytes;
    uint32_t dynamic_shared_offset; /* as functions that are not kernels see it */
    bool maps_other_blocks;         /* without mapa, every shared address is the block's own */
    bool addresses_hold_rank;       /* the block's own too; see address.c */
    bool uses_reserved_shared;
    bool has_local_memory;
    bool functions_report_exit; /* some function exits, on a machine that exits_by_returning */
    const Lowered *lowered;
} Globals;

/* Made at the first call. */
Storage *storage_of(Lowering *lowering, const Symbol *symbol);

static inline bool is_dynamic_shared(const Symbol *symbol)
{
    return symbol->kind == SYMBOL_VARIABLE && symbol->variable->space == SPACE_SHARED && !symbol->is_defined;
}

/* Once every function is declared. */
void define_variables(Lowering *lowering, Description *description);
void lay_out_shared_memory(Lowering *lowering, Lowered *lowered);

/* At a kernel's start. Cooperative groups keep the barriers of tiles of several warps in reserved shared memory, and
 * count on their starting as zeros. */
void clear_reserved_barriers(const Ir *ir);

/* ---- One function ---- */

typedef struct Local {
    Value pointer; /* of a variable in .local or .param */
    bool is_kernel_parameter;
    uint32_t offset;             /* of a kernel's parameter */
    struct Register **registers; /* of a variable in .reg, by number and lane */
    LLVMBasicBlockRef block;     /* of a label */
} Local;

typedef struct Frame {
    const Symbol *symbol;
    const LoweredKernel *kernel; /* NULL in a function that is not one */
    const gpulink_kernel_info *kernel_info;
    Local *locals; /* by the symbol's index */
    Value carry, routine_arguments;
    bool took_parameter_address; /* of one that is not a kernel's */
    VECTOR(struct Register *) registers;
    VECTOR(struct Register *) written; /* by the current instruction */
    uint32_t label_count;              /* passed so far */
} Frame;

static inline Local *local_of(const Lowering *lowering, const Symbol *symbol)
{
    return &lowering->frame->locals[symbol->index];
}

void define_function(Lowering *lowering, const Symbol *symbol, const LoweredKernel *kernel);

/* Follows a terminator: what comes next is unreachable until a label. */
void start_dead_block(Lowering *lowering);
LLVMBasicBlockRef label_block(Lowering *lowering, const Symbol *label);

/* The register's bits, or its float, in the type that it was declared with. */
Value register_read(Lowering *lowering, const Operand *operand);
void register_write(Lowering *lowering, const Operand *operand, Value value);

/* Calls that end an instruction, and a function. */
void registers_commit(Lowering *lowering);
void registers_finish(Lowering *lowering);

/* An i32, or an i64 for the wide ones. */
Value special_register(Lowering *lowering, const Operand *operand);
Value cluster_rank(const Ir *ir);
Value cluster_block_count(const Ir *ir);

/* What mov takes from a variable or function: an i64 address in its own space, without the operand's offset. */
Value symbol_address(Lowering *lowering, const Symbol *symbol);

/* A generic, global or function address. One that was cut to 32 bits is refused. */
Value read_wide_address(Lowering *lowering, const Operand *operand);

/* The memory of a variable in .local, or in .param outside a kernel's signature. */
Value local_pointer(Lowering *lowering, const Symbol *symbol);

/* The pointer to the same shared memory in the block of that rank. */
Value shared_pointer_in_block(Lowering *lowering, Value pointer, Value rank);

/* The rank of the block that a shared pointer reaches. */
Value rank_of_pointer(const Ir *ir, Value pointer);

/* The shared pointer for an operand in brackets, whose address may be generic. */
Value shared_pointer(Lowering *lowering, const Operand *address, Window window);

/* An i64. */
Value generic_address_of(const Ir *ir, Value pointer);

/* ---- Calls ---- */

LLVMTypeRef function_type(Lowering *lowering, const Function *signature);
void receive_parameters(Lowering *lowering);
void return_results(Lowering *lowering);

/* Ends the current block by ending the thread. */
void exit_thread(Lowering *lowering);

/* Gives a declaration of vprintf, __assertfail, malloc or free its body. False for any other function. */
bool define_built_in(Lowering *lowering, const Symbol *symbol);

#endif
