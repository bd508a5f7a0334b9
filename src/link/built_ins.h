/* The functions that every target supplies: vprintf, __assertfail, malloc and free. */
#ifndef GPULINK_LINK_BUILT_INS_H
#define GPULINK_LINK_BUILT_INS_H

#include "link/link.h"

bool link_is_built_in(const char *name);

/* For the declaration of a built-in that has another signature than CUDA's: a unit with one function, which has the
 * declared signature and calls the built-in. NULL if the declaration needs none. */
Unit *built_in_adapter(Link *link, const Symbol *declaration);

#endif
