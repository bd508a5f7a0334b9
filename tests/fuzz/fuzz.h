/* What the fuzz targets share. */
#ifndef GPULINK_TESTS_FUZZ_H
#define GPULINK_TESTS_FUZZ_H

#include "ptx/ptx.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds, const char *promise, gpulink_log *log)
{
    if (!holds) {
        fprintf(stderr, "broken promise: %s\n%s", promise, gpulink_log_text(log));
        abort();
    }
}

/* NULL if the text is not valid. */
static inline Module *read_ptx(Arena *arena, Reporter *reporter, Bytes text)
{
    Module *module = ptx_parse(arena, reporter, reporter_add_source(reporter, arena, "fuzz.ptx", text));
    if (module)
        ptx_check(arena, reporter, module, NULL);
    return reporter->error_count == 0 ? module : NULL;
}

#endif
