/* printf, assert and trap. A record takes its strings along, since they may lie in a thread's own memory; the host
 * formats it. */
#include "codegen/amdgpu/runtime/runtime.h"

uint32_t print(uint64_t format, uint64_t arguments) NAMED("gpulink.vprintf");
void fail_assertion(uint64_t message, uint64_t file, uint32_t line, uint64_t function, uint64_t character_size)
    NAMED("gpulink.__assertfail");
void trap(uint32_t line, const char *text, uint32_t length) NAMED(RUNTIME_TRAP);

/* The same walk measures a record and, with `record` set, fills it. */
typedef struct Walk {
    const char *arguments;
    char *record;
    uint32_t argument_bytes, argument_count, end;
} Walk;

static uint32_t add_string(Walk *walk, const char *text, uint32_t limit)
{
    uint32_t start = walk->end;
    for (uint32_t i = 0; i < limit && text[i]; i++, walk->end++) {
        if (walk->record)
            walk->record[walk->end] = text[i];
    }
    walk->end++; /* the log is zeros already */
    return start;
}

static uint64_t add_argument(Walk *walk, uint32_t size, bool is_string, uint32_t limit)
{
    uint32_t offset = (walk->argument_bytes + size - 1) & -size;
    const char *source = walk->arguments + offset;
    uint64_t value = size == 8 ? *(const uint64_t *)source : *(const uint32_t *)source;
    if (is_string && value)
        value = add_string(walk, (const char *)value, limit);
    if (walk->record && size == 8)
        *(uint64_t *)(walk->record + sizeof(AmdgpuRecord) + offset) = value;
    else if (walk->record)
        *(uint32_t *)(walk->record + sizeof(AmdgpuRecord) + offset) = (uint32_t)value;
    walk->argument_bytes = offset + size;
    walk->argument_count++;
    return value;
}

static bool is_one_of(char character, const char *set)
{
    while (*set && *set != character)
        set++;
    return *set;
}

/* `at` follows a percent sign. Returns the conversion's last character. */
static const char *add_conversion(Walk *walk, const char *at)
{
    uint32_t precision = UINT32_MAX;
    bool has_precision = false, is_long = false;
    for (; is_one_of(*at, "-+ #0123456789.*hlLjzt"); at++) {
        uint32_t number = *at == '*' ? (uint32_t)add_argument(walk, 4, false, 0) : 0;
        has_precision |= *at == '.';
        is_long |= is_one_of(*at, "ljzt");
        if (has_precision && (*at == '*' || *at == '.'))
            precision = number;
        else if (has_precision && *at >= '0' && *at <= '9')
            precision = precision * 10 + (uint32_t)(*at - '0');
    }
    if (is_one_of(*at, "diouxXc"))
        add_argument(walk, is_long && *at != 'c' ? 8 : 4, false, 0);
    else if (is_one_of(*at, "aAeEfFgGpsn"))
        add_argument(walk, 8, *at == 's', precision);
    return *at ? at : at - 1;
}

static Walk walk_format(const char *format, const char *arguments, char *record, uint32_t format_offset)
{
    Walk walk = {arguments, record, .end = format_offset};
    add_string(&walk, format, UINT32_MAX);
    for (const char *at = format; *at && arguments; at++) {
        if (*at == '%')
            at = add_conversion(&walk, at + 1);
    }
    return walk;
}

/* NULL if the log is full. */
static char *reserve_record(uint32_t size)
{
    uint64_t start = __scoped_atomic_fetch_add(&runtime->log_used, size, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
    return start + size > runtime->log_capacity ? NULL : (char *)(runtime->log + start);
}

__attribute__((noinline)) static uint32_t add_record(const char *format, const char *arguments, bool is_assert)
{
    AmdgpuRecord header = {.is_assert = is_assert};
    char *record = NULL;
    for (;;) {
        Walk walk = walk_format(format, arguments, record, header.format_offset);
        if (record) {
            *(AmdgpuRecord *)record = header;
            return walk.argument_count;
        }
        header.argument_bytes = walk.argument_bytes;
        header.format_offset = sizeof header + walk.argument_bytes;
        header.size = (header.format_offset + walk.end + 7) & -8u;
        if (!(record = reserve_record(header.size)))
            return walk.argument_count;
    }
}

uint32_t print(uint64_t format, uint64_t arguments)
{
    return runtime && format ? add_record((const char *)format, (const char *)arguments, false) : UINT32_MAX;
}

/* Whether this lane's fault is the first. */
static bool note_fault(AmdgpuFault fault, uint32_t line)
{
    uint32_t none = AMDGPU_NO_FAULT;
    if (!runtime)
        __builtin_trap();
    if (!__scoped_atomic_compare_exchange_n(&runtime->fault, &none, fault, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                            __MEMORY_SCOPE_DEVICE))
        return false;
    runtime->fault_line = line;
    runtime->fault_block[0] = __builtin_amdgcn_workgroup_id_x();
    runtime->fault_block[1] = __builtin_amdgcn_workgroup_id_y();
    runtime->fault_block[2] = __builtin_amdgcn_workgroup_id_z();
    runtime->fault_thread[0] = __builtin_amdgcn_workitem_id_x();
    runtime->fault_thread[1] = __builtin_amdgcn_workitem_id_y();
    runtime->fault_thread[2] = __builtin_amdgcn_workitem_id_z();
    return true;
}

/* The hardware's trap would make ROCm end the host's process. The wave barrier makes the other lanes wait for the one
 * that reports. */
static void end_wave(void)
{
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    __builtin_amdgcn_endpgm();
}

/* It writes its own record, since a call of add_record would cost every kernel with a trap its registers and a stack.
 */
void trap(uint32_t line, const char *text, uint32_t length)
{
    AmdgpuRecord header = {(sizeof header + length + 8) & -8u, .format_offset = sizeof header, .is_assert = true};
    char *record = note_fault(AMDGPU_FAULT_TRAP, line) ? reserve_record(header.size) : NULL;
    if (record) {
        *(AmdgpuRecord *)record = header;
        for (uint32_t i = 0; i < length; i++)
            ((volatile char *)record)[sizeof header + i] = text[i];
    }
    end_wave();
}

void fail_assertion(uint64_t message, uint64_t file, uint32_t line, uint64_t function, uint64_t character_size)
{
    (void)character_size;
    uint64_t arguments[] = {file, line, function, message};
    if (note_fault(AMDGPU_FAULT_ASSERT, 0))
        add_record("%s:%llu: %s: Assertion `%s` failed.", (const char *)arguments, true);
    end_wave();
}
