#include "device/cpu/abi1/check.h"

#include "device/cpu/abi1/team.h"

#include <inttypes.h>
#include <stdio.h>

enum { NEARBY_BYTES = 4096 };

typedef struct Access {
    CpuThread *thread;
    ClusterRunner *runner;
    uintptr_t address;
    uint32_t size;
    bool writes;
} Access;

static bool lies_in(const Access *access, uintptr_t start, size_t size)
{
    return access->address - start < size && access->size <= size - (access->address - start);
}

static bool starts_in(const Access *access, const void *start, size_t size)
{
    return access->address - (uintptr_t)start < size;
}

static CpuSpace space_of(const Access *access)
{
    const CpuThread *thread = access->thread;
    if (starts_in(access, thread->local, thread->local_bytes))
        return CPU_SPACE_LOCAL;
    return starts_in(access, access->runner->windows.data, access->runner->windows.size) ? CPU_SPACE_SHARED
                                                                                         : CPU_SPACE_GLOBAL;
}

/* Shared and local addresses are given as the kernel sees them. */
__attribute__((noreturn)) static void refuse(const Access *access, CpuSpace space, gpulink_status status,
                                             const char *why)
{
    const CpuThread *thread = access->thread;
    const char *name = space == CPU_SPACE_SHARED ? "shared" : space == CPU_SPACE_LOCAL ? "local" : "global";
    uintptr_t address = access->address;
    if (space != CPU_SPACE_GLOBAL)
        address = (uint32_t)(address - (uintptr_t)(space == CPU_SPACE_SHARED ? thread->block->shared : thread->local));
    grid_fault(thread->block, thread_number(thread), status, thread->line,
               "%s %s %s of %u byte%s at 0x%" PRIxPTR ": %s",
               status == GPULINK_FAULT_ALIGNMENT ? "misaligned" : "out-of-bounds", name,
               access->writes ? "write" : "read", access->size, access->size == 1 ? "" : "s", address, why);
}

__attribute__((noreturn)) static void refuse_near(const Access *access, CpuSpace space, const char *what, Range near)
{
    char why[128];
    snprintf(why, sizeof why, "offset %" PRIdPTR " in %s of %zu bytes", (intptr_t)(access->address - near.start), what,
             near.size);
    refuse(access, space, GPULINK_FAULT_ADDRESS, why);
}

static void check_shared(const Access *access)
{
    const Grid *grid = access->runner->host_thread->grid;
    for (uint32_t rank = 0; rank < grid->cluster_blocks; rank++)
        if (lies_in(access, (uintptr_t)access->runner->blocks[rank].abi.shared, grid->shared_bytes))
            return;
    refuse_near(access, CPU_SPACE_SHARED, "shared memory",
                (Range){(uintptr_t)access->thread->block->shared, grid->shared_bytes});
}

static void check_local(const Access *access)
{
    Range nearest = {0};
    for (const CpuLocal *local = access->thread->locals; local; local = local->next) {
        uintptr_t start = (uintptr_t)local->start;
        if (lies_in(access, start, local->size))
            return;
        if (!nearest.start || access->address - start < access->address - nearest.start)
            nearest = (Range){start, local->size};
    }
    if (nearest.start)
        refuse_near(access, CPU_SPACE_LOCAL, "a variable", nearest);
    refuse(access, CPU_SPACE_LOCAL, GPULINK_FAULT_ADDRESS, "the thread has no local variable there");
}

static bool lies_in_allocation(const Access *access)
{
    HostThread *host_thread = access->runner->host_thread;
    Heap *heap = &host_thread->grid->device->heap;
    uint64_t releases = heap->releases;
    if (host_thread->checked.heap_releases != releases) {
        memset(host_thread->checked.ranges, 0, sizeof host_thread->checked.ranges);
        host_thread->checked.heap_releases = releases;
    }
    for (const Range *range = host_thread->checked.ranges; range < host_thread->checked.ranges + CHECKED_RANGES;
         range++)
        if (lies_in(access, range->start, range->size))
            return true;
    Range *found = &host_thread->checked.ranges[host_thread->checked.next++ % CHECKED_RANGES];
    return heap_find(heap, access->address, 1, found) && lies_in(access, found->start, found->size);
}

static void check_global(const Access *access)
{
    const Grid *grid = access->runner->host_thread->grid;
    if (!access->writes && lies_in(access, (uintptr_t)grid->launch.parameters, grid->parameter_bytes))
        return;
    if (lies_in(access, (uintptr_t)&grid->barrier, sizeof grid->barrier) || lies_in_allocation(access))
        return;
    Range near;
    for (size_t reach = 1; reach <= NEARBY_BYTES && reach <= access->address; reach *= 2)
        if (heap_find(&grid->device->heap, access->address - reach, 2 * reach, &near))
            refuse_near(access, CPU_SPACE_GLOBAL, "an allocation", near);
    refuse(access, CPU_SPACE_GLOBAL, GPULINK_FAULT_ADDRESS, "nothing is allocated there");
}

void check_access(CpuThread *thread, const void *pointer, uint32_t size, uint32_t alignment, uint32_t space,
                  uint32_t writes)
{
    Access access = {thread, runner_of(thread->block), (uintptr_t)pointer, size, writes};
    if (space == CPU_SPACE_GENERIC)
        space = space_of(&access);
    if (access.address & (alignment - 1)) {
        char why[64];
        snprintf(why, sizeof why, "the address must be a multiple of %u", alignment);
        refuse(&access, space, GPULINK_FAULT_ALIGNMENT, why);
    }
    if (space == CPU_SPACE_SHARED)
        check_shared(&access);
    else if (space == CPU_SPACE_LOCAL)
        check_local(&access);
    else
        check_global(&access);
}

void check_declare_local(CpuThread *thread, CpuLocal *record, const void *start, uint64_t size)
{
    *record = (CpuLocal){thread->locals, start, size};
    thread->locals = record;
}

void check_forget_locals(CpuThread *thread, const void *below)
{
    while (thread->locals && (uintptr_t)thread->locals < (uintptr_t)below)
        thread->locals = thread->locals->next;
}
