/* Does what the runtime and the command processor do for a launch: fills the kernarg segment and the
   dispatch packet, starts waves as the descriptor asks, and takes them in turn. */
#include "dispatch.h"

#include "printf.h"

#include <fenv.h>
#include <stdlib.h>

enum {
    TURN = 1000, /* instructions that a wave may execute before the next has its turn */
    /* Work-groups run one after another, which is kind to the host's caches. When this many instructions
       pass and none ends, they may be waiting for one that has not begun, so another is admitted. */
    PATIENCE = 20000,
    PADDING = 64, /* after LDS and scratch, for the widened loads that access.c allows */
};

/* Bits of the descriptor's properties. Those up to the private segment's size ask for user SGPRs, in order. */
enum {
    WANTS_SCRATCH_RESOURCE = 1 << 0,
    WANTS_DISPATCH_PACKET = 1 << 1,
    WANTS_QUEUE = 1 << 2,
    WANTS_KERNARG = 1 << 3,
    WANTS_DISPATCH_ID = 1 << 4,
    WANTS_SCRATCH_BASE = 1 << 5,
    WANTS_PRIVATE_SIZE = 1 << 6,
    USES_DYNAMIC_STACK = 1 << 11,
};

/* hsa_kernel_dispatch_packet_t */
typedef struct DispatchPacket {
    uint16_t header, dimensions, block[3], reserved;
    uint32_t threads[3], private_segment_size, group_segment_size;
    uint64_t descriptor, kernarg, reserved_too, completion_signal;
} DispatchPacket;

typedef struct Run {
    Dispatch dispatch;
    const Launch *launch;
    uint8_t *kernarg;
    DispatchPacket *packet;
    PrintfBuffer *printed;   /* NULL unless the kernel asks for one */
    uint64_t started, total; /* work-groups */
    WorkGroup **resident;
    size_t resident_count, resident_limit;
} Run;

static uint64_t executed, slept, dispatches;

uint64_t dispatch_instructions_executed(void)
{
    return executed;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static unsigned dimensions(const Launch *launch)
{
    return launch->grid[2] * launch->block[2] > 1 ? 3 : launch->grid[1] * launch->block[1] > 1 ? 2 : 1;
}

/* Hidden arguments that point to services of the real runtime stay poisoned. */
static bool hidden_argument(Run *run, const char *kind, uint64_t *value)
{
    const Launch *launch = run->launch;
    if (strcmp(kind, "hidden_printf_buffer") == 0 &&
        (run->printed = memory_allocate(sizeof(PrintfBuffer), REGION_HOST))) {
        run->printed->used = 0;
        run->printed->capacity = PRINTF_CAPACITY;
        *value = (uintptr_t)run->printed;
        return true;
    }
    unsigned axis = (unsigned)(kind[strlen(kind) - 1] - 'x');
    if (strstr(kind, "hidden_block_count_"))
        *value = launch->grid[axis];
    else if (strstr(kind, "hidden_group_size_"))
        *value = launch->block[axis];
    else if (strstr(kind, "hidden_remainder_") || strstr(kind, "hidden_global_offset_"))
        *value = 0;
    else if (strcmp(kind, "hidden_multigrid_sync_arg") == 0)
        *value = launch->is_cooperative; /* an address that cannot be followed */
    else if (strcmp(kind, "hidden_grid_dims") == 0)
        *value = dimensions(launch);
    else if (strcmp(kind, "hidden_dynamic_lds_size") == 0)
        *value = launch->dynamic_lds;
    else
        return false;
    return true;
}

static uint8_t *make_kernarg(Run *run)
{
    const Launch *launch = run->launch;
    const KernelMetadata *metadata = launch->kernel->metadata;
    uint8_t *kernarg = memory_allocate(round_up(metadata->kernarg_size + 1, 16), REGION_READ_ONLY);
    for (size_t i = 0; kernarg && i < metadata->argument_count; i++) {
        const ArgumentMetadata *argument = &metadata->arguments[i];
        uint8_t *target = kernarg + argument->offset;
        uint64_t value;
        if (strstr(argument->kind, "hidden_")) {
            if (hidden_argument(run, argument->kind, &value))
                memcpy(target, &value, argument->size);
        } else if (launch->arguments) {
            memcpy(target, launch->arguments[i], argument->size);
        } else if (argument->offset + argument->size <= launch->buffer_size) {
            memcpy(target, (const uint8_t *)launch->buffer + argument->offset, argument->size);
        }
    }
    return kernarg;
}

static DispatchPacket *make_packet(const Run *run)
{
    const Launch *launch = run->launch;
    DispatchPacket *packet = memory_allocate(sizeof *packet, REGION_READ_ONLY);
    if (!packet)
        return NULL;
    *packet = (DispatchPacket){
        .dimensions = (uint16_t)dimensions(launch),
        .private_segment_size = (uint32_t)run->dispatch.scratch_size,
        .group_segment_size = launch->kernel->descriptor->group_segment_size + launch->dynamic_lds,
        .descriptor = (uintptr_t)launch->kernel->descriptor,
        .kernarg = (uintptr_t)run->kernarg,
    };
    for (unsigned axis = 0; axis < 3; axis++) {
        packet->block[axis] = (uint16_t)launch->block[axis];
        packet->threads[axis] = launch->grid[axis] * launch->block[axis];
    }
    return packet;
}

static void read_resources(Dispatch *dispatch, const Launch *launch)
{
    const KernelDescriptor *descriptor = launch->kernel->descriptor;
    unsigned vectors = 8 * ((descriptor->resources1 & 63) + 1);
    dispatch->sgprs = REGISTER_VCC;
    dispatch->vgprs = vectors;
    if (!gpu_is_rdna(dispatch->gpu)) {
        /* VCC, the XNACK mask and the flat scratch base take the last six of the allocation. A kernel for CDNA 2
           need not set aside those that it does without, and its descriptor does not say. */
        dispatch->sgprs = 8 * ((descriptor->resources1 >> 6 & 15) + 1) - (dispatch->gpu->family == CDNA2 ? 0 : 6);
        dispatch->vgprs = 4 * ((descriptor->resources3 & 63) + 1);
        dispatch->agprs = vectors > dispatch->vgprs ? vectors - dispatch->vgprs : 0;
    }
    dispatch->lds_size = (size_t)descriptor->group_segment_size + launch->dynamic_lds;
    size_t scratch = descriptor->private_segment_size;
    if ((descriptor->properties & USES_DYNAMIC_STACK) && launch->stack_size > scratch)
        scratch = launch->stack_size;
    dispatch->scratch_size = descriptor->resources2 & 1 ? round_up(scratch, 4) : 0;
}

static uint32_t *push_address(uint32_t *next, uint64_t address)
{
    memcpy(next, &address, sizeof address);
    return next + 2;
}

static void start_user_scalars(const Run *run, Wave *wave)
{
    const KernelDescriptor *descriptor = run->launch->kernel->descriptor;
    uint32_t *next = wave->scalars;
    if (descriptor->properties & WANTS_SCRATCH_RESOURCE) {
        scratch_resource(wave, SCRATCH_BASE, next);
        next += 4;
    }
    if (descriptor->properties & WANTS_DISPATCH_PACKET)
        next = push_address(next, (uintptr_t)run->packet);
    if (descriptor->properties & WANTS_QUEUE)
        next += 2;
    if (descriptor->properties & WANTS_KERNARG)
        next = push_address(next, (uintptr_t)run->kernarg);
    if (descriptor->properties & WANTS_DISPATCH_ID)
        next = push_address(next, dispatches);
    if (descriptor->properties & WANTS_SCRATCH_BASE)
        next = push_address(next, SCRATCH_BASE);
    if (descriptor->properties & WANTS_PRIVATE_SIZE)
        *next++ = (uint32_t)run->dispatch.scratch_size;
    size_t preloaded = descriptor->kernarg_preload & 127, from = descriptor->kernarg_preload >> 7;
    memcpy(next, run->kernarg + 4 * from, 4 * preloaded);
}

/* They follow the user's, except on RDNA 4, which has the work-group's ids in the trap handler's registers. */
static void start_system_scalars(const Run *run, Wave *wave)
{
    const uint32_t resources = run->launch->kernel->descriptor->resources2, axes = resources >> 7 & 7;
    const uint32_t *id = wave->group->id;
    if (run->dispatch.gpu->family == RDNA4) {
        wave->scalars[REGISTER_TTMP + 9] = id[0];
        if (axes & 6)
            wave->scalars[REGISTER_TTMP + 7] = (id[1] & 0xffff) | (axes & 4 ? id[2] << 16 : 0);
        return;
    }
    uint32_t *next = wave->scalars + (resources >> 1 & 31);
    for (unsigned axis = 0; axis < 3; axis++)
        if (axes >> axis & 1)
            *next++ = id[axis];
    next += resources >> 10 & 1; /* facts about the work-group, which are not modelled */
    if ((resources & 1) && gpu_needs_scratch_setup(run->dispatch.gpu))
        *next = wave->scratch_offset;
}

/* The thread's ids for the axes that the descriptor asks for: ten bits each of v0, or on RDNA 2 a register each. */
static void start_vectors(const Run *run, Wave *wave, unsigned first_thread)
{
    const uint32_t *block = run->launch->block;
    unsigned axes = (run->launch->kernel->descriptor->resources2 >> 11 & 3) + 1;
    unsigned remaining = block[0] * block[1] * block[2] - first_thread,
             active = remaining < wave->lanes ? remaining : wave->lanes;
    memory_poison(wave->vectors, sizeof(uint32_t) * (run->dispatch.vgprs + run->dispatch.agprs) * wave->lanes);
    for (unsigned lane = 0; lane < active; lane++) {
        unsigned thread = first_thread + lane, row = thread / block[0];
        uint32_t ids = thread % block[0] | (row % block[1]) << 10 | (row / block[1]) << 20;
        wave->vectors[lane] = ids & (uint32_t)low_bits(10 * axes);
        for (unsigned axis = 0; axis < axes && run->dispatch.gpu->family == RDNA2; axis++)
            wave->vectors[axis * wave->lanes + lane] = ids >> (10 * axis) & 0x3ff;
    }
    wave->scalars[REGISTER_EXEC + 1] = 0;
    wave_set_exec(wave, low_bits(active));
}

/* RDNA 4 has other uses for the last two bits: it always clamps a NaN to 0, and has no IEEE mode. */
static uint32_t first_mode(const Gpu *gpu, uint32_t resources)
{
    uint32_t mode = resources >> 12 & 0xff;
    if (gpu->family == RDNA4)
        return mode | MODE_DX10_CLAMP;
    return mode | (resources >> 21 & 1 ? MODE_DX10_CLAMP : 0) | (resources >> 23 & 1 ? MODE_IEEE : 0);
}

static void start_wave(Run *run, WorkGroup *group, unsigned index)
{
    const KernelDescriptor *descriptor = run->launch->kernel->descriptor;
    Wave *wave = &group->waves[index];
    /* Firmware that preloads arguments skips the 256 bytes of code that would load them. */
    uint64_t entry =
        (uintptr_t)descriptor + (uint64_t)descriptor->entry_offset + (descriptor->kernarg_preload & 127 ? 256 : 0);
    *wave = (Wave){
        .dispatch = &run->dispatch,
        .group = group,
        .lanes = run->dispatch.gpu->lanes,
        .pc = entry,
        .vectors = wave->vectors,
        .scratch = wave->scratch,
        .scratch_offset = (index + 1) * (uint32_t)round_up(run->dispatch.scratch_size * run->dispatch.gpu->lanes, 1024),
        .mode = first_mode(run->dispatch.gpu, descriptor->resources1),
    };
    memory_poison(wave->scalars, sizeof wave->scalars);
    start_user_scalars(run, wave);
    start_system_scalars(run, wave);
    start_vectors(run, wave, index * wave->lanes);
    memory_poison(wave->scratch, run->dispatch.scratch_size * wave->lanes);
}

static void start_group(Run *run, WorkGroup *group)
{
    const uint32_t *grid = run->launch->grid;
    uint64_t number = run->started++;
    group->id[0] = (uint32_t)(number % grid[0]);
    group->id[1] = (uint32_t)(number / grid[0] % grid[1]);
    group->id[2] = (uint32_t)(number / grid[0] / grid[1]);
    memory_poison(group->lds, run->dispatch.lds_size + PADDING);
    for (unsigned i = 0; i < group->wave_count; i++)
        start_wave(run, group, i);
}

static unsigned waves_in_group(const Run *run)
{
    const uint32_t *block = run->launch->block;
    return (block[0] * block[1] * block[2] + run->dispatch.gpu->lanes - 1) / run->dispatch.gpu->lanes;
}

static void admit_group(Run *run)
{
    const Dispatch *dispatch = &run->dispatch;
    const size_t lanes = dispatch->gpu->lanes;
    WorkGroup *group = run->resident[run->resident_count++] = allocate(1, sizeof *group);
    group->lds = allocate(dispatch->lds_size + PADDING, 1);
    group->wave_count = waves_in_group(run);
    group->waves = allocate(group->wave_count, sizeof(Wave));
    for (unsigned i = 0; i < group->wave_count; i++) {
        group->waves[i].vectors = allocate((dispatch->vgprs + dispatch->agprs) * lanes, sizeof(uint32_t));
        group->waves[i].scratch = allocate(dispatch->scratch_size * lanes + PADDING, 1);
    }
    start_group(run, group);
}

static void retire_group(Run *run, size_t index)
{
    WorkGroup *group = run->resident[index];
    for (unsigned i = 0; i < group->wave_count; i++) {
        free(group->waves[i].vectors);
        free(group->waves[i].scratch);
    }
    free(group->waves);
    free(group->lds);
    free(group);
    run->resident[index] = run->resident[--run->resident_count];
}

static void complete_barrier(WorkGroup *group)
{
    for (Wave *wave = group->waves; wave < group->waves + group->wave_count; wave++) {
        if (wave->state == WAVE_AT_BARRIER) {
            wave->state = WAVE_RUNNING;
            wave->barrier = BARRIER_IDLE;
        } else if (wave->state != WAVE_ENDED) {
            wave->barrier = BARRIER_COMPLETE;
        }
    }
}

/* Gives each wave a turn. Returns whether all have ended. */
static bool advance_group(WorkGroup *group)
{
    unsigned signalled = 0, ended = 0;
    for (Wave *wave = group->waves; wave < group->waves + group->wave_count; wave++) {
        if (wave->state < WAVE_AT_BARRIER)
            wave_run(wave, TURN);
        signalled += wave->barrier == BARRIER_SIGNALLED;
        ended += wave->state == WAVE_ENDED;
    }
    if (signalled + ended == group->wave_count)
        complete_barrier(group);
    return ended == group->wave_count;
}

static void schedule(Run *run)
{
    if (setjmp(run->dispatch.on_fault))
        return;
    uint64_t last_progress = run->dispatch.executed;
    admit_group(run);
    while (run->resident_count > 0) {
        for (size_t i = 0; i < run->resident_count; i++) {
            if (!advance_group(run->resident[i]))
                continue;
            last_progress = run->dispatch.executed;
            if (run->started < run->total)
                start_group(run, run->resident[i]);
            else
                retire_group(run, i);
        }
        if (run->dispatch.executed - last_progress > PATIENCE && run->started < run->total &&
            run->resident_count < run->resident_limit) {
            admit_group(run);
            last_progress = run->dispatch.executed;
        }
    }
}

Fault dispatch_run(const Gpu *gpu, const Launch *launch)
{
    dispatches++;
    Run run = {
        .dispatch = {.gpu = gpu, .kernel = launch->kernel, .executed = executed, .slept = slept},
        .launch = launch,
        .total = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
    };
    read_resources(&run.dispatch, launch);
    run.kernarg = make_kernarg(&run);
    run.packet = make_packet(&run);
    run.resident_limit = (size_t)gpu->compute_units * (WAVES_PER_COMPUTE_UNIT / waves_in_group(&run));
    run.resident = (WorkGroup **)allocate(run.resident_limit, sizeof(WorkGroup *));

    fenv_t host; /* the caller may have changed its rounding, or set flush-to-zero */
    fegetenv(&host);
    fesetenv(FE_DFL_ENV);
    if (run.kernarg && run.packet)
        schedule(&run);
    else
        run.dispatch.fault = FAULT_ADDRESS;
    fesetenv(&host);

    while (run.resident_count > 0)
        retire_group(&run, 0);
    free((void *)run.resident);
    if (run.printed)
        printf_flush(run.printed);
    memory_free(run.printed, REGION_HOST);
    memory_free(run.kernarg, REGION_READ_ONLY);
    memory_free(run.packet, REGION_READ_ONLY);
    executed = run.dispatch.executed;
    slept = run.dispatch.slept;
    return run.dispatch.fault;
}
