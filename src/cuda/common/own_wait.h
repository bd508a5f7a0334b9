/* For the libraries on top of gpulink's driver, which sometimes wait where NVIDIA's would only queue work. */
#ifndef GPULINK_CUDA_COMMON_OWN_WAIT_H
#define GPULINK_CUDA_COMMON_OWN_WAIT_H

#include "cuda/driver/types/graphs.h"

CUresult cuStreamSynchronize(CUstream stream);
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode);

/* A wait that the program did not ask for. In any mode but the relaxed one it would be refused while another stream
 * captures, and would spoil that capture. */
static inline CUresult own_wait_through(__typeof__(cuThreadExchangeStreamCaptureMode) *exchange_mode,
                                        __typeof__(cuStreamSynchronize) *synchronize, CUstream stream)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUresult result = exchange_mode(&mode);
    if (result)
        return result;
    result = synchronize(stream);
    exchange_mode(&mode);
    return result;
}

/* The same, for a library that is linked with the driver. */
#define OWN_WAIT(stream) own_wait_through(cuThreadExchangeStreamCaptureMode, cuStreamSynchronize, stream)

#endif
