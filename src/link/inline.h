/* Inlining on PTX. */
#ifndef GPULINK_LINK_INLINE_H
#define GPULINK_LINK_INLINE_H

#include "link/link.h"

/* Which calls to inline. Those of a function that uses a thread variable (see ast.h) always are, since a kernel gets
 * its own copy of such a variable. */
typedef struct InlineChoice {
    bool across_modules;  /* within limits on size; ptxas does not do this even when the modules' texts are merged */
    bool several_results; /* ptxas has no calling convention for them */
} InlineChoice;

/* Replaces calls by the bodies of their functions. Call it after link_resolve has found no error, and before
 * link_find_live. */
void link_inline(Link *link, InlineChoice choice);

#endif
