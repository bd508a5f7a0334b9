/* The file that GPULINK_CHECK_SUPPRESS names. Each line is a kind of report and a pattern; docs/checker.md has the
 * form. */
#ifndef GPULINK_DEVICE_SUPPRESSIONS_H
#define GPULINK_DEVICE_SUPPRESSIONS_H

#include "device/reports.h"
#include "pipeline/origin.h"

extern const char *const finding_names[FINDING_KINDS];

/* `origins` are those of the report's two accesses. With a NULL report, this only checks the file. */
gpulink_status suppressions_match(const CheckReport *report, const Origin *origins, gpulink_log *log, bool *matches);

#endif
