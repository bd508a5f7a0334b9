/* The trace is in Chrome's JSON format, with a track for each stream and for each thread that compiles. The processes
 * of a program add to one file. */
#include "device/profile.h"

#include "base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { MOST_TRACED_EVENTS = 1000 * 1000, FLUSHED_BYTES = 1 << 20 };

/* Kernels of one name count as one, whatever their modules. */
typedef struct KernelTotals {
    const char *name;
    uint64_t launches, run_time, compile_time, background_time;
    unsigned tiers;
} KernelTotals;

typedef struct Track {
    uintptr_t identity;
    bool is_stream;
} Track;

typedef struct TraceEvent {
    const char *name, *category;
    Span span;
    uint32_t track, tiers, grid[3], block[3];
    size_t bytes;
} TraceEvent;

bool profile_is_on;

static struct {
    pthread_mutex_t lock;
    pid_t process;
    char *trace_path;
    void *kernels_by_name;
    Buffer kernels; /* of pointers to KernelTotals */
    Buffer tracks, events;
    size_t dropped_events;
} profile = {PTHREAD_MUTEX_INITIALIZER};

static void stop_in_child(void)
{
    profile_is_on = false;
}

__attribute__((constructor)) static void read_settings(void)
{
    const char *setting = secure_getenv("GPULINK_PROFILE"), *path = secure_getenv("GPULINK_PROFILE_TRACE");
    profile.trace_path = path && *path ? strdup(path) : NULL;
    profile_is_on = profile.trace_path || (setting && *setting && !string_equal(setting, "0"));
    profile.process = getpid();
    if (profile_is_on)
        pthread_atfork(NULL, NULL, stop_in_child);
}

uint64_t profile_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 * 1000 * 1000 + (uint64_t)now.tv_nsec;
}

/* ---- Gathering, under the lock ---- */

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const KernelTotals *)a)->name, ((const KernelTotals *)b)->name);
}

/* NULL if memory is short. */
static KernelTotals *totals_of(const char *name)
{
    KernelTotals **found = tfind(&(KernelTotals){name}, &profile.kernels_by_name, compare_names);
    if (found)
        return *found;
    size_t size = strlen(name) + 1;
    KernelTotals *totals = calloc(1, sizeof *totals + size);
    if (!totals)
        return NULL;
    totals->name = memcpy(totals + 1, name, size);
    buffer_append(&profile.kernels, &totals, sizeof(KernelTotals *));
    tsearch(totals, &profile.kernels_by_name, compare_names);
    return totals;
}

static void add_event(TraceEvent event, Track track)
{
    if (!profile.trace_path)
        return;
    if (profile.events.size / sizeof event == MOST_TRACED_EVENTS) {
        profile.dropped_events++;
        return;
    }
    const Track *tracks = (const Track *)profile.tracks.data;
    size_t count = profile.tracks.size / sizeof track;
    while (event.track < count && tracks[event.track].identity != track.identity)
        event.track++;
    if (event.track == count)
        buffer_append(&profile.tracks, &track, sizeof track);
    buffer_append(&profile.events, &event, sizeof event);
}

void profile_compile(const char *kernel, Span span, bool is_in_background)
{
    pthread_mutex_lock(&profile.lock);
    KernelTotals *totals = totals_of(kernel);
    if (totals) {
        *(is_in_background ? &totals->background_time : &totals->compile_time) += span.end - span.start;
        add_event((TraceEvent){totals->name, is_in_background ? "background compile" : "compile", span},
                  (Track){pthread_self()});
    }
    pthread_mutex_unlock(&profile.lock);
}

void profile_launch(const BackendLaunch *launch, unsigned tiers, const void *stream, Span span)
{
    pthread_mutex_lock(&profile.lock);
    KernelTotals *totals = totals_of(launch->info->name);
    if (totals) {
        TraceEvent event = {totals->name, "kernel", span, .tiers = tiers};
        memcpy(event.grid, launch->grid, sizeof event.grid);
        memcpy(event.block, launch->block, sizeof event.block);
        totals->launches++;
        totals->run_time += span.end - span.start;
        totals->tiers |= tiers;
        add_event(event, (Track){(uintptr_t)stream, true});
    }
    pthread_mutex_unlock(&profile.lock);
}

void profile_transfer(const char *kind, size_t bytes, const void *stream, Span span)
{
    pthread_mutex_lock(&profile.lock);
    add_event((TraceEvent){kind, "memory", span, .bytes = bytes}, (Track){(uintptr_t)stream, true});
    pthread_mutex_unlock(&profile.lock);
}

/* ---- The table ---- */

static const char *tier_name(unsigned tiers)
{
    switch (tiers) {
    case 0: return "-";
    case TIER_INTERPRETER: return "interpreter";
    case TIER_WIDE: return "wide";
    case TIER_INTERPRETER | TIER_WIDE: return "both";
    case TIER_THREADS: return "threads";
    case TIER_GPU: return "gpu";
    default: return "several";
    }
}

static int compare_times(const void *left, const void *right)
{
    const KernelTotals *a = *(KernelTotals *const *)left, *b = *(KernelTotals *const *)right;
    return a->run_time == b->run_time ? compare_names(a, b) : a->run_time < b->run_time ? 1 : -1;
}

static void print_row(Buffer *text, const KernelTotals *row, const char *tier)
{
    buffer_printf(text, "%9" PRIu64 "  %-11s %11.3f %14.3f %12.3f %11.1f  %s\n", row->launches, tier,
                  (double)row->compile_time / 1e6, (double)row->background_time / 1e6, (double)row->run_time / 1e6,
                  (double)row->run_time / 1e3 / (double)MAX(row->launches, 1), row->name);
}

static void print_table(Buffer *text)
{
    KernelTotals **rows = (KernelTotals **)profile.kernels.data, all = {"(all)"};
    size_t count = profile.kernels.size / sizeof(KernelTotals *);
    qsort(rows, count, sizeof(KernelTotals *), compare_times);
    buffer_printf(text, "gpulink: profile of %s (process %d)\n%9s  %-11s %11s %14s %12s %11s  kernel\n",
                  program_invocation_short_name, profile.process, "launches", "tier", "compile ms", "background ms",
                  "run ms", "us/launch");
    for (size_t i = 0; i < count; i++) {
        print_row(text, rows[i], tier_name(rows[i]->tiers));
        all.launches += rows[i]->launches;
        all.run_time += rows[i]->run_time;
        all.compile_time += rows[i]->compile_time;
        all.background_time += rows[i]->background_time;
    }
    print_row(text, &all, "");
}

/* ---- The trace ---- */

#define TRACE_END "\n]\n"

static void print_name(Buffer *json, const char *what, size_t track, const char *name)
{
    buffer_printf(json, "{\"ph\":\"M\",\"name\":\"%s\",\"pid\":%d,\"tid\":%zu,\"args\":{\"name\":", what,
                  profile.process, track);
    json_append_string(json, name);
    buffer_append_string(json, "}}");
}

static void print_names(Buffer *json)
{
    const Track *tracks = (const Track *)profile.tracks.data;
    unsigned counts[2] = {0};
    print_name(json, "process_name", 0, program_invocation_short_name);
    for (size_t i = 0; i < profile.tracks.size / sizeof *tracks; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s %u", tracks[i].is_stream ? "stream" : "compiler",
                 ++counts[tracks[i].is_stream]);
        buffer_append_string(json, ",\n");
        print_name(json, "thread_name", i + 1, name);
    }
}

/* The times are microseconds, and are printed as integers so that the locale has no say. */
static void print_event(Buffer *json, const TraceEvent *event)
{
    uint64_t start = event->span.start, duration = event->span.end - start;
    buffer_append_string(json, ",\n{\"ph\":\"X\",\"name\":");
    json_append_string(json, event->name);
    buffer_printf(
        json, ",\"cat\":\"%s\",\"pid\":%d,\"tid\":%u,\"ts\":%" PRIu64 ".%03" PRIu64 ",\"dur\":%" PRIu64 ".%03" PRIu64,
        event->category, profile.process, event->track + 1, start / 1000, start % 1000, duration / 1000,
        duration % 1000);
    if (event->tiers)
        buffer_printf(json, ",\"args\":{\"tier\":\"%s\",\"grid\":[%u,%u,%u],\"block\":[%u,%u,%u]}",
                      tier_name(event->tiers), event->grid[0], event->grid[1], event->grid[2], event->block[0],
                      event->block[1], event->block[2]);
    else if (event->bytes)
        buffer_printf(json, ",\"args\":{\"bytes\":%zu}", event->bytes);
    buffer_append_string(json, "}");
}

/* A file that holds a trace is continued in place of its last bracket. Any other that is not empty is left alone. */
static const char *start_trace(FILE *file, Buffer *json)
{
    char end[sizeof TRACE_END] = "";
    long length = (long)strlen(TRACE_END);
    if (flock(fileno(file), LOCK_EX) != 0 || fseek(file, 0, SEEK_END) != 0)
        return strerror(errno);
    bool is_empty = ftell(file) == 0;
    if (!is_empty && (fseek(file, -length, SEEK_END) != 0 || !fread(end, (size_t)length, 1, file) ||
                      !string_equal(end, TRACE_END) || fseek(file, -length, SEEK_END) != 0))
        return "it holds something else than a trace";
    buffer_append_string(json, is_empty ? "[\n" : ",\n");
    return NULL;
}

/* Returns why it failed, or NULL. */
static const char *write_trace(FILE *file)
{
    Buffer json = {0};
    const char *failure = start_trace(file, &json);
    if (failure)
        return failure;
    print_names(&json);
    const TraceEvent *events = (const TraceEvent *)profile.events.data;
    for (size_t i = 0; i < profile.events.size / sizeof *events; i++) {
        print_event(&json, &events[i]);
        if (json.size > FLUSHED_BYTES) {
            fputs(buffer_text(&json), file);
            buffer_truncate(&json, 0);
        }
    }
    fprintf(file, "%s" TRACE_END, buffer_text(&json));
    failure = json.failed ? "out of memory" : fflush(file) != 0 || ferror(file) ? strerror(errno) : NULL;
    buffer_free(&json);
    return failure;
}

static void save_trace(Buffer *text)
{
    int descriptor = open(profile.trace_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "r+");
    const char *failure = file ? write_trace(file) : strerror(errno);
    if (file)
        fclose(file);
    if (failure)
        buffer_printf(text, "gpulink: error: cannot write the trace to %s: %s\n", profile.trace_path, failure);
    else if (profile.dropped_events)
        buffer_printf(text, "gpulink: the trace has the first %d events, and lacks %zu more\n", MOST_TRACED_EVENTS,
                      profile.dropped_events);
}

/* A destructor runs after the program's own exit handlers, which may still launch and wait. */
__attribute__((destructor)) static void report(void)
{
    if (!profile_is_on)
        return;
    Buffer text = {0};
    pthread_mutex_lock(&profile.lock);
    if (profile.kernels.size)
        print_table(&text);
    if (profile.events.size)
        save_trace(&text);
    pthread_mutex_unlock(&profile.lock);
    fputs(buffer_text(&text), stderr);
    buffer_free(&text);
}
