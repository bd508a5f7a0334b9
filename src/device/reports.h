/* The checker's reports, on their way to the user: placed in the user's files, held against the suppressions, and
 * written as text and as JSON. */
#ifndef GPULINK_DEVICE_REPORTS_H
#define GPULINK_DEVICE_REPORTS_H

#include "base/common.h"

typedef enum FindingKind { FINDING_RACE, FINDING_UNINITIALIZED, FINDING_BARRIER, FINDING_KINDS } FindingKind;

typedef struct ReportedAccess {
    const gpulink_kernel_info *kernel; /* a BackendLaunch's; NULL if there is no such access */
    uint32_t line;                     /* in the PTX of its slice */
    uint32_t block[3], thread[3];
    char action[48];
} ReportedAccess;

typedef struct CheckReport {
    FindingKind kind;
    ReportedAccess accesses[2];
    uint64_t count;
    char text[320];
} CheckReport;

/* Checks the files that GPULINK_CHECK_SUPPRESS and GPULINK_CHECK_REPORT name, so that a mistake in them is found before
 * there is anything to report. */
gpulink_status reports_check_settings(gpulink_log *log);

void reports_publish(const CheckReport *report);

#endif
