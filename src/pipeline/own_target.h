/* The target of a link that was given none. */
#ifndef GPULINK_PIPELINE_OWN_TARGET_H
#define GPULINK_PIPELINE_OWN_TARGET_H

#include "pipeline/request.h"

/* Gives a request without targets the one that the machine code and assembly among its inputs name. */
gpulink_status request_take_own_target(Request *request, gpulink_log *log);

#endif
