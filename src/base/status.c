#include "base/common.h"

const char *gpulink_status_text(gpulink_status status)
{
    switch (status) {
    case GPULINK_OK: return "done";
    case GPULINK_ERROR_USAGE: return "wrong usage";
    case GPULINK_ERROR_OUT_OF_MEMORY: return "out of memory";
    case GPULINK_ERROR_FILE: return "a file cannot be read or written";
    case GPULINK_ERROR_FORMAT: return "damaged or unknown input";
    case GPULINK_ERROR_INVALID_CODE: return "invalid code";
    case GPULINK_ERROR_LINK: return "symbols do not link";
    case GPULINK_ERROR_UNSUPPORTED: return "not supported on this target";
    case GPULINK_ERROR_NO_CODE: return "no code for this target";
    case GPULINK_ERROR_NOT_FOUND: return "not found";
    case GPULINK_ERROR_MISSING_LIBRARY: return "a library is missing";
    case GPULINK_ERROR_COMPILER: return "the compiler failed";
    case GPULINK_ERROR_LIMIT: return "past a limit";
    case GPULINK_ERROR_CANCELLED: return "cancelled";
    case GPULINK_ERROR_DEVICE: return "the device failed";
    case GPULINK_ERROR_LAUNCH_RESOURCES: return "the launch asks for too much";
    case GPULINK_NOT_READY: return "not ready";
    case GPULINK_FAULT_ADDRESS: return "illegal address";
    case GPULINK_FAULT_ALIGNMENT: return "misaligned address";
    case GPULINK_FAULT_TRAP: return "trap";
    case GPULINK_FAULT_ASSERT: return "failed assertion";
    case GPULINK_FAULT_STACK: return "stack overflow";
    case GPULINK_FAULT_DEADLOCK: return "a barrier can never complete";
    }
    return "unknown status";
}
