/* Names by which ptx_check_support knows the functions that gpulink writes for CUDA's device runtime. A function whose
 * body names one of these first cannot run everywhere. */
#ifndef GPULINK_PTX_SUPPORT_H
#define GPULINK_PTX_SUPPORT_H

#define MARK_OF_HOST_CALL "gpulink$call_host"            /* it runs on the CPU alone */
#define MARK_OF_UNSUPPORTED_CALL "gpulink$not_supported" /* it runs nowhere */

#endif
