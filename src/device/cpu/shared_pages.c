/* Ordinary memory costs less than shared memory, and few allocations are ever exported. So an export moves the pages
 * into a file, and maps that at the same address. The process has one such file, in which a page's offset is its
 * address; so small allocations that have a page in common can each be exported. */
#include "device/cpu/shared_pages.h"

#include "base/log.h"
#include "base/memory_file.h"
#include "device/cpu/pages.h"
#include "device/cpu/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define FILE_BYTES (UINT64_C(1) << 57)

typedef struct PagesTicket {
    char mark[8];
    MemoryFileName file;
    Range range;
} PagesTicket;

static const char ticket_mark[8] = "gpulink";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Ranges exports, imports;
static atomic_bool has_exported;
static MemoryFileName file; /* a forked child makes its own */

static Range pages_of(Range range)
{
    uintptr_t start = range.start / PAGE_BYTES * PAGE_BYTES;
    return (Range){start, align_up(range.start + range.size, PAGE_BYTES) - start};
}

/* Of a range that is not among the exports: its pages, less those at its ends that an export has. May be empty. */
static Range own_pages(Range range)
{
    Range pages = pages_of(range);
    if (ranges_find(&exports, pages.start, PAGE_BYTES))
        pages = (Range){pages.start + PAGE_BYTES, pages.size - PAGE_BYTES};
    if (pages.size && ranges_find(&exports, pages.start + pages.size - PAGE_BYTES, PAGE_BYTES))
        pages.size -= PAGE_BYTES;
    return pages;
}

/* Other threads may be using allocations on the pages at the ends, so they wait while the pages move. */
static bool move_unseen(Range pages, bool (*move)(Range pages))
{
    if (!pages.size)
        return true;
    signals_hold_writers();
    bool has_moved = mprotect((void *)pages.start, pages.size, PROT_READ) == 0 && move(pages);
    int error = errno;
    if (!has_moved)
        mprotect((void *)pages.start, pages.size, PROT_READ | PROT_WRITE);
    signals_release_writers();
    errno = error;
    return has_moved;
}

static bool move_to_file(Range pages)
{
    for (size_t done = 0; done < pages.size;) {
        ssize_t written =
            pwrite(file.descriptor, (void *)(pages.start + done), pages.size - done, (off_t)(pages.start + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(written, 0);
    }
    return mmap((void *)pages.start, pages.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.descriptor,
                (off_t)pages.start) != MAP_FAILED;
}

/* The set's entry, or NULL. */
static Range *add_range(Ranges *set, Range range)
{
    Range *entry = malloc(sizeof *entry);
    if (entry)
        *entry = range;
    if (entry && ranges_add(set, entry))
        return entry;
    free(entry);
    return NULL;
}

static bool add_export(Range range)
{
    if (file.process != getpid()) {
        int descriptor = memory_file_create("gpulink exports", FILE_BYTES);
        if (descriptor < 0)
            return false;
        file = memory_file_name(descriptor);
        exports = (Ranges){0};
    }
    if (ranges_find(&exports, range.start, 1))
        return true;
    Range pages = own_pages(range), *entry = add_range(&exports, range);
    if (!entry)
        return false;
    has_exported = true;
    if (move_unseen(pages, move_to_file))
        return true;
    ranges_remove(&exports, entry);
    free(entry);
    return false;
}

gpulink_status shared_pages_export(Range range, gpulink_log *log, gpulink_memory_ticket *ticket)
{
    pthread_mutex_lock(&lock);
    int error = add_export(range) ? 0 : errno;
    PagesTicket made = {.file = file, .range = range};
    pthread_mutex_unlock(&lock);
    if (error)
        return log_error(log, GPULINK_ERROR_FILE, "cannot share %zu bytes: %s", range.size, strerror(error));
    memcpy(made.mark, ticket_mark, sizeof made.mark);
    *ticket = (gpulink_memory_ticket){0};
    memcpy(ticket, &made, sizeof made);
    return GPULINK_OK;
}

/* Only the pages at the ends can hold something else that is still wanted. */
static bool move_from_file(Range pages)
{
    uint8_t *copy = mmap(NULL, pages.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return false;
    size_t ends[] = {0, pages.size - PAGE_BYTES};
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        (void)!pread(file.descriptor, copy + ends[i], PAGE_BYTES, (off_t)(pages.start + ends[i]));
    if (mremap(copy, pages.size, pages.size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)pages.start) == MAP_FAILED) {
        munmap(copy, pages.size);
        return false;
    }
    fallocate(file.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)pages.start, (off_t)pages.size);
    return true;
}

void shared_pages_withdraw(uintptr_t start)
{
    if (!has_exported)
        return;
    pthread_mutex_lock(&lock);
    Range *entry = file.process == getpid() ? ranges_find(&exports, start, 1) : NULL;
    if (entry) {
        ranges_remove(&exports, entry);
        move_unseen(own_pages(*entry), move_from_file);
        free(entry);
    }
    pthread_mutex_unlock(&lock);
}

static void unmap(Range range)
{
    Range pages = pages_of(range);
    munmap((void *)pages.start, pages.size);
}

static bool add_import(Range range)
{
    pthread_mutex_lock(&lock);
    bool added = add_range(&imports, range);
    pthread_mutex_unlock(&lock);
    if (!added)
        unmap(range);
    return added;
}

gpulink_status shared_pages_open(const gpulink_memory_ticket *ticket, gpulink_log *log, Range *range)
{
    PagesTicket given;
    memcpy(&given, ticket, sizeof given);
    if (memcmp(given.mark, ticket_mark, sizeof ticket_mark) != 0 || !given.range.size ||
        (given.range.start | given.range.size) >= FILE_BYTES / 2)
        return log_error(log, GPULINK_ERROR_USAGE, "this is no ticket for memory of the CPU device");
    if (given.file.process == getpid())
        return log_error(log, GPULINK_ERROR_DEVICE, "a process cannot import memory that it has exported itself");
    Range pages = pages_of(given.range);
    int descriptor = memory_file_open(given.file);
    void *start = descriptor < 0
                      ? MAP_FAILED
                      : mmap(NULL, pages.size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, (off_t)pages.start);
    int error = errno;
    if (descriptor >= 0)
        close(descriptor);
    if (start == MAP_FAILED)
        return log_error(log, GPULINK_ERROR_FILE, "cannot open the memory of process %d: %s", given.file.process,
                         strerror(error));
    *range = (Range){(uintptr_t)start + given.range.start % PAGE_BYTES, given.range.size};
    return add_import(*range) ? GPULINK_OK : log_out_of_memory(log);
}

bool shared_pages_are_open(uintptr_t start)
{
    pthread_mutex_lock(&lock);
    const Range *entry = ranges_find(&imports, start, 1);
    bool is_open = entry && entry->start == start;
    pthread_mutex_unlock(&lock);
    return is_open;
}

void shared_pages_close(uintptr_t start)
{
    pthread_mutex_lock(&lock);
    Range *entry = ranges_find(&imports, start, 1);
    ranges_remove(&imports, entry);
    pthread_mutex_unlock(&lock);
    unmap(*entry);
    free(entry);
}
