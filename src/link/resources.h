/* Holds a linked program against the sizes of a GPU's memories. */
#ifndef GPULINK_LINK_RESOURCES_H
#define GPULINK_LINK_RESOURCES_H

#include "link/link.h"

/* Of the live .const variables, with the gaps that their alignment leaves. */
uint64_t link_constant_bytes(const Link *link);

/* Every target has NVIDIA's limit, so that what runs on one runs on all. */
void link_check_constants(Link *link);

/* Reports the kernels that ptxas would refuse for their static shared memory or their parameters.
 * `is_architecture_specific` is for a target such as sm_90a. */
void link_check_nvidia_kernels(Link *link, bool is_architecture_specific);

#endif
