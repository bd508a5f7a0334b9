/* Initial values go through a stream of their own, so that they wait for none of the user's work. */
#include "device/regions.h"

#include "container/elf.h"
#include "device/state.h"

enum { ALLOCATION_ALIGNMENT = 256 };

typedef struct LoadedRegion {
    const Region *region;
    void *allocation;
    uint8_t *address; /* within the allocation; NULL until there is one */
    bool is_wanted;
    struct LoadedRegion *next_unfinished;
} LoadedRegion;

void regions_open(RegionTable *table, Arena *arena, gpulink_device *device, const Regions *regions)
{
    *table = (RegionTable){device, PTHREAD_MUTEX_INITIALIZER, ARENA_ARRAY(arena, LoadedRegion, regions->count),
                           regions->count};
    for (size_t i = 0; i < regions->count; i++) {
        table->regions[i].region = &regions->items[i];
        map_put_string(&table->by_cell, arena, regions->items[i].cell, &table->regions[i]);
    }
}

static gpulink_memory_kind kind_of(const Region *region)
{
    return region->is_managed ? GPULINK_MEMORY_MANAGED : GPULINK_MEMORY_DEVICE;
}

static size_t allocation_size(const Region *region)
{
    return MAX(region->size, 1) + (region->alignment > ALLOCATION_ALIGNMENT ? region->alignment : 0);
}

void regions_close(RegionTable *table)
{
    for (size_t i = 0; i < table->count; i++) {
        const LoadedRegion *loaded = &table->regions[i];
        if (loaded->address)
            table->device->backend->release(table->device->handle, kind_of(loaded->region), loaded->allocation,
                                            allocation_size(loaded->region));
    }
}

bool regions_are_in_use(const RegionTable *table)
{
    for (size_t i = 0; i < table->count; i++) {
        if (table->regions[i].address)
            return true;
    }
    return false;
}

/* ---- Under the lock ---- */

/* It joins the list after `previous`, or at the head for NULL. */
static void want(RegionTable *table, LoadedRegion *loaded, LoadedRegion *previous)
{
    if (loaded->is_wanted)
        return;
    LoadedRegion **link = previous ? &previous->next_unfinished : &table->unfinished;
    loaded->is_wanted = true;
    loaded->next_unfinished = *link;
    *link = loaded;
}

/* Allocates each wanted region, and those whose addresses they hold. */
static gpulink_status allocate_wanted(RegionTable *table, gpulink_log *log)
{
    const gpulink_device *device = table->device;
    for (LoadedRegion *loaded = table->unfinished; loaded; loaded = loaded->next_unfinished) {
        const Region *region = loaded->region;
        if (!loaded->address) {
            gpulink_status status = device->backend->allocate(device->handle, kind_of(region), allocation_size(region),
                                                              log, &loaded->allocation);
            if (status)
                return status;
            loaded->address = (uint8_t *)align_up((uintptr_t)loaded->allocation, region->alignment);
        }
        VECTOR_EACH (fixup, region->fixups) {
            if (fixup->region != NO_REGION)
                want(table, &table->regions[fixup->region], loaded);
        }
    }
    return GPULINK_OK;
}

/* The bytes up to the last that is not simply zero. */
static void build_value(const RegionTable *table, const Region *region, Buffer *value)
{
    buffer_append(value, region->initial.data, region->initial.size);
    VECTOR_EACH (fixup, region->fixups) {
        uint64_t base = fixup->region == NO_REGION ? 0 : (uintptr_t)table->regions[fixup->region].address;
        uint64_t bytes = (base + (uint64_t)fixup->addend) >> 8 * fixup->first_byte;
        buffer_pad_to(value, MAX(value->size, fixup->offset + fixup->size));
        if (!value->failed)
            memcpy(value->data + fixup->offset, &bytes, MIN(fixup->size, sizeof bytes));
    }
}

static gpulink_status write_value(const RegionTable *table, const LoadedRegion *loaded, BackendStream *stream,
                                  gpulink_log *log)
{
    const gpulink_device *device = table->device;
    Buffer value = {0};
    build_value(table, loaded->region, &value);
    uint8_t *zeros = loaded->address + value.size;
    size_t zero_count = loaded->region->size - value.size;
    gpulink_status status = value.failed ? log_out_of_memory(log) : GPULINK_OK;
    BackendCopy copy = {loaded->address, value.data, {value.size, 1}, {value.size, 1}, {value.size, 1, 1}};
    BackendFill fill = {zeros, {zero_count, 1}, {zero_count, 1, 1}, .element_size = 1};
    if (!status && value.size)
        status = device->queues->copy(device->queue_owner, stream, &copy, log);
    /* The checker must see the zeros written. */
    if (!status && zero_count && device->backend->clear && !device->check)
        device->backend->clear(zeros, zero_count);
    else if (!status && zero_count)
        status = device->queues->fill(device->queue_owner, stream, &fill, log);
    buffer_free(&value);
    return status;
}

static gpulink_status finish_wanted(RegionTable *table, gpulink_log *log)
{
    if (!table->unfinished)
        return GPULINK_OK;
    gpulink_device *device = table->device;
    BackendStream *stream = NULL;
    gpulink_status status = device_setup_stream(device, log, &stream);
    if (!status)
        status = allocate_wanted(table, log);
    for (const LoadedRegion *loaded = table->unfinished; loaded && !status; loaded = loaded->next_unfinished)
        status = write_value(table, loaded, stream, log);
    if (!status)
        status = device->queues->stream_wait(device->queue_owner, stream, true, log);
    /* After a failure they are forgotten, so that one which is too large does not fail those that are wanted later. */
    for (LoadedRegion *loaded = table->unfinished; loaded; loaded = loaded->next_unfinished)
        loaded->is_wanted = !status;
    table->unfinished = NULL;
    return device_queued(device, status, log);
}

/* ---- For the module ---- */

gpulink_status regions_address(RegionTable *table, size_t region, gpulink_log *log, uint8_t **address)
{
    pthread_mutex_lock(&table->lock);
    want(table, &table->regions[region], NULL);
    gpulink_status status = finish_wanted(table, log);
    *address = table->regions[region].address;
    pthread_mutex_unlock(&table->lock);
    return status;
}

/* Where the bytes of a symbol lie in the file; 0 if it has none there. */
static size_t file_offset(const ElfFile *elf, const ElfSymbol *symbol)
{
    ElfSection section = elf_section(elf, symbol->entry.st_shndx);
    uint64_t offset = symbol->entry.st_value - section.header.sh_addr;
    bool is_inside = offset < section.bytes.size && sizeof(uint64_t) <= section.bytes.size - offset;
    return is_inside ? (size_t)(section.bytes.data - elf->bytes.data) + offset : 0;
}

gpulink_status regions_fill_cells(RegionTable *table, Buffer *image, gpulink_log *log)
{
    ElfFile elf;
    if (!table->count || !elf_open(buffer_bytes(image), &elf))
        return GPULINK_OK;
    ElfSymbols symbols = elf_symbols(&elf, elf.header.e_type == ET_DYN ? SHT_DYNSYM : SHT_SYMTAB);
    pthread_mutex_lock(&table->lock);
    for (size_t i = 0; i < symbols.count; i++) {
        LoadedRegion *loaded = map_get_string(&table->by_cell, elf_symbol(&symbols, i).name);
        if (loaded)
            want(table, loaded, NULL);
    }
    gpulink_status status = finish_wanted(table, log);
    for (size_t i = 0; i < symbols.count && !status; i++) {
        ElfSymbol symbol = elf_symbol(&symbols, i);
        const LoadedRegion *loaded = map_get_string(&table->by_cell, symbol.name);
        size_t offset = loaded ? file_offset(&elf, &symbol) : 0;
        if (offset)
            memcpy(image->data + offset, (const void *)&loaded->address, sizeof loaded->address);
        else if (loaded)
            status = log_error(log, GPULINK_ERROR_COMPILER, "the compiled code has no room for '%s'", symbol.name);
    }
    pthread_mutex_unlock(&table->lock);
    return status;
}
