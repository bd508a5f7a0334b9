/* Loads, stores and atomics in global, flat, scratch, LDS and scalar memory, each held to its bounds. */
#include "wave.h"

#include <inttypes.h>
#include <math.h>

/* The only buffer is scratch memory. */
typedef enum Space { SPACE_GLOBAL, SPACE_FLAT, SPACE_SCRATCH, SPACE_LDS, SPACE_BUFFER } Space;

typedef enum Atomic {
    ATOMIC_SWAP,
    ATOMIC_COMPARE_SWAP,
    ATOMIC_COMPARE_FIRST_SWAP, /* before RDNA 3, the LDS form has its two values in the other order */
    ATOMIC_ADD,
    ATOMIC_PACKED_ADD,
    ATOMIC_SUBTRACT,
    ATOMIC_REVERSE_SUBTRACT,
    ATOMIC_CLAMPED_SUBTRACT,
    ATOMIC_MINIMUM,
    ATOMIC_MAXIMUM,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_MASKED_OR,
    ATOMIC_INCREMENT,
    ATOMIC_DECREMENT,
} Atomic;

/* Compilers widen an aligned load past the end of its object, knowing that it cannot reach another page. */
static bool is_in_bounds(uint64_t offset, uint64_t size, uint64_t address, unsigned bytes, bool writes)
{
    return offset < size && (bytes <= size - offset || (!writes && address % bytes == 0));
}

static _Noreturn void fail_bounds(Wave *wave, const char *space, uint64_t address, unsigned bytes, bool writes)
{
    wave_fail(wave, FAULT_ADDRESS, "%s of %u bytes at %s address 0x%" PRIx64 " is out of bounds",
              writes ? "write" : "read", bytes, space, address);
}

static uint8_t *global_pointer(Wave *wave, uint64_t address, unsigned bytes, bool writes)
{
    Region *region = &wave->recent;
    address = memory_on_host(address);
    if (address - (uintptr_t)region->start >= region->size) {
        const Region *found = memory_find_region(address);
        if (!found)
            fail_bounds(wave, "global", address, bytes, writes);
        *region = *found;
    }
    uint64_t offset = address - (uintptr_t)region->start;
    if (!is_in_bounds(offset, region->size, address, bytes, writes))
        fail_bounds(wave, "global", address, bytes, writes);
    if (writes && region->kind == REGION_READ_ONLY)
        wave_fail(wave, FAULT_ADDRESS, "write to read-only memory at 0x%" PRIx64, address);
    return region->start + offset;
}

static uint8_t *window_pointer(Wave *wave, Space space, uint64_t lane, uint32_t offset, unsigned bytes, bool writes)
{
    size_t size = space == SPACE_LDS ? wave->dispatch->lds_size : wave->dispatch->scratch_size;
    if (!is_in_bounds(offset, size, offset, bytes, writes))
        fail_bounds(wave, space == SPACE_LDS ? "LDS" : "scratch", offset, bytes, writes);
    return (space == SPACE_LDS ? wave->group->lds : wave->scratch + lane * size) + offset;
}

static uint64_t read_lane(const Wave *wave, const Operand *operand, unsigned first, unsigned count, uint64_t lane)
{
    const uint32_t *low = wave_vector(wave, operand, first) + lane;
    return *low | (count > 1 ? (uint64_t)low[wave->lanes] << 32 : 0);
}

/* The scalar offset is added after swizzling, so it counts the bytes of all lanes. */
static uint64_t offset_in_scratch_buffer(Wave *wave, const Instruction *instruction)
{
    uint32_t expected[4];
    scratch_resource(wave, SCRATCH_BASE + wave->scratch_offset, expected);
    if (memcmp(&wave->scalars[instruction->operands[2].first], expected, sizeof expected) != 0)
        wave_fail(wave, FAULT_ADDRESS, "the buffer is not this wave's scratch memory");
    uint32_t offset = (uint32_t)wave_read_scalar(wave, &instruction->operands[3]);
    if (offset % (4 * wave->lanes))
        wave_fail(wave, FAULT_ADDRESS, "the scalar offset 0x%x leads into another lane's scratch memory", offset);
    return offset / wave->lanes;
}

static void check_flat_scratch(Wave *wave)
{
    const Operand pair = {.kind = OPERAND_SCALAR, .first = REGISTER_FLAT_SCRATCH, .count = 2};
    if (gpu_needs_scratch_setup(wave->dispatch->gpu) &&
        wave_read_scalar(wave, &pair) != SCRATCH_BASE + wave->scratch_offset)
        wave_fail(wave, FAULT_ADDRESS, "FLAT_SCRATCH is not this wave's scratch memory");
}

/* The address without the instruction's offset. A flat address picks its space before that is added. */
static uint64_t base_address(Wave *wave, const Instruction *instruction, uint64_t lane, Space *space)
{
    const Operand *vector = &instruction->operands[instruction->result_count];
    uint64_t base = vector->kind == OPERAND_VECTOR ? read_lane(wave, vector, 0, vector->count, lane) : 0;
    *space = instruction->memory.space;
    if (*space == SPACE_BUFFER) {
        *space = SPACE_SCRATCH;
        return base + offset_in_scratch_buffer(wave, instruction);
    }
    if (*space == SPACE_FLAT) {
        uint64_t aperture = base & ~(uint64_t)UINT32_MAX;
        *space = aperture == SHARED_APERTURE ? SPACE_LDS : aperture == PRIVATE_APERTURE ? SPACE_SCRATCH : SPACE_GLOBAL;
    } else if (*space != SPACE_LDS) {
        base += wave_read_scalar(wave, &instruction->operands[instruction->operand_count - 1]);
    }
    if (*space == SPACE_SCRATCH)
        check_flat_scratch(wave);
    return base;
}

static uint8_t *locate(Wave *wave, const Instruction *instruction, uint64_t lane, unsigned which, bool writes,
                       Space *space)
{
    uint64_t address = base_address(wave, instruction, lane, space) + (uint64_t)instruction->memory.offsets[which];
    if (*space == SPACE_GLOBAL)
        return global_pointer(wave, address, instruction->memory.bytes, writes);
    return window_pointer(wave, *space, lane, (uint32_t)address, instruction->memory.bytes, writes);
}

static void load_narrow(const Instruction *instruction, const uint8_t *source, uint32_t *target)
{
    const Operand *result = &instruction->operands[0];
    uint32_t bits = source[0] | (instruction->memory.bytes > 1 ? (uint32_t)source[1] << 8 : 0);
    bits = (uint32_t)extend_as(bits, instruction->memory.type);
    if (result->width)
        bits = (bits & 0xffff) << result->shift |
               (result->unused == UNUSED_KEEP ? *target & 0xffff0000 >> result->shift : 0);
    *target = bits;
}

/* The variant says whether it bypasses caches, as a loop that waits for another wave must. */
static void execute_load(Wave *wave, const Instruction *instruction)
{
    const unsigned words = instruction->memory.bytes / 4, addresses = instruction->memory.address_count;
    uint32_t *registers = wave_vector(wave, &instruction->operands[0], 0);
    FOR_EACH_LANE_IN (lane, wave_exec(wave)) {
        Space space;
        const uint8_t *sources[2] = {locate(wave, instruction, lane, 0, false, &space), NULL};
        sources[1] = addresses > 1 ? locate(wave, instruction, lane, 1, false, &space) : sources[0];
        uint32_t *target = registers + lane;
        if (words == 0)
            load_narrow(instruction, sources[0], target);
        for (unsigned i = 0; i < words * addresses; i++, target += wave->lanes)
            memcpy(target, i < words ? sources[0] + sizeof *target * i : sources[1] + sizeof *target * (i - words),
                   sizeof *target);
    }
    if (instruction->variant)
        wave->state = WAVE_YIELDED;
}

static void execute_store(Wave *wave, const Instruction *instruction)
{
    const unsigned bytes = instruction->memory.bytes;
    for (unsigned which = 0; which < instruction->memory.address_count; which++) {
        const Operand *data = &instruction->operands[1 + which];
        const uint32_t *registers = wave_vector(wave, data, 0);
        FOR_EACH_LANE_IN (lane, wave_exec(wave)) {
            Space space;
            uint8_t *target = locate(wave, instruction, lane, which, true, &space);
            for (size_t i = 0; i < bytes && bytes < 4; i++)
                target[i] = (uint8_t)(registers[lane] >> (data->shift + 8 * i));
            for (size_t i = 0; i < bytes / 4; i++)
                memcpy(target + 4 * i, registers + i * wave->lanes + lane, 4);
        }
    }
}

static uint64_t combine_floats(Atomic atomic, uint64_t old, uint64_t data, Type type, unsigned denormals)
{
    double a = format_decode(old, type), b = format_decode(data, type);
    if (!(denormals & DENORMAL_KEEP_INPUT)) {
        a = flush_denormal(a, type);
        b = flush_denormal(b, type);
    }
    if (atomic == ATOMIC_MINIMUM || atomic == ATOMIC_MAXIMUM) {
        bool data_is_less = a == b ? signbit(b) && !signbit(a) : b < a;
        return isnan(a) || (!isnan(b) && data_is_less == (atomic == ATOMIC_MINIMUM)) ? data : old;
    }
    return format_encode(denormals & DENORMAL_KEEP_OUTPUT ? a + b : flush_denormal(a + b, type), type, ROUND_NEAREST);
}

/* Only LDS follows the wave's mode, and only for f32 and f16. CDNA 2's cache flushes sums of f32. */
static unsigned denormals_of_atomic(const Wave *wave, Atomic atomic, Type type, Space space)
{
    if (space == SPACE_LDS && (type == TYPE_F32 || type == TYPE_F16))
        return wave_mode_field(wave, MODE_DENORMAL_SHIFT, type);
    bool flushes = wave->dispatch->gpu->family == CDNA2 && atomic == ATOMIC_ADD && type == TYPE_F32;
    return flushes ? 0 : DENORMAL_KEEP_INPUT | DENORMAL_KEEP_OUTPUT;
}

static uint64_t combine_integers(Atomic atomic, uint64_t old, uint64_t data, uint64_t other, Type type)
{
    bool data_is_less = integer_relation(extend_as(data, type), extend_as(old, type), type) == RELATION_LESS;
    const uint64_t results[] = {
        [ATOMIC_SWAP] = data,
        [ATOMIC_COMPARE_SWAP] = old == other ? data : old,
        [ATOMIC_COMPARE_FIRST_SWAP] = old == data ? other : old,
        [ATOMIC_ADD] = old + data,
        [ATOMIC_SUBTRACT] = old - data,
        [ATOMIC_REVERSE_SUBTRACT] = data - old,
        [ATOMIC_CLAMPED_SUBTRACT] = old < data ? 0 : old - data,
        [ATOMIC_MINIMUM] = data_is_less ? data : old,
        [ATOMIC_MAXIMUM] = data_is_less ? old : data,
        [ATOMIC_AND] = old & data,
        [ATOMIC_OR] = old | data,
        [ATOMIC_XOR] = old ^ data,
        [ATOMIC_MASKED_OR] = (old & ~data) | other,
        [ATOMIC_INCREMENT] = old >= data ? 0 : old + 1,
        [ATOMIC_DECREMENT] = old == 0 || old > data ? data : old - 1,
    };
    return results[atomic];
}

static uint64_t combine(const Wave *wave, const Instruction *instruction, uint64_t lane, uint64_t old, Space space)
{
    const Operand *data = &instruction->operands[instruction->result_count + 1];
    const unsigned words = instruction->memory.bytes / 4;
    const Type type = instruction->memory.type;
    const Atomic atomic = instruction->variant;
    uint64_t first = read_lane(wave, data, 0, words, lane), second = 0;
    if (data->count > words)
        second = read_lane(wave, data, words, words, lane);
    else if (data[1].kind == OPERAND_VECTOR)
        second = read_lane(wave, data + 1, 0, words, lane);
    if (!type_is_float(type))
        return combine_integers(atomic, old, first, second, type);
    unsigned denormals = denormals_of_atomic(wave, atomic, type, space);
    if (atomic != ATOMIC_PACKED_ADD)
        return combine_floats(atomic, old, first, type, denormals);
    return combine_floats(atomic, old & 0xffff, first & 0xffff, type, denormals) |
           combine_floats(atomic, old >> 16, first >> 16, type, denormals) << 16;
}

/* For an access that was just located. PCIe has only three atomics, and the GPUs before CDNA 3 and RDNA 4 drop any
 * other in silence. */
static bool is_lost_on_host_memory(const Wave *wave, const Instruction *instruction)
{
    Family family = wave->dispatch->gpu->family;
    RegionKind kind = wave->recent.kind;
    Atomic atomic = instruction->variant;
    Type type = instruction->memory.type;
    bool is_pcie_atomic = atomic == ATOMIC_SWAP || atomic == ATOMIC_COMPARE_SWAP ||
                          (atomic == ATOMIC_ADD && type != TYPE_F32 && type != TYPE_F64);
    return (kind == REGION_MANAGED || kind == REGION_HOST || kind == REGION_REGISTERED) && family != CDNA3 &&
           family != RDNA4 && !is_pcie_atomic;
}

static void execute_atomic(Wave *wave, const Instruction *instruction)
{
    const unsigned bytes = instruction->memory.bytes;
    FOR_EACH_LANE_IN (lane, wave_exec(wave)) {
        Space space;
        uint8_t *target = locate(wave, instruction, lane, 0, true, &space);
        if (space == SPACE_SCRATCH)
            wave_fail(wave, FAULT_ADDRESS, "scratch memory has no atomics");
        if ((uintptr_t)target % bytes)
            wave_fail(wave, FAULT_ADDRESS, "misaligned atomic");
        if (space == SPACE_GLOBAL && is_lost_on_host_memory(wave, instruction))
            wave_fail(wave, FAULT_ADDRESS, "this atomic does nothing in managed or pinned memory");
        uint64_t old = 0;
        memcpy(&old, target, bytes);
        uint64_t updated = combine(wave, instruction, lane, old, space);
        memcpy(target, &updated, bytes);
        for (unsigned i = 0; i < bytes / 4 && instruction->result_count; i++)
            wave_vector(wave, &instruction->operands[0], i)[lane] = (uint32_t)(old >> (32 * i));
    }
    if (instruction->result_count)
        wave->state = WAVE_YIELDED;
}

static void execute_scalar_load(Wave *wave, const Instruction *instruction)
{
    const Operand *operands = instruction->operands;
    uint64_t base = wave_read_scalar(wave, &operands[1]), offset = wave_read_scalar(wave, &operands[2]);
    uint64_t constant = (uint64_t)instruction->memory.offsets[0], address = base + offset + constant;
    unsigned bytes = instruction->memory.bytes;
    /* RDNA 4 drops the low bits of each part before it adds them. */
    bool is_rdna4 = wave->dispatch->gpu->family == RDNA4;
    if ((is_rdna4 ? base | offset | constant : address) % (bytes < 4 ? bytes : 4))
        wave_fail(wave, FAULT_ADDRESS, "scalar load from 0x%" PRIx64 ", whose low bits hardware would ignore", address);
    if (is_rdna4 && (int64_t)(offset + constant) < 0)
        wave_fail(wave, FAULT_ADDRESS, "scalar load with a negative offset");
    uint32_t *target = &wave->scalars[operands[0].first];
    memcpy(target, global_pointer(wave, address, bytes, false), bytes);
    if (bytes < 4)
        *target = (uint32_t)extend_as(*target, instruction->memory.type);
}

/* The families spell the same things differently, so a name is read as a set of words. */
typedef struct Words {
    char text[sizeof(Syntax){0}.name];
} Words;

static bool has_any(const Words *words, const char *const *list)
{
    for (; *list; list++)
        if (word_in_list(*list, words->text))
            return true;
    return false;
}

#define HAS(words, ...) has_any(words, (const char *const[]){__VA_ARGS__, NULL})

static bool bind_size(Instruction *instruction, const Words *words)
{
    static const struct {
        const char *words[5];
        unsigned bytes;
        Type type;
    } sizes[] = {
        {{"u8", "b8", "ubyte", "byte"}, 1, TYPE_U8},
        {{"i8", "sbyte"}, 1, TYPE_I8},
        {{"u16", "b16", "ushort", "short"}, 2, TYPE_U16},
        {{"i16", "sshort"}, 2, TYPE_I16},
        {{"b32", "dword"}, 4, TYPE_NONE},
        {{"b64", "dwordx2"}, 8, TYPE_NONE},
        {{"b96", "dwordx3"}, 12, TYPE_NONE},
        {{"b128", "dwordx4"}, 16, TYPE_NONE},
        {{"b256", "dwordx8"}, 32, TYPE_NONE},
        {{"b512", "dwordx16"}, 64, TYPE_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (has_any(words, sizes[i].words)) {
            instruction->memory.bytes = sizes[i].bytes;
            instruction->memory.type = sizes[i].type;
            return true;
        }
    return false;
}

static bool bind_transfer(Instruction *instruction, const Syntax *syntax, const Words *words, bool loads)
{
    if (!bind_size(instruction, words))
        return false;
    instruction->execute = loads ? execute_load : execute_store;
    instruction->result_count = loads;
    instruction->variant = syntax_modifier(syntax, "glc") || syntax_modifier(syntax, "sc0") ||
                           syntax_modifier(syntax, "sc1") || syntax_modifier(syntax, "scope");
    if (instruction->memory.space == SPACE_BUFFER && !loads) { /* the others name the address first */
        Operand data = instruction->operands[0];
        instruction->operands[0] = instruction->operands[1];
        instruction->operands[1] = data;
    }
    if (HAS(words, "d16")) {
        Operand *data = &instruction->operands[loads ? 0 : 1];
        data->width = 16;
        data->shift = HAS(words, "hi") ? 16 : 0;
        data->unused =
            gpu_is_rdna(syntax->gpu) ? UNUSED_KEEP : UNUSED_ZERO; /* with ECC, a load writes all of a register */
    }
    if (HAS(words, "2addr", "read2", "write2", "read2st64", "write2st64")) {
        long stride = (long)instruction->memory.bytes * (HAS(words, "stride64", "read2st64", "write2st64") ? 64 : 1);
        instruction->memory.address_count = 2;
        instruction->memory.offsets[0] = (int32_t)(stride * syntax_number(syntax, "offset0", 0));
        instruction->memory.offsets[1] = (int32_t)(stride * syntax_number(syntax, "offset1", 0));
    }
    return true;
}

static bool bind_atomic(Instruction *instruction, const Syntax *syntax, const Words *words)
{
    static const char *const names[][5] = {
        [ATOMIC_SWAP] = {"swap", "storexchg", "wrxchg"},
        [ATOMIC_COMPARE_SWAP] = {"cmpswap", "cmpstore"},
        [ATOMIC_COMPARE_FIRST_SWAP] = {"cmpst"},
        [ATOMIC_ADD] = {"add"},
        [ATOMIC_PACKED_ADD] = {"pk"},
        [ATOMIC_SUBTRACT] = {"sub"},
        [ATOMIC_REVERSE_SUBTRACT] = {"rsub"},
        [ATOMIC_CLAMPED_SUBTRACT] = {"csub", "clamp"},
        [ATOMIC_MINIMUM] = {"min", "smin", "umin", "fmin"},
        [ATOMIC_MAXIMUM] = {"max", "smax", "umax", "fmax"},
        [ATOMIC_AND] = {"and"},
        [ATOMIC_OR] = {"or"},
        [ATOMIC_XOR] = {"xor"},
        [ATOMIC_MASKED_OR] = {"mskor"},
        [ATOMIC_INCREMENT] = {"inc"},
        [ATOMIC_DECREMENT] = {"dec"},
    };
    Type type = syntax->last;
    if (type == TYPE_NONE && HAS(words, "smin", "smax"))
        type = HAS(words, "x2") ? TYPE_I64 : TYPE_I32;
    else if (HAS(words, "fmin", "fmax"))
        type = HAS(words, "x2") ? TYPE_F64 : TYPE_F32;
    else if (type == TYPE_NONE)
        type = HAS(words, "x2") ? TYPE_U64 : TYPE_U32;
    instruction->memory.type = type;
    instruction->memory.bytes = type_bits(type) == 64 ? 8 : 4;
    instruction->result_count = HAS(words, "rtn") || syntax_modifier(syntax, "glc") || syntax_modifier(syntax, "sc0") ||
                                strstr(syntax->modifiers, "_RETURN");
    for (unsigned atomic = 0; atomic < COUNT_OF(names); atomic++)
        if (has_any(words, names[atomic])) {
            instruction->execute = execute_atomic;
            instruction->variant = atomic;
        }
    return instruction->execute && !HAS(words, "2addr", "buffer", "cond", "ordered") &&
           !(type_is_float(type) && instruction->variant < ATOMIC_ADD);
}

/* RDNA counts what returns nothing in another counter, which protects no register. */
static unsigned counters_of(const Instruction *instruction, const Gpu *gpu)
{
    Space space = instruction->memory.space;
    bool is_vector_memory = space != SPACE_LDS && (instruction->result_count || !gpu_is_rdna(gpu));
    return (is_vector_memory ? 1U << COUNTER_VECTOR_MEMORY : 0) |
           (space == SPACE_LDS || space == SPACE_FLAT ? 1U << COUNTER_LDS : 0);
}

static bool bind_cache_control(Instruction *instruction, const Syntax *syntax)
{
    instruction->execute = wave_do_nothing;
    if (!gpu_is_rdna(syntax->gpu) || syntax_matches(syntax, "global_inv"))
        instruction->counters = 1U << COUNTER_VECTOR_MEMORY;
    return true;
}

static bool bind_scalar_load(Instruction *instruction, const Words *words)
{
    instruction->execute = execute_scalar_load;
    instruction->result_count = 1;
    instruction->counters = 1U << COUNTER_SCALAR_MEMORY;
    return instruction->operands[0].kind == OPERAND_SCALAR && bind_size(instruction, words);
}

bool access_bind(Instruction *instruction, const Syntax *syntax)
{
    static const char *const spaces[] = {"global", "flat", "scratch", "ds", "buffer"};
    Words words;
    memcpy(words.text, syntax->name, sizeof words.text);
    for (char *at = words.text; (at = strchr(at, '_'));)
        *at = ' ';
    if (syntax_matches(syntax, "buffer_gl0_inv buffer_gl1_inv buffer_inv buffer_invl2 buffer_wbl2 buffer_wbinvl1 "
                               "buffer_wbinvl1_vol global_inv global_wb global_wbinv"))
        return bind_cache_control(instruction, syntax);
    instruction->memory.offsets[0] = (int32_t)syntax_number(syntax, "offset", 0);
    instruction->memory.address_count = 1;
    if (HAS(&words, "s"))
        return strncmp(syntax->name, "s_load_", strlen("s_load_")) == 0 && bind_scalar_load(instruction, &words);
    while (instruction->memory.space < COUNT_OF(spaces) && !HAS(&words, spaces[instruction->memory.space]))
        instruction->memory.space++;
    if (instruction->memory.space == COUNT_OF(spaces) || HAS(&words, "addtid", "lds", "tr", "format") ||
        syntax_modifier(syntax, "gds") || syntax_modifier(syntax, "lds") || syntax_modifier(syntax, "idxen"))
        return false;
    bool loads = HAS(&words, "load", "read", "read2", "read2st64"),
         stores = HAS(&words, "store", "write", "write2", "write2st64");
    if (!(loads || stores ? bind_transfer(instruction, syntax, &words, loads)
                          : bind_atomic(instruction, syntax, &words)))
        return false;
    instruction->counters = counters_of(instruction, syntax->gpu);
    return true;
}
