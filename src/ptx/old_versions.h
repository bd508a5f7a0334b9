/* PTX from before version 3.1, and for sm_1x, which the parser turns into today's. */
#ifndef GPULINK_PTX_OLD_VERSIONS_H
#define GPULINK_PTX_OLD_VERSIONS_H

#include "ptx/ast.h"

enum {
    FIRST_VERSION_WITH_PARAMETER_LISTS = 14, /* before it, a kernel declares its parameters in its body */
    FIRST_VERSION_WITH_ABI = 30              /* before it, registers may be declared outside functions */
};

/* The mnemonic that means today what this one means under the header. Most stay as they are. */
Mnemonic *modernize_mnemonic(Arena *arena, const Header *header, Mnemonic *mnemonic);

/* For a module that has been parsed: raises the header to what its modernized mnemonics need. */
void modernize_header(Header *header);

#endif
