#include "device/protection.h"

#include "base/file.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* One for the process, which keeps it. Threads other than the one that takes it start without access too. */
static atomic_int key = -1;

static void take_key(void)
{
    key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
}

void protection_apply(void *address, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, take_key);
    size_t before = (uintptr_t)address % (size_t)getpagesize();
    if (key >= 0)
        pkey_mprotect((uint8_t *)address - before, before + size, PROT_READ | PROT_WRITE, key);
}

int protection_lift(void)
{
    int rights = key >= 0 ? pkey_get(key) : 0;
    if (rights > 0)
        pkey_set(key, 0);
    return rights;
}

void protection_restore(int lifted)
{
    if (lifted > 0)
        pkey_set(key, (unsigned)lifted);
}

void protection_explain(const siginfo_t *info)
{
    if (info->si_signo != SIGSEGV || info->si_code != SEGV_PKUERR || (int)info->si_pkey != key)
        return;
    char text[160];
    snprintf(
        text, sizeof text,
        "gpulink: error: out of bounds: host code touched device memory at %p, which only kernels and copies may\n",
        info->si_addr);
    file_write_all(STDERR_FILENO, bytes_of_string(text));
}
