#include "device/reports.h"

#include "base/file.h"
#include "base/json.h"
#include "cache/key.h"
#include "device/state.h"
#include "device/suppressions.h"

#include <fcntl.h>
#include <gpulink/check.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

const char *const finding_names[FINDING_KINDS] = {"race", "uninitialized", "barrier"};

typedef struct KnownReport {
    CacheKey key;
    bool is_suppressed;
} KnownReport;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *known_reports;
static atomic_size_t report_count;

size_t gpulink_check_report_count(void)
{
    return report_count;
}

/* -1 if it cannot be opened, and -2 if none is named. */
static int open_json_file(void)
{
    const char *path = getenv("GPULINK_CHECK_REPORT");
    return path && *path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -2;
}

gpulink_status reports_check_settings(gpulink_log *log)
{
    int file = open_json_file();
    if (file == -1)
        return log_file_error(log, GPULINK_ERROR_FILE, getenv("GPULINK_CHECK_REPORT"), "cannot write: %m");
    if (file >= 0)
        close(file);
    bool matches;
    return suppressions_match(NULL, NULL, log, &matches);
}

/* ---- Text ---- */

static void log_access(gpulink_log *log, const ReportedAccess *access, const Origin *origin)
{
    const uint32_t *thread = access->thread, *block = access->block;
    Position position = origin->source.file ? origin->source : origin->ptx;
    log_add(log, GPULINK_NOTE, position, "thread (%u,%u,%u) of block (%u,%u,%u) of '%s': %s", thread[0], thread[1],
            thread[2], block[0], block[1], block[2], access->kernel->name, access->action);
    for (size_t i = 0; i < origin->caller_count; i++)
        log_add(log, GPULINK_NOTE, origin->callers[i], "which was called from here");
}

/* The report stands at the outermost line, which is the user's own even where an intrinsic was inlined. */
static void log_report(gpulink_log *log, const CheckReport *report, const Origin origins[2])
{
    Position position = origins->caller_count  ? origins->callers[origins->caller_count - 1]
                        : origins->source.file ? origins->source
                                               : origins->ptx;
    position.line_text = (Bytes){0};
    log_add(log, GPULINK_ERROR, position, "%s%s %s (%" PRIu64 " time%s in this launch)", finding_names[report->kind],
            report->kind == FINDING_RACE ? "" : ":", report->text, report->count, report->count == 1 ? "" : "s");
    for (int i = 0; i < 2 && report->accesses[i].kernel; i++)
        log_access(log, &report->accesses[i], &origins[i]);
}

/* ---- JSON ---- */

static void write_position(Buffer *json, Position position)
{
    buffer_append_string(json, "{\"file\": ");
    json_append_string(json, position.file ? position.file : "");
    buffer_printf(json, ", \"line\": %u}", position.line);
}

static void write_access(Buffer *json, const ReportedAccess *access, const Origin *origin)
{
    const uint32_t *thread = access->thread, *block = access->block;
    buffer_append_string(json, "{\"kernel\": ");
    json_append_string(json, access->kernel->name);
    buffer_printf(json, ", \"block\": [%u, %u, %u], \"thread\": [%u, %u, %u], \"action\": \"%s\", \"ptx\": ", block[0],
                  block[1], block[2], thread[0], thread[1], thread[2], access->action);
    write_position(json, origin->ptx);
    buffer_append_string(json, ", \"source\": [");
    if (origin->source.file)
        write_position(json, origin->source);
    for (size_t i = 0; origin->source.file && i < origin->caller_count; i++) {
        buffer_append_string(json, ", ");
        write_position(json, origin->callers[i]);
    }
    buffer_append_string(json, "]}");
}

/* One write of one line, so that processes may share the file. */
static void append_to_json_file(const CheckReport *report, const Origin origins[2], const char *text)
{
    int file = open_json_file();
    if (file < 0)
        return;
    Buffer json = {0};
    buffer_printf(&json, "{\"kind\": \"%s\", \"count\": %" PRIu64 ", \"accesses\": [", finding_names[report->kind],
                  report->count);
    for (int i = 0; i < 2 && report->accesses[i].kernel; i++) {
        buffer_append_string(&json, i ? ", " : "");
        write_access(&json, &report->accesses[i], &origins[i]);
    }
    buffer_append_string(&json, "], \"text\": ");
    json_append_string(&json, text);
    buffer_append_string(&json, "}\n");
    if (!json.failed)
        file_write_all(file, buffer_bytes(&json));
    buffer_free(&json);
    close(file);
}

/* ---- Once for each pair of places ---- */

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(CacheKey));
}

static CacheKey key_of_place(const ReportedAccess *access, const Origin *origin)
{
    CacheKey key = key_add_string((CacheKey){0}, access->kernel ? access->kernel->name : "");
    if (!origin->source.file)
        return key_add(key_add_number(key, origin->ptx.file ? origin->ptx.line : access->line), origin->ptx.line_text);
    key = key_add_number(key_add_string(key, origin->source.file), origin->source.line);
    for (size_t i = 0; i < origin->caller_count; i++)
        key = key_add_number(key, origin->callers[i].line);
    return key;
}

static CacheKey key_of_report(const CheckReport *report, const Origin origins[2])
{
    CacheKey places[] = {key_of_place(&report->accesses[0], &origins[0]),
                         key_of_place(&report->accesses[1], &origins[1])};
    bool swaps = compare_keys(&places[0], &places[1]) > 0;
    return key_add_number(key_add_key(places[swaps], places[!swaps]), report->kind);
}

static void write_report(const CheckReport *report, const Origin origins[2])
{
    gpulink_log *log = gpulink_log_create();
    log_report(log, report, origins);
    file_write_all(STDERR_FILENO, bytes_of_string(gpulink_log_text(log)));
    append_to_json_file(report, origins, gpulink_log_text(log));
    gpulink_log_free(log);
}

static void publish(const CheckReport *report, const Origin origins[2])
{
    KnownReport now = {key_of_report(report, origins)};
    KnownReport **known = (KnownReport **)tfind(&now, &known_reports, compare_keys), *kept;
    if (known) {
        report_count += !(*known)->is_suppressed;
        return;
    }
    suppressions_match(report, origins, NULL, &now.is_suppressed);
    if ((kept = malloc(sizeof *kept)) && !tsearch(memcpy(kept, &now, sizeof now), &known_reports, compare_keys))
        free(kept);
    if (now.is_suppressed)
        return;
    write_report(report, origins);
    report_count++;
}

void reports_publish(const CheckReport *report)
{
    Origin origins[2];
    for (int i = 0; i < 2; i++)
        origins[i] = kernel_origin(report->accesses[i].kernel, report->accesses[i].line);
    pthread_mutex_lock(&lock);
    publish(report, origins);
    pthread_mutex_unlock(&lock);
}
