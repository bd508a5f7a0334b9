/* Branches, waits, barriers, hardware registers, clocks and traps. */
#include "wave.h"

enum { ALWAYS, IF_NO_SCC, IF_SCC, IF_NO_VCC, IF_VCC, IF_NO_EXEC, IF_EXEC };

enum {
    HARDWARE_MODE = 1,
    HARDWARE_CDNA_ID = 4,
    HARDWARE_CDNA_XCC_ID = 20,
    HARDWARE_RDNA_ID = 23,
    HARDWARE_RDNA_CYCLES = 29,
    MESSAGE_DEALLOCATE_VGPRS = 3,
    MESSAGE_GET_REALTIME = 131,
    TRAP_DEBUG = 3,
    MODE_MODELLED = 0x3ff,
    /* The interpreter's clock counts instructions. It plays 2 GHz, and the real-time clock has 100 MHz. */
    CYCLES_PER_REALTIME_TICK = 20,
    CYCLES_PER_SLEEP = 64,
};

static unsigned immediate(const Instruction *instruction)
{
    return instruction->words[0] & 0xffff;
}

static void execute_stop(Wave *wave, const Instruction *instruction)
{
    wave->state = (WaveState)instruction->variant;
}

static void execute_sleep(Wave *wave, const Instruction *instruction)
{
    wave->dispatch->slept += (uint64_t)CYCLES_PER_SLEEP * (immediate(instruction) & 0x7f);
    wave->state = WAVE_YIELDED;
}

static void execute_branch(Wave *wave, const Instruction *instruction)
{
    bool vcc = wave_mask(wave, REGISTER_VCC) != 0, exec = wave_exec(wave) != 0;
    const bool taken[] = {true, !wave->scc, wave->scc, !vcc, vcc, !exec, exec};
    if (taken[instruction->variant])
        wave->pc += 4 * extend_as(immediate(instruction), TYPE_I16);
}

/* s_getpc has only the result, s_setpc only the source, s_swappc both. */
static void execute_swap_pc(Wave *wave, const Instruction *instruction)
{
    uint64_t next = wave->pc;
    if (instruction->operand_count > instruction->result_count)
        wave->pc = wave_read_scalar(wave, &instruction->operands[instruction->result_count]);
    if (instruction->result_count)
        wave_write_scalar(wave, &instruction->operands[0], next);
}

static void execute_call(Wave *wave, const Instruction *instruction)
{
    wave_write_scalar(wave, &instruction->operands[0], wave->pc);
    execute_branch(wave, instruction);
}

/* A field of all ones waits for nothing, but no counter can exceed it either. */
static void execute_wait(Wave *wave, const Instruction *instruction)
{
    unsigned fields = immediate(instruction);
    bool is_rdna = wave->dispatch->gpu->is_rdna;
    unsigned lgkm = is_rdna ? fields >> 4 & 63 : fields >> 8 & 15;
    wave_wait(wave, COUNTER_VECTOR_MEMORY, is_rdna ? fields >> 10 : (fields & 15) | (fields >> 14) << 4);
    wave_wait(wave, COUNTER_LDS, lgkm);
    if (lgkm == 0)
        wave_wait(wave, COUNTER_SCALAR_MEMORY, 0);
}

static void execute_trap(Wave *wave, const Instruction *instruction)
{
    if (immediate(instruction) != TRAP_DEBUG)
        wave_fail(wave, FAULT_TRAP, "the kernel trapped");
}

static uint64_t cycles(const Wave *wave)
{
    return wave->dispatch->executed + wave->dispatch->slept;
}

static void execute_read_clock(Wave *wave, const Instruction *instruction)
{
    wave_write_scalar(wave, &instruction->operands[0], cycles(wave) / instruction->variant);
}

static void execute_message(Wave *wave, const Instruction *instruction)
{
    if (!wave->dispatch->gpu->is_rdna || immediate(instruction) != MESSAGE_DEALLOCATE_VGPRS)
        wave_fail(wave, FAULT_INSTRUCTION, "unknown message");
}

static void execute_message_with_reply(Wave *wave, const Instruction *instruction)
{
    if ((instruction->words[0] & 0xff) != MESSAGE_GET_REALTIME)
        wave_fail(wave, FAULT_INSTRUCTION, "unknown message");
    execute_read_clock(wave, instruction);
}

static uint32_t hardware_register(Wave *wave, unsigned id)
{
    unsigned index = (unsigned)(wave - wave->group->waves), unit = wave->group->compute_unit;
    unsigned slot = index / 4, simd = index % 4;
    if (id == HARDWARE_MODE)
        return wave->mode;
    if (wave->dispatch->gpu->is_rdna) {
        /* 4 work-group processors in each of 2 arrays in each of 6 engines. */
        if (id == HARDWARE_RDNA_ID)
            return slot | simd << 8 | (unit % 4) << 10 | (unit / 4 % 2) << 16 | (unit / 8) << 18;
        if (id == HARDWARE_RDNA_CYCLES)
            return cycles(wave) & 0xfffff;
    } else {
        /* 38 compute units, spread over 4 engines, on each of 8 dies. */
        if (id == HARDWARE_CDNA_ID)
            return slot | simd << 4 | (unit % 38 / 4) << 8 | (unit % 38 % 4) << 13;
        if (id == HARDWARE_CDNA_XCC_ID)
            return unit / 38;
    }
    wave_fail(wave, FAULT_INSTRUCTION, "unknown hardware register");
}

static void execute_get_register(Wave *wave, const Instruction *instruction)
{
    unsigned field = immediate(instruction);
    uint32_t value = hardware_register(wave, field & 63);
    wave_write_scalar(wave, &instruction->operands[0], bit_field(value, field >> 6 & 31, (field >> 11) + 1, false));
}

static void set_mode(Wave *wave, unsigned offset, unsigned width, uint64_t value)
{
    uint64_t mask = low_bits(width) << offset;
    wave->mode = (uint32_t)((wave->mode & ~mask) | (value << offset & mask));
    if (wave->mode & ~(uint32_t)MODE_MODELLED)
        wave_fail(wave, FAULT_INSTRUCTION, "unknown MODE 0x%x", wave->mode);
}

static void execute_set_register(Wave *wave, const Instruction *instruction)
{
    unsigned field = immediate(instruction);
    if ((field & 63) != HARDWARE_MODE)
        wave_fail(wave, FAULT_INSTRUCTION, "unknown hardware register");
    set_mode(wave, field >> 6 & 31, (field >> 11) + 1, wave_read_scalar(wave, &instruction->operands[0]));
}

static void execute_set_mode(Wave *wave, const Instruction *instruction)
{
    set_mode(wave, instruction->variant, 4, immediate(instruction));
}

static void execute_indexing(Wave *wave, const Instruction *instruction)
{
    wave->indexing = instruction->variant;
    if (!wave->indexing)
        return;
    uint32_t index = wave_read_scalar(wave, &instruction->operands[0]) & 0xff,
             operands = instruction->words[0] >> 8 & 15;
    wave->scalars[REGISTER_M0] = (wave->scalars[REGISTER_M0] & ~0xf0ffU) | index | operands << 12;
}

#define SCALAR_MEMORY (1U << COUNTER_SCALAR_MEMORY)

/* Without a signature, an instruction takes all it needs from its encoding. */
static const struct {
    const char *names, *signature;
    Execute *execute;
    unsigned variant, counters;
} operations[] = {
    {"s_nop s_delay_alu s_clause s_waitcnt_depctr s_waitcnt_vscnt s_setprio s_set_inst_prefetch_distance "
     "s_icache_inv s_dcache_inv s_dcache_wb s_gl1_inv s_wakeup",
     NULL, wave_do_nothing, 0, 0},
    {"s_waitcnt", NULL, execute_wait, 0, 0},
    {"s_endpgm", NULL, execute_stop, WAVE_ENDED, 0},
    {"s_barrier", NULL, execute_stop, WAVE_AT_BARRIER, 0},
    {"s_sleep", NULL, execute_sleep, 0, 0},
    {"s_trap", NULL, execute_trap, 0, 0},
    {"s_branch", NULL, execute_branch, ALWAYS, 0},
    {"s_cbranch_scc0", NULL, execute_branch, IF_NO_SCC, 0},
    {"s_cbranch_scc1", NULL, execute_branch, IF_SCC, 0},
    {"s_cbranch_vccz", ":km", execute_branch, IF_NO_VCC, 0},
    {"s_cbranch_vccnz", ":km", execute_branch, IF_VCC, 0},
    {"s_cbranch_execz", NULL, execute_branch, IF_NO_EXEC, 0},
    {"s_cbranch_execnz", NULL, execute_branch, IF_EXEC, 0},
    {"s_getpc", "q:", execute_swap_pc, 0, 0},
    {"s_setpc", ":q", execute_swap_pc, 0, 0},
    {"s_swappc", "q:q", execute_swap_pc, 0, 0},
    {"s_call", "q:k", execute_call, ALWAYS, 0},
    {"s_memtime", "q:", execute_read_clock, 1, SCALAR_MEMORY},
    {"s_memrealtime", "q:", execute_read_clock, CYCLES_PER_REALTIME_TICK, SCALAR_MEMORY},
    {"s_sendmsg_rtn", "d:", execute_message_with_reply, CYCLES_PER_REALTIME_TICK, SCALAR_MEMORY},
    {"s_sendmsg", NULL, execute_message, 0, 0},
    {"s_getreg", "u:", execute_get_register, 0, 0},
    {"s_setreg s_setreg_imm32", ":u", execute_set_register, 0, 0},
    {"s_round_mode", NULL, execute_set_mode, MODE_ROUNDING_SHIFT, 0},
    {"s_denorm_mode", NULL, execute_set_mode, MODE_DENORMAL_SHIFT, 0},
    {"s_set_gpr_idx_on", ":u", execute_indexing, true, 0},
    {"s_set_gpr_idx_off", NULL, execute_indexing, false, 0},
};

bool control_bind(Instruction *instruction, const Syntax *syntax)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (syntax_matches(syntax, operations[i].names)) {
            instruction->execute = operations[i].execute;
            instruction->variant = operations[i].variant;
            instruction->counters = operations[i].counters;
            return !operations[i].signature ||
                   instruction_apply_signature(instruction, syntax, operations[i].signature);
        }
    return false;
}
