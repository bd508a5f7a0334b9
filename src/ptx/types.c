#include "ptx/types.h"

#define X(id, name, kind, bits, lanes, lane) {name, CLASS_##kind, bits, lanes, TYPE_##lane},
const TypeInfo type_info[TYPE_COUNT] = {PTX_TYPES(X)};
#undef X

Type type_named(const char *name, size_t length)
{
    for (Type type = TYPE_NONE + 1; type < TYPE_COUNT; type++) {
        if (strlen(type_info[type].name) == length && memcmp(type_info[type].name, name, length) == 0)
            return type;
    }
    return TYPE_NONE;
}
