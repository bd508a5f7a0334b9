#include "device/cpu/pages.h"

#include <sys/mman.h>
#include <sys/random.h>

enum { GUARD_BYTES = HUGE_PAGE_BYTES };

/* A random place in 16 TiB that processes leave empty, so that an index which is gigabytes off also meets nothing. It
 * is only a hint: where it is taken, the system chooses. */
static void *lonely_address(void)
{
    const uint64_t first = 17ull << 40, span = 16ull << 40;
    uint64_t random;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random)
        return NULL;
    return (void *)align_up(first + random % span, HUGE_PAGE_BYTES);
}

bool pages_open(const Pages *pages, size_t offset, size_t size)
{
    return mprotect(pages->data + offset, size, PROT_READ | PROT_WRITE) == 0;
}

bool pages_ensure(Pages *pages, size_t size, PageUse use)
{
    if (size <= pages->size)
        return true;
    pages_free(pages);
    if (size > SIZE_MAX / 2)
        return false;
    size = align_up(size, PAGE_BYTES);
    size_t mapping_size = size + 2 * GUARD_BYTES + HUGE_PAGE_BYTES;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (use == PAGES_DENSE ? 0 : MAP_NORESERVE);
    void *mapping = mmap(lonely_address(), mapping_size, PROT_NONE, flags, -1, 0);
    if (mapping == MAP_FAILED)
        return false;
    uint8_t *data = (uint8_t *)align_up((uintptr_t)mapping + GUARD_BYTES, HUGE_PAGE_BYTES);
    *pages = (Pages){data, size, mapping, mapping_size};
    if (use != PAGES_CLOSED && !pages_open(pages, 0, size)) {
        pages_free(pages);
        return false;
    }
    if (size >= HUGE_PAGE_BYTES)
        madvise(data, size, use == PAGES_DENSE ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return true;
}

/* False unless they were returned; the host may have locked its memory. */
static bool discard(uintptr_t first_page, uintptr_t end_page)
{
    return first_page < end_page && madvise((void *)first_page, end_page - first_page, MADV_DONTNEED) == 0;
}

void pages_discard(void *start, size_t size)
{
    discard(align_up((uintptr_t)start, PAGE_BYTES), ((uintptr_t)start + size) / PAGE_BYTES * PAGE_BYTES);
}

void pages_clear(void *start, size_t size)
{
    enum { LEAST_DISCARDED_BYTES = 256 << 10 };
    uintptr_t end = (uintptr_t)start + size, first_page = align_up((uintptr_t)start, PAGE_BYTES),
              end_page = end / PAGE_BYTES * PAGE_BYTES;
    if (size < LEAST_DISCARDED_BYTES || !discard(first_page, end_page)) {
        memset(start, 0, size);
        return;
    }
    memset(start, 0, first_page - (uintptr_t)start);
    memset((void *)end_page, 0, end - end_page);
}

void pages_free(Pages *pages)
{
    if (pages->mapping)
        munmap(pages->mapping, pages->mapping_size);
    *pages = (Pages){0};
}
