/* Inlining across modules, which ptxas does not do even when their texts are merged. */
#ifndef GPULINK_LINK_INLINE_H
#define GPULINK_LINK_INLINE_H

#include "link/link.h"

/* Replaces calls of other modules' functions by their bodies, within limits on size. Call it after link_resolve has
 * found no error, and before link_find_live. */
void link_inline(Link *link);

#endif
