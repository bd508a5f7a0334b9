/* Under the checker, device memory has a protection key, so that host code which touches it faults as it would with a
 * GPU. gpulink's own code lifts the protection for its thread. On a processor without keys, all this does nothing. */
#ifndef GPULINK_DEVICE_PROTECTION_H
#define GPULINK_DEVICE_PROTECTION_H

#include "base/common.h"

#include <signal.h>

/* Protects every page that the range touches. */
void protection_apply(void *address, size_t size);

/* Returns what protection_restore needs. */
int protection_lift(void);
void protection_restore(int lifted);

/* For a signal handler: explains a fault on standard error, if it is one of these. */
void protection_explain(const siginfo_t *info);

#endif
