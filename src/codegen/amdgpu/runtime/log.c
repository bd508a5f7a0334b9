/* printf, assert, trap and other faults. A record takes its strings along, since they may lie in a thread's own memory;
 * the host formats it.
 *
 * Under a plain HIP program, printf writes HIP's kind of record into HIP's buffer. That is a word with the size, the
 * format, and the arguments, each in a multiple of 8 bytes, with strings in line. */
#include "codegen/amdgpu/runtime/runtime.h"

uint32_t print(uint64_t format, uint64_t arguments) NAMED("gpulink.vprintf");
void fail_assertion(uint64_t message, uint64_t file, uint32_t line, uint64_t function, uint64_t character_size)
    NAMED("gpulink.__assertfail");
void trap(uint32_t line, const char *text, uint32_t length) NAMED(RUNTIME_TRAP);
void check_stack(uint64_t end) NAMED(RUNTIME_CHECK_STACK);
void stop_at_fault(void) NAMED(RUNTIME_STOP_AT_FAULT);
void stop_at_earlier_fault(void) NAMED(RUNTIME_STOP_AT_EARLIER_FAULT);

typedef struct HipPrintfBuffer {
    uint32_t used, capacity;
    char records[];
} HipPrintfBuffer;

/* The same walk measures a record and, with `record` set, fills it. */
typedef struct Walk {
    const char *arguments;
    char *record;
    uint32_t argument_bytes, argument_count, end;
} Walk;

static void add_byte(Walk *walk, char byte)
{
    if (walk->record)
        walk->record[walk->end] = byte;
    walk->end++;
}

/* HIP steps over a string by the length that it printed, so there `width` takes room too. */
static uint32_t add_string(Walk *walk, const char *text, uint32_t limit, uint32_t width)
{
    uint32_t start = walk->end;
    for (uint32_t i = 0; i < limit && text[i]; i++)
        add_byte(walk, text[i]);
    do
        add_byte(walk, 0);
    while (!runtime && (walk->end - start <= width || (walk->end - start) % 8));
    return start;
}

static uint64_t next_argument(Walk *walk, uint32_t size)
{
    uint32_t offset = (walk->argument_bytes + size - 1) & -size;
    const char *source = walk->arguments + offset;
    walk->argument_bytes = offset + size;
    walk->argument_count++;
    return size == 8 ? *(const uint64_t *)source : *(const uint32_t *)source;
}

/* Puts a value in the place of the argument that was read last. */
static uint64_t add_value(Walk *walk, uint32_t size, uint64_t value)
{
    uint32_t end = walk->end;
    if (runtime)
        walk->end = sizeof(AmdgpuRecord) + walk->argument_bytes - size;
    for (uint32_t i = 0; i < (runtime ? size : 8); i++)
        add_byte(walk, (char)(value >> 8 * i));
    if (runtime)
        walk->end = end;
    return value;
}

static uint64_t add_number(Walk *walk, uint32_t size)
{
    return add_value(walk, size, next_argument(walk, size));
}

static void add_string_argument(Walk *walk, uint32_t limit, uint32_t width)
{
    const char *text = (const char *)next_argument(walk, 8);
    uint32_t offset = text || !runtime ? add_string(walk, text ? text : "(null)", limit, width) : 0;
    if (runtime)
        add_value(walk, 8, offset);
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
    uint32_t width = 0, precision = UINT32_MAX;
    bool has_precision = false, is_long = false;
    for (; is_one_of(*at, "-+ #0123456789.*hlLjzt"); at++) {
        uint32_t number = *at == '*' ? (uint32_t)add_number(walk, 4) : 0;
        has_precision |= *at == '.';
        is_long |= is_one_of(*at, "ljzt");
        if (has_precision && (*at == '*' || *at == '.'))
            precision = number;
        else if (has_precision && *at >= '0' && *at <= '9')
            precision = precision * 10 + (uint32_t)(*at - '0');
        else if (*at == '*')
            width = (int32_t)number < 0 ? -number : number;
        else if (*at >= '0' && *at <= '9')
            width = width * 10 + (uint32_t)(*at - '0');
    }
    if (*at == 's')
        add_string_argument(walk, precision, width);
    else if (is_one_of(*at, "diouxXcaAeEfFgGpn"))
        add_number(walk, *at == 'c' || (!is_long && is_one_of(*at, "diouxX")) ? 4 : 8);
    return *at ? at : at - 1;
}

static Walk walk_format(const char *format, const char *arguments, char *record, uint32_t format_offset)
{
    Walk walk = {arguments, record, .end = format_offset};
    add_string(&walk, format, UINT32_MAX, 0);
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

/* The host may be reading the log, and takes a record for complete once it has a size. */
static void publish_record(char *record, AmdgpuRecord header)
{
    AmdgpuRecord *stored = (AmdgpuRecord *)record;
    stored->argument_bytes = header.argument_bytes;
    stored->format_offset = header.format_offset;
    stored->is_assert = header.is_assert;
    __scoped_atomic_store_n(&stored->size, header.size, __ATOMIC_RELEASE, __MEMORY_SCOPE_SYSTEM);
}

/* HIP reads as far as `used` says, so that must never pass the capacity. Returns what follows the word with the size.
 */
static char *reserve_hip_record(uint32_t size)
{
    enum { HIDDEN_PRINTF_BUFFER = 72, SIZE_SHIFT = 2 };
    HipPrintfBuffer *buffer = (HipPrintfBuffer *)*(
        const __attribute__((address_space(4))) uint64_t *)(__builtin_amdgcn_implicitarg_ptr() + HIDDEN_PRINTF_BUFFER);
    if (!buffer)
        return NULL;
    size += sizeof(uint32_t);
    uint32_t start = __scoped_atomic_load_n(&buffer->used, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
    do {
        if (size > buffer->capacity - start)
            return NULL;
    } while (!__scoped_atomic_compare_exchange_n(&buffer->used, &start, start + size, false, __ATOMIC_RELAXED,
                                                 __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE));
    *(uint32_t *)(buffer->records + start) = size << SIZE_SHIFT;
    return buffer->records + start + sizeof(uint32_t);
}

__attribute__((noinline)) static uint32_t add_record(const char *format, const char *arguments, bool is_assert)
{
    AmdgpuRecord header = {.is_assert = is_assert};
    char *record = NULL;
    for (;;) {
        Walk walk = walk_format(format, arguments, record, header.format_offset);
        if (record && runtime)
            publish_record(record, header);
        if (record)
            return walk.argument_count;
        if (runtime) {
            header.argument_bytes = walk.argument_bytes;
            header.format_offset = sizeof header + walk.argument_bytes;
            header.size = (header.format_offset + walk.end + 7) & -8u;
        }
        if (!(record = runtime ? reserve_record(header.size) : reserve_hip_record(walk.end)))
            return walk.argument_count;
    }
}

uint32_t print(uint64_t format, uint64_t arguments)
{
    return format ? add_record((const char *)format, (const char *)arguments, false) : UINT32_MAX;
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
    __scoped_atomic_store_n((uint32_t *)runtime->fault_notice, 1, __ATOMIC_RELEASE, __MEMORY_SCOPE_SYSTEM);
    __builtin_amdgcn_endpgm();
}

/* It writes its own record, since a call of add_record would cost every kernel with a trap its registers and a stack.
 */
void trap(uint32_t line, const char *text, uint32_t length)
{
    AmdgpuRecord header = {(sizeof header + length + 8) & -8u, .format_offset = sizeof header, .is_assert = true};
    char *record = note_fault(AMDGPU_FAULT_TRAP, line) ? reserve_record(header.size) : NULL;
    if (record) {
        for (uint32_t i = 0; i < length; i++)
            ((volatile char *)record)[sizeof header + i] = text[i];
        publish_record(record, header);
    }
    end_wave();
}

/* `end` is an address in the lane's stack. */
void check_stack(uint64_t end)
{
    if (!runtime || end <= runtime->stack_bytes || !runtime->stack_bytes)
        return;
    note_fault(AMDGPU_FAULT_STACK, 0);
    end_wave();
}

/* A fault ends only its own wave, so one that waits for that wave must find out for itself. */
void stop_at_fault(void)
{
    if (runtime && __builtin_amdgcn_readfirstlane(
                       __scoped_atomic_load_n(&runtime->fault, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)))
        __builtin_amdgcn_endpgm();
}

/* For the start of a kernel. The caches hold nothing from before it, so a scalar load will do. */
void stop_at_earlier_fault(void)
{
    if (runtime && ((const __attribute__((address_space(4))) AmdgpuRuntime *)(uint64_t)runtime)->fault)
        __builtin_amdgcn_endpgm();
}

void fail_assertion(uint64_t message, uint64_t file, uint32_t line, uint64_t function, uint64_t character_size)
{
    (void)character_size;
    uint64_t arguments[] = {file, line, function, message};
    if (note_fault(AMDGPU_FAULT_ASSERT, 0))
        add_record("%s:%llu: %s: Assertion `%s` failed.", (const char *)arguments, true);
    end_wave();
}
