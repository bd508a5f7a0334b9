/* Branches, waits, barriers, hardware registers, clocks and traps. */
#include "wave.h"

enum { ALWAYS, IF_NO_SCC, IF_SCC, IF_NO_VCC, IF_VCC, IF_NO_EXEC, IF_EXEC };
enum { SIGNALS = 1, WAITS = 2 };

enum {
    HARDWARE_MODE = 1,
    HARDWARE_FLAT_SCRATCH_LOW = 20, /* RDNA 2 */
    HARDWARE_FLAT_SCRATCH_HIGH = 21,
    HARDWARE_CYCLES = 29,      /* RDNA */
    HARDWARE_CYCLES_HIGH = 30, /* RDNA 4 */
    MESSAGE_DEALLOCATE_VGPRS = 3,
    MESSAGE_GET_REALTIME = 131,
    TRAP_DEBUG = 3,
    MODE_MODELLED = 0x3ff,
    WORK_GROUP_BARRIER = -1,
    /* The interpreter's clock counts instructions. It plays 2 GHz, and the real-time clock has 100 MHz. */
    CYCLES_PER_REALTIME_TICK = 20,
    CYCLES_PER_SLEEP = 64,
};

static unsigned immediate(const Instruction *instruction)
{
    return instruction->words[0] & 0xffff;
}

static void execute_end(Wave *wave, const Instruction *instruction)
{
    (void)instruction;
    if (wave->barrier != BARRIER_IDLE)
        wave_fail(wave, FAULT_INSTRUCTION, "the wave ends between signalling the barrier and waiting for it");
    wave->state = WAVE_ENDED;
}

/* s_barrier does both of what RDNA 4 does in two instructions. */
static void execute_barrier(Wave *wave, const Instruction *instruction)
{
    if (instruction->operand_count && (int16_t)wave_read_scalar(wave, &instruction->operands[0]) != WORK_GROUP_BARRIER)
        wave_fail(wave, FAULT_INSTRUCTION, "unknown barrier");
    if (instruction->variant & SIGNALS) {
        if (wave->barrier != BARRIER_IDLE)
            wave_fail(wave, FAULT_INSTRUCTION, "the barrier is signalled twice");
        wave->barrier = BARRIER_SIGNALLED;
    }
    if (instruction->variant & WAITS) {
        if (wave->barrier == BARRIER_IDLE)
            wave_fail(wave, FAULT_INSTRUCTION, "the wave waits for a barrier that it has not signalled");
        if (wave->barrier == BARRIER_COMPLETE)
            wave->barrier = BARRIER_IDLE;
        else
            wave->state = WAVE_AT_BARRIER;
    }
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
    Family family = wave->dispatch->gpu->family;
    if (family == RDNA4)
        wave_fail(wave, FAULT_INSTRUCTION, "RDNA 4 has a wait for each counter");
    unsigned lgkm = family == RDNA3 ? fields >> 4 & 63 : fields >> 8 & (family == RDNA2 ? 63 : 15);
    wave_wait(wave, COUNTER_VECTOR_MEMORY, family == RDNA3 ? fields >> 10 : (fields & 15) | (fields >> 14) << 4);
    wave_wait(wave, COUNTER_LDS, lgkm);
    wave_wait(wave, COUNTER_SCALAR_MEMORY, lgkm);
}

/* The variant is the Counter. */
static void execute_wait_for_one(Wave *wave, const Instruction *instruction)
{
    wave_wait(wave, instruction->variant, immediate(instruction));
}

/* The variant says whether the upper byte counts loads, or else stores, which protect no register. */
static void execute_wait_for_two(Wave *wave, const Instruction *instruction)
{
    wave_wait(wave, COUNTER_LDS, immediate(instruction) & 0xff);
    if (instruction->variant)
        wave_wait(wave, COUNTER_VECTOR_MEMORY, immediate(instruction) >> 8);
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
    if (wave->dispatch->gpu->family < RDNA3 || immediate(instruction) != MESSAGE_DEALLOCATE_VGPRS)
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
    Family family = wave->dispatch->gpu->family;
    if (id == HARDWARE_MODE)
        return wave->mode & (family == RDNA4 ? ~(uint32_t)MODE_DX10_CLAMP : UINT32_MAX);
    if (id == HARDWARE_CYCLES && family >= RDNA2)
        return (uint32_t)(cycles(wave) & low_bits(family == RDNA4 ? 32 : 20));
    if (id == HARDWARE_CYCLES_HIGH && family == RDNA4)
        return (uint32_t)(cycles(wave) >> 32);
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
    if (wave->dispatch->gpu->family == RDNA4)
        mask &= ~(uint64_t)(MODE_DX10_CLAMP | MODE_IEEE);
    wave->mode = (uint32_t)((wave->mode & ~mask) | (value << offset & mask));
    if (wave->mode & ~(uint32_t)MODE_MODELLED)
        wave_fail(wave, FAULT_INSTRUCTION, "unknown MODE 0x%x", wave->mode);
}

static void execute_set_register(Wave *wave, const Instruction *instruction)
{
    unsigned field = immediate(instruction), id = field & 63, offset = field >> 6 & 31, width = (field >> 11) + 1;
    uint64_t value = wave_read_scalar(wave, &instruction->operands[0]);
    bool is_flat_scratch = id == HARDWARE_FLAT_SCRATCH_LOW || id == HARDWARE_FLAT_SCRATCH_HIGH;
    if (id == HARDWARE_MODE)
        set_mode(wave, offset, width, value);
    else if (is_flat_scratch && width == 32 && wave->dispatch->gpu->family == RDNA2)
        wave->scalars[REGISTER_FLAT_SCRATCH + id - HARDWARE_FLAT_SCRATCH_LOW] = (uint32_t)value;
    else
        wave_fail(wave, FAULT_INSTRUCTION, "unknown hardware register");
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
     "s_inst_prefetch s_icache_inv s_dcache_inv s_dcache_wb s_gl1_inv s_wakeup s_wait_alu s_wait_storecnt "
     "s_wait_samplecnt s_wait_bvhcnt s_wait_expcnt",
     NULL, wave_do_nothing, 0, 0},
    {"s_waitcnt", NULL, execute_wait, 0, 0},
    {"s_wait_loadcnt", NULL, execute_wait_for_one, COUNTER_VECTOR_MEMORY, 0},
    {"s_wait_dscnt", NULL, execute_wait_for_one, COUNTER_LDS, 0},
    {"s_wait_kmcnt", NULL, execute_wait_for_one, COUNTER_SCALAR_MEMORY, 0},
    {"s_wait_loadcnt_dscnt", NULL, execute_wait_for_two, true, 0},
    {"s_wait_storecnt_dscnt", NULL, execute_wait_for_two, false, 0},
    {"s_endpgm", NULL, execute_end, 0, 0},
    {"s_barrier", NULL, execute_barrier, SIGNALS | WAITS, 0},
    {"s_barrier_signal", ":i", execute_barrier, SIGNALS, 0},
    {"s_barrier_wait", ":k", execute_barrier, WAITS, 0},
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
