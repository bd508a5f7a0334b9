#include <gpulink/gpulink.h>

const char *gpulink_version(void)
{
    return GPULINK_VERSION;
}
