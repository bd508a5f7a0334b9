#include "device/suppressions.h"

#include "base/file.h"

#include <fnmatch.h>
#include <stdlib.h>

#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The pattern may name the file with or without its folders, and with or without the line. */
static bool matches_position(const char *pattern, Position position)
{
    bool matches = false;
    for (const char *file = position.file; file && !matches; file = strchr(file, '/') ? strchr(file, '/') + 1 : NULL) {
        Buffer place = {0};
        buffer_printf(&place, "%s:%u", file, position.line);
        matches = fnmatch(pattern, file, 0) == 0 || fnmatch(pattern, buffer_text(&place), 0) == 0;
        buffer_free(&place);
    }
    return matches;
}

static bool matches_access(const char *pattern, const ReportedAccess *access, const Origin *origin)
{
    bool matches = access->kernel && fnmatch(pattern, access->kernel->name, 0) == 0;
    for (size_t i = 0; i < origin->caller_count; i++)
        matches |= matches_position(pattern, origin->callers[i]);
    return matches || matches_position(pattern, origin->source) || matches_position(pattern, origin->ptx);
}

/* FINDING_KINDS for any kind, and -1 for a word that is none. */
static int parse_kind(const char *word)
{
    for (int kind = 0; kind < FINDING_KINDS; kind++) {
        if (string_equal(word, finding_names[kind]))
            return kind;
    }
    return string_equal(word, "*") ? FINDING_KINDS : -1;
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);)
        *--end = 0;
    return text;
}

gpulink_status suppressions_match(const CheckReport *report, const Origin *origins, gpulink_log *log, bool *matches)
{
    const char *path = getenv("GPULINK_CHECK_SUPPRESS");
    Buffer contents = {0};
    *matches = false;
    gpulink_status status = path && *path ? file_read(path, log, &contents) : GPULINK_OK;
    char *rest = status || !contents.size ? NULL : (char *)contents.data;
    if (rest && string_starts_with(rest, BYTE_ORDER_MARK))
        rest += strlen(BYTE_ORDER_MARK);
    for (uint32_t number = 1; rest && !status; number++) {
        char *pattern = trim(strsep(&rest, "\n"));
        if (!*pattern || *pattern == '#')
            continue;
        int kind = parse_kind(strsep(&pattern, BLANKS));
        if (kind < 0 || !pattern) {
            log_add(
                log, GPULINK_ERROR, (Position){path, number},
                "a suppression is race, uninitialized, barrier or *, and then a pattern for a kernel or a source line");
            status = GPULINK_ERROR_USAGE;
        }
        for (int i = 0; !status && report && (kind == FINDING_KINDS || kind == (int)report->kind) && i < 2; i++)
            *matches |= matches_access(trim(pattern), &report->accesses[i], &origins[i]);
    }
    buffer_free(&contents);
    return status;
}
