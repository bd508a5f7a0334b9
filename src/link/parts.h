/* Turns linked symbols back into PTX text: one module, or several where their headers cannot merge. */
#ifndef GPULINK_LINK_PARTS_H
#define GPULINK_LINK_PARTS_H

#include "link/link.h"

typedef struct Part {
    Header header;
    Symbols symbols;
} Part;

typedef VECTOR(Part) Parts;

/* Raises `merged` until it covers `header`. */
void parts_merge_header(Header *merged, const Header *header);

/* All the symbols under one header that covers each of their modules. */
Part parts_merge(const Symbols *symbols);

/* For ptxas, which holds instructions against the header. Each part declares what it needs from the others. */
Parts parts_split(Arena *arena, const Symbols *symbols);

/* Whether code would mean something else, or be refused, under the header of newer modules. */
bool parts_is_legacy(const Symbol *symbol);

#endif
