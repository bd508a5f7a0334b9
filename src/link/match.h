/* Whether two inputs mean the same thing by one name. */
#ifndef GPULINK_LINK_MATCH_H
#define GPULINK_LINK_MATCH_H

#include "link/link.h"

/* Reports a difference of kind, state space, size or signature. */
void match_symbols(Link *link, const Symbol *symbol, const Symbol *definition);

/* "a kernel", "a function" or "a variable". */
const char *match_kind_name(const Symbol *symbol);

#endif
