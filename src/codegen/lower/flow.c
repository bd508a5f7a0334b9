/* Follows registers through each straight run of PTX.
 *
 * PTX lets a mul and an add without rounding modifiers become one fma. This decides it as ptxas does, so that results
 * agree with NVIDIA's and among our own targets: a product is fused when all that read it, through mov and neg, are
 * such sums in its own run. A sum of two products fuses the one that only it reads, or else the first. */
#include "codegen/lower/flow.h"

enum { TRACKED_SOURCES = 3 };

typedef struct TrackedInstruction TrackedInstruction;

typedef struct Register {
    TrackedInstruction *writer; /* the last so far, or NULL if that wrote a part or under a guard */
    uint32_t run;               /* of the last write that surely happened */
    uint32_t writes;            /* in the whole function */
    uint32_t sizeable_writes;
    bool is_exported; /* some run reads what another wrote */
    bool is_read;
} Register;

/* An instruction. */
struct TrackedInstruction {
    const Instruction *instruction;
    Register *result, *sources[TRACKED_SOURCES];
    TrackedInstruction *writers[TRACKED_SOURCES]; /* within the run */
    TrackedInstruction *product;                  /* the mul whose result this is, or is a copy of */
    bool negates_product;
    /* For a mul: */
    uint32_t sums;
    bool is_needed; /* something reads it rounded */
    Value factors[2];
};

typedef struct Flow {
    Arena *arena;
    const Function *function;
    TrackedInstruction *nodes; /* one for each statement */
    Register **registers;      /* by symbol, then by number */
    uint32_t run;
} Flow;

/* Larger ranges are hardly ever dense, and are not followed. */
enum { MAX_TRACKED_RANGE = 1 << 20 };

bool instruction_has_modifier(const Instruction *instruction, const char *modifier)
{
    const Mnemonic *mnemonic = instruction->mnemonic;
    for (uint32_t i = 0; i < mnemonic->modifier_count; i++) {
        if (string_equal(mnemonic->modifiers[i], modifier))
            return true;
    }
    return false;
}

Type instruction_last_type(const Instruction *instruction)
{
    const Mnemonic *mnemonic = instruction->mnemonic;
    for (uint32_t i = mnemonic->modifier_count; i-- > 0;) {
        if (mnemonic->modifier_types[i] != TYPE_NONE)
            return mnemonic->modifier_types[i];
    }
    return TYPE_NONE;
}

/* A float instruction whose only modifiers are its type, .ftz, and if `may_saturate`, .sat. */
static bool leaves_rounding_open(const Instruction *instruction, bool may_saturate)
{
    if (!type_is_float(instruction_last_type(instruction)))
        return false;
    unsigned harmless = 1 + instruction_has_modifier(instruction, "ftz") +
                        (may_saturate && instruction_has_modifier(instruction, "sat"));
    return instruction->mnemonic->modifier_count == harmless;
}

/* ---- Analysis ---- */

static Register *register_of(Flow *flow, const Operand *operand)
{
    if (operand->kind != OPERAND_REGISTER || !operand->symbol->in_function)
        return NULL;
    uint32_t count = MAX(operand->symbol->variable->register_count, 1);
    if (count > MAX_TRACKED_RANGE || operand->number >= count)
        return NULL;
    Register **range = &flow->registers[operand->symbol->index];
    if (!*range)
        *range = ARENA_ARRAY(flow->arena, Register, count);
    return &(*range)[operand->number];
}

static bool has_items(const Operand *operand)
{
    return operand->kind == OPERAND_VECTOR || operand->kind == OPERAND_ADDRESS || operand->kind == OPERAND_LIST ||
           operand->kind == OPERAND_PAIR;
}

static bool is_whole_register(const Operand *operand)
{
    return operand->kind == OPERAND_REGISTER && !operand->selector[0] && !operand->offset && !operand->inverted &&
           operand->symbol->variable->vector == 1;
}

static TrackedInstruction *writer_in_run(const Flow *flow, const Register *written)
{
    return written && written->run == flow->run ? written->writer : NULL;
}

static void need_product(const TrackedInstruction *writer)
{
    if (writer && writer->product)
        writer->product->is_needed = true;
}

static void note_read(Flow *flow, const Operand *operand, bool keeps_product_open)
{
    for (uint32_t i = 0; has_items(operand) && i < operand->count; i++)
        note_read(flow, &operand->items[i], false);
    Register *read = register_of(flow, operand);
    if (read) {
        read->is_read = true;
        read->is_exported |= read->run != flow->run;
    }
    if (!keeps_product_open)
        need_product(writer_in_run(flow, read));
}

static void note_write(Flow *flow, const Operand *operand, TrackedInstruction *writer, bool is_guarded)
{
    for (uint32_t i = 0; has_items(operand) && i < operand->count; i++)
        note_write(flow, &operand->items[i], NULL, is_guarded);
    Register *written = register_of(flow, operand);
    if (!written)
        return;
    TrackedInstruction *earlier = writer_in_run(flow, written);
    if (is_guarded)
        need_product(earlier);
    else
        written->run = flow->run;
    if (earlier)
        earlier->result = NULL;
    written->writes++;
    written->writer = writer && !is_guarded && is_whole_register(operand) ? writer : NULL;
    if (written->writer)
        writer->result = written;
}

static TrackedInstruction *product_read_by(const TrackedInstruction *node, unsigned source)
{
    return node->writers[source] ? node->writers[source]->product : NULL;
}

static bool may_fuse(const TrackedInstruction *sum, unsigned source)
{
    const Instruction *instruction = sum->instruction;
    Opcode opcode = instruction->mnemonic->opcode;
    const TrackedInstruction *product = product_read_by(sum, source);
    return product && (opcode == OP_ADD || opcode == OP_SUB) && source < 2 &&
           product != product_read_by(sum, 1 - source) && leaves_rounding_open(instruction, true) &&
           instruction_last_type(instruction) == instruction_last_type(product->instruction) &&
           instruction_has_modifier(instruction, "ftz") == instruction_has_modifier(product->instruction, "ftz");
}

static void follow_product(TrackedInstruction *node)
{
    const Instruction *instruction = node->instruction;
    Opcode opcode = instruction->mnemonic->opcode;
    TrackedInstruction *source = product_read_by(node, 0);
    if (instruction->guard || !instruction->operand_count || !is_whole_register(&instruction->operands[0]))
        return;
    if (opcode == OP_MUL && leaves_rounding_open(instruction, false)) {
        node->product = node;
    } else if (source &&
               (opcode == OP_MOV ||
                (opcode == OP_NEG && instruction_last_type(instruction) == instruction_last_type(source->instruction) &&
                 instruction_has_modifier(instruction, "ftz") <=
                     instruction_has_modifier(source->instruction, "ftz")))) {
        node->product = source;
        node->negates_product = node->writers[0]->negates_product != (opcode == OP_NEG);
    }
}

static bool is_sizeable_literal(const Operand *operand)
{
    enum { LEAST_EXPONENT = 127 - 70 };
    return (operand->kind == OPERAND_F32 || operand->kind == OPERAND_INTEGER) &&
           (operand->bits >> 23 & 0xff) >= LEAST_EXPONENT;
}

/* Libraries choose the coefficients of a polynomial in this way. */
static bool writes_sizeable_literal(const Instruction *instruction)
{
    Opcode opcode = instruction->mnemonic->opcode;
    Type type = instruction_last_type(instruction);
    if ((opcode != OP_MOV && opcode != OP_SELP) || type_bits(type) != 32 || !is_whole_register(instruction->operands))
        return false;
    for (unsigned i = 1; i <= (opcode == OP_SELP ? 2 : 1); i++) {
        const Operand *source = &instruction->operands[i];
        if (!is_sizeable_literal(source) || (source->kind == OPERAND_INTEGER && type_is_float(type)))
            return false;
    }
    return true;
}

static void analyse_instruction(Flow *flow, TrackedInstruction *node)
{
    const Instruction *instruction = node->instruction;
    for (uint32_t i = 1; i < instruction->operand_count && i <= TRACKED_SOURCES; i++) {
        if (is_whole_register(&instruction->operands[i])) {
            node->sources[i - 1] = register_of(flow, &instruction->operands[i]);
            node->writers[i - 1] = writer_in_run(flow, node->sources[i - 1]);
        }
    }
    follow_product(node);
    for (uint32_t i = 1; i < instruction->operand_count; i++) {
        bool fuses = i <= TRACKED_SOURCES && may_fuse(node, i - 1);
        if (fuses)
            product_read_by(node, i - 1)->sums++;
        note_read(flow, &instruction->operands[i], fuses || (node->product && node->product != node));
    }
    if (instruction->operand_count && instruction->operands[0].kind == OPERAND_ADDRESS)
        note_read(flow, &instruction->operands[0], false);
    else if (instruction->operand_count)
        note_write(flow, &instruction->operands[0], node, instruction->guard);
    if (instruction->mnemonic->opcode == OP_TCGEN05 && instruction_has_modifier(instruction, "red"))
        note_write(flow, &instruction->operands[1], NULL, instruction->guard);
    Register *written = writes_sizeable_literal(instruction) ? register_of(flow, instruction->operands) : NULL;
    if (written)
        written->sizeable_writes++;
}

static bool ends_run(Opcode opcode)
{
    return opcode == OP_BRA || opcode == OP_BRX || opcode == OP_RET || opcode == OP_EXIT || opcode == OP_TRAP;
}

/* Compilers also leave labels for debuggers, which do not end a run. */
static bool *find_branch_targets(Arena *arena, const Function *function)
{
    bool *is_target = ARENA_ARRAY(arena, bool, function->local_count);
    VECTOR_EACH (statement, function->body) {
        if (statement->kind == STATEMENT_INSTRUCTION && statement->instruction.mnemonic->opcode == OP_BRA) {
            is_target[statement->instruction.operands[0].symbol->index] = true;
        } else if (statement->kind == STATEMENT_LABEL && statement->symbol->kind == SYMBOL_BRANCH_TARGETS) {
            VECTOR_EACH (target, *statement->symbol->targets)
                is_target[(*target)->index] = true;
        }
    }
    return is_target;
}

/* Parameters in registers are written by the caller, and results are read by it. */
static void note_signature(Flow *flow, const Symbols *symbols)
{
    VECTOR_EACH (symbol, *symbols) {
        Register *passed = register_of(flow, &(Operand){.kind = OPERAND_REGISTER, .symbol = *symbol});
        if (passed)
            *passed = (Register){.writes = 1, .is_exported = true};
    }
}

static TrackedInstruction *sum_choice(const TrackedInstruction *sum, unsigned *source)
{
    TrackedInstruction *chosen = NULL;
    for (unsigned i = 0; i < 2; i++) {
        TrackedInstruction *product = product_read_by(sum, i);
        if (may_fuse(sum, i) && !product->is_needed && (!chosen || (product->sums == 1 && chosen->sums > 1))) {
            chosen = product;
            *source = i;
        }
    }
    return chosen;
}

/* A product that outlives its run is needed, and so is one that a sum passes over for another. */
static void settle_products(const Flow *flow)
{
    const TrackedInstruction *end = flow->nodes + flow->function->body.count;
    for (const TrackedInstruction *node = flow->nodes; node != end; node++) {
        if (node->result && node->result->is_exported)
            need_product(node);
    }
    for (const TrackedInstruction *node = flow->nodes; node != end; node++) {
        unsigned source = 0;
        if (node->instruction && sum_choice(node, &source))
            need_product(node->writers[1 - source]);
    }
}

void flow_analyse(Lowering *lowering, const Function *function)
{
    Arena *arena = lowering->arena;
    Flow *flow = lowering->flow = ARENA_NEW(arena, Flow);
    *flow = (Flow){.arena = arena,
                   .function = function,
                   .nodes = ARENA_ARRAY(arena, TrackedInstruction, function->body.count),
                   .registers = ARENA_ARRAY(arena, Register *, function->local_count),
                   .run = 1};
    note_signature(flow, &function->parameters);
    note_signature(flow, &function->results);
    const bool *is_target = find_branch_targets(arena, function);
    for (size_t i = 0; i < function->body.count; i++) {
        const Statement *statement = &function->body.items[i];
        if (statement->kind == STATEMENT_LABEL && is_target[statement->symbol->index])
            flow->run++;
        if (statement->kind != STATEMENT_INSTRUCTION)
            continue;
        flow->nodes[i].instruction = &statement->instruction;
        analyse_instruction(flow, &flow->nodes[i]);
        flow->run += ends_run(statement->instruction.mnemonic->opcode);
    }
    settle_products(flow);
}

/* ---- Questions ---- */

static TrackedInstruction *current_node(const Lowering *lowering)
{
    const Statement *statement = (const void *)((const char *)lowering->instruction - offsetof(Statement, instruction));
    return &lowering->flow->nodes[statement - lowering->flow->function->body.items];
}

/* A register with one writer in the function has its value from there, or has none. */
static const TrackedInstruction *certain_writer(const TrackedInstruction *node, unsigned source)
{
    const Register *read = node->sources[source];
    return read && read->writes == 1 ? read->writer : node->writers[source];
}

const Instruction *flow_writer(const Lowering *lowering, unsigned index)
{
    enum { MAX_COPIES = 4 };
    const TrackedInstruction *writer = certain_writer(current_node(lowering), index - 1);
    for (unsigned i = 0; i < MAX_COPIES && writer && writer->instruction->mnemonic->opcode == OP_MOV; i++) {
        const TrackedInstruction *copied = certain_writer(writer, 0);
        writer = copied ? copied : writer;
    }
    return writer ? writer->instruction : NULL;
}

bool flow_is_sizeable(const Lowering *lowering, const Operand *operand)
{
    const Register *tracked = is_whole_register(operand) ? register_of(lowering->flow, operand) : NULL;
    return tracked ? tracked->writes && tracked->sizeable_writes == tracked->writes
                   : operand->kind == OPERAND_F32 && is_sizeable_literal(operand);
}

bool flow_is_read(const Lowering *lowering, const Operand *operand)
{
    const Register *tracked = register_of(lowering->flow, operand);
    return tracked ? tracked->is_read || tracked->is_exported || tracked->writes > 1 : operand->kind != OPERAND_SINK;
}

Value flow_read_source(Lowering *lowering, unsigned index, Type type)
{
    const Instruction *writer = flow_writer(lowering, index);
    if (writer && writer->mnemonic->opcode == OP_MOV && type_bits(instruction_last_type(writer)) == type_bits(type)) {
        OperandKind kind = writer->operands[1].kind;
        if (kind == OPERAND_INTEGER || kind == OPERAND_F32 || kind == OPERAND_F64)
            return ir_bitcast(lowering->ir, read_operand(lowering, &writer->operands[1], instruction_last_type(writer)),
                              llvm_type(lowering, type));
    }
    return read_source(lowering, index, type);
}

void flow_keep_factors(Lowering *lowering, Value a, Value b)
{
    TrackedInstruction *node = current_node(lowering);
    node->factors[0] = a;
    node->factors[1] = b;
}

bool flow_fused_product(const Lowering *lowering, FusedProduct *product)
{
    const TrackedInstruction *sum = current_node(lowering);
    unsigned source = 0;
    const TrackedInstruction *chosen = sum_choice(sum, &source);
    if (!chosen || !chosen->factors[0])
        return false;
    *product =
        (FusedProduct){source + 1, sum->writers[source]->negates_product, {chosen->factors[0], chosen->factors[1]}};
    return true;
}
