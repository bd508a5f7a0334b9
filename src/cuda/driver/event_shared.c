#include "cuda/driver/event_shared.h"

#include "base/memory_file.h"
#include "cuda/driver/work.h"

#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The packages are built with headers that are older than this call. It has one number on every architecture. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

/* Both counts may wrap. */
typedef struct Counters {
    atomic_uint recorded, reached;
    atomic_int recorder; /* the process that recorded last */
} Counters;

struct SharedEvent {
    Counters *counters;
    int descriptor;
    atomic_size_t references;
};

static CUresult adopt(int descriptor, SharedEvent **adopted)
{
    if (descriptor < 0) {
        call_explain("the event cannot be shared: %s", strerror(errno));
        return CUDA_ERROR_MAP_FAILED;
    }
    SharedEvent *event = malloc(sizeof *event);
    Counters *counters =
        event ? mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
    if (counters == MAP_FAILED) {
        close(descriptor);
        free(event);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *event = (SharedEvent){counters, descriptor, 1};
    *adopted = event;
    return CUDA_SUCCESS;
}

CUresult shared_event_create(SharedEvent **created)
{
    return adopt(memory_file_create("gpulink event", sizeof(Counters)), created);
}

CUresult shared_event_open(const CUipcEventHandle *handle, SharedEvent **opened)
{
    MemoryFileName name;
    memcpy(&name, handle, sizeof name);
    REQUIRE(name.process > 0);
    if (name.process == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    TRY(adopt(memory_file_open(name), opened));
    if (memory_file_size((*opened)->descriptor) == sizeof(Counters))
        return CUDA_SUCCESS;
    shared_event_release(*opened);
    return CUDA_ERROR_INVALID_VALUE;
}

void shared_event_name(const SharedEvent *event, CUipcEventHandle *handle)
{
    MemoryFileName name = memory_file_name(event->descriptor);
    *handle = (CUipcEventHandle){0};
    memcpy(handle, &name, sizeof name);
}

void shared_event_release(SharedEvent *event)
{
    if (!event || --event->references)
        return;
    munmap(event->counters, sizeof *event->counters);
    close(event->descriptor);
    free(event);
}

/* ---- Counting and waiting ---- */

typedef struct Record {
    SharedEvent *event;
    unsigned number;
    pid_t recorder;
} Record;

static Record last_record(SharedEvent *event)
{
    return (Record){event, event->counters->recorded, event->counters->recorder};
}

/* A process that has ended will never count. One that nobody has waited for yet still has its number. */
static bool has_ended(pid_t process)
{
    struct pollfd watch = {(int)syscall(SYS_pidfd_open, process, 0), POLLIN};
    if (watch.fd < 0)
        return kill(process, 0) != 0 && errno == ESRCH;
    bool is_readable = poll(&watch, 1, 0) > 0;
    close(watch.fd);
    return is_readable;
}

static bool await(Record record, bool blocks)
{
    static const struct timespec patience = {0, 200L * 1000 * 1000};
    Counters *counters = record.event->counters;
    for (unsigned reached; (int)((reached = counters->reached) - record.number) < 0 && !has_ended(record.recorder);) {
        if (!blocks)
            return false;
        syscall(SYS_futex, &counters->reached, FUTEX_WAIT, reached, &patience);
    }
    return true;
}

static void count_record(void *argument)
{
    Record *record = argument;
    Counters *counters = record->event->counters;
    unsigned reached = counters->reached;
    while ((int)(reached - record->number) < 0 &&
           !atomic_compare_exchange_weak(&counters->reached, &reached, record->number))
        continue;
    syscall(SYS_futex, &counters->reached, FUTEX_WAKE, INT32_MAX);
    shared_event_release(record->event);
    free(record);
}

static void await_record(void *argument)
{
    Record *record = argument;
    await(*record, true);
    shared_event_release(record->event);
    free(record);
}

static CUresult queue(Stream *stream, void (*function)(void *), Record model)
{
    Record *record = malloc(sizeof *record);
    if (!record)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *record = model;
    model.event->references++;
    CUresult result = work_queue_call(stream, function, record);
    if (result)
        model.event->references--;
    return result;
}

CUresult shared_event_record(SharedEvent *event, Stream *stream)
{
    event->counters->recorder = getpid();
    Record record = {event, ++event->counters->recorded};
    CUresult result = queue(stream, count_record, record);
    if (result)
        event->counters->reached = record.number;
    return result;
}

/* A GPU's runtime has few threads for calls on the host, and one that blocks could hold up the count that another
 * process waits for. So there the caller waits. */
CUresult shared_event_precede(SharedEvent *event, Stream *stream)
{
    Record record = last_record(event);
    return await(record, !device_is_cpu()) ? CUDA_SUCCESS : queue(stream, await_record, record);
}

CUresult shared_event_wait(const SharedEvent *event, bool blocks)
{
    return await(last_record((SharedEvent *)event), blocks) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
