/* The accumulators of wgmma must not be used before its wait. Each carries the ticket of the wgmma that wrote it
 * through every copy, since compilers copy them freely and ptxas merges those copies. Any other use shows the ticket to
 * the checker. */
#include "codegen/cpu/check/pass.h"

typedef struct Tickets {
    CheckPass *pass;
    Map of_value;
    ValueList holders; /* the values that have one, in the order in which they were found */
} Tickets;

static void give_ticket(Tickets *tickets, Value value, Value ticket)
{
    map_put_pointer(&tickets->of_value, tickets->pass->arena, value, ticket);
    VECTOR_PUSH(tickets->pass->arena, tickets->holders, value);
}

static void issue_tickets(Tickets *tickets)
{
    const CheckPass *pass = tickets->pass;
    Value ticket = NULL, instruction = NULL;
    VECTOR_EACH (located, pass->code) {
        if (mark_called_by(located->value) != MARK_ACCUMULATOR)
            continue;
        if (located->line_mark != instruction) {
            LLVMPositionBuilderBefore(pass->ir->builder, located->value);
            ticket = call_hook(pass, HOOK_MULTIPLYING, pass->ir->i32, VALUES(ir_i32(pass->ir, located->line)));
        }
        instruction = located->line_mark;
        give_ticket(tickets, located->value, ticket);
    }
}

/* With -G, a compiler keeps accumulators in local memory, through generic addresses. */
static bool may_spill(const CheckPass *pass, Value user)
{
    unsigned space = LLVMIsAStoreInst(user) ? cpu_space_of(cpu_accessed_pointer(user)) : ADDRESS_GLOBAL;
    return space == ADDRESS_LOCAL || (space == ADDRESS_GENERIC && pass->has_locals);
}

static void follow_use(Tickets *tickets, Value user, Value ticket)
{
    const Ir *ir = tickets->pass->ir;
    const Located *located = map_get_pointer(&tickets->pass->located, user);
    if (!located || map_get_pointer(&tickets->of_value, user))
        return;
    bool is_in_wgmma = located->mode.work == ASYNC_WGMMA;
    LLVMOpcode opcode = LLVMGetInstructionOpcode(user);
    LLVMPositionBuilderBefore(ir->builder, user);
    if (opcode == LLVMPHI) {
        give_ticket(tickets, user, LLVMBuildPhi(ir->builder, ir->i32, ""));
    } else if (opcode == LLVMBitCast || opcode == LLVMTrunc || opcode == LLVMZExt || opcode == LLVMFreeze ||
               (is_in_wgmma && (opcode == LLVMShl || opcode == LLVMOr))) {
        give_ticket(tickets, user, ticket);
    } else if (!is_in_wgmma && opcode != LLVMSelect && !may_spill(tickets->pass, user)) {
        call_hook(tickets->pass, HOOK_USE_ACCUMULATOR, ir->none, VALUES(ir_i32(ir, located->line), ticket));
    }
}

void check_accumulators(CheckPass *pass)
{
    Tickets tickets = {pass};
    issue_tickets(&tickets);
    for (size_t i = 0; i < tickets.holders.count; i++) {
        Value holder = tickets.holders.items[i];
        for (LLVMUseRef use = LLVMGetFirstUse(holder); use; use = LLVMGetNextUse(use))
            follow_use(&tickets, LLVMGetUser(use), map_get_pointer(&tickets.of_value, holder));
    }
    VECTOR_EACH (holder, tickets.holders) {
        for (unsigned i = 0; LLVMIsAPHINode(*holder) && i < LLVMCountIncoming(*holder); i++) {
            Value ticket = map_get_pointer(&tickets.of_value, LLVMGetIncomingValue(*holder, i));
            ticket = ticket ? ticket : ir_i32(pass->ir, 0);
            LLVMBasicBlockRef block = LLVMGetIncomingBlock(*holder, i);
            LLVMAddIncoming(map_get_pointer(&tickets.of_value, *holder), &ticket, &block, 1);
        }
    }
}
