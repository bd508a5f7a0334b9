/* Turns linked symbols back into PTX text: one module, or several where their headers cannot merge. */
#ifndef GPULINK_LINK_OUTPUT_MODULES_H
#define GPULINK_LINK_OUTPUT_MODULES_H

#include "link/link.h"

typedef struct OutputModule {
    Header header;
    Symbols symbols;
} OutputModule;

typedef VECTOR(OutputModule) OutputModules;

/* Raises `merged` until it covers `header`. */
void header_raise_to_cover(Header *merged, const Header *header);

/* All the symbols under one header that covers each of their modules. */
OutputModule output_module_merge(const Symbols *symbols);

/* For ptxas, which holds instructions against the header. Each module declares what it needs from the others. */
OutputModules output_modules_split(Arena *arena, const Symbols *symbols);

/* Whether code would mean something else, or be refused, under the header of newer modules. */
bool symbol_needs_old_header(const Symbol *symbol);

#endif
