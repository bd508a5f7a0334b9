/* A .texref, .samplerref or .surfref variable is a descriptor, so its address is its handle. The host fills in those of
 * textures and surfaces. A sampler has only what its initialiser says. */
#include "codegen/lower/texture.h"

#include <ctype.h>
#include <stdlib.h>

typedef struct FieldWord {
    const char *text;
    uint32_t value;
} FieldWord;

static const FieldWord words[] = {{"nearest", false},
                                  {"linear", true},
                                  {"wrap", GPULINK_ADDRESS_WRAP},
                                  {"mirror", GPULINK_ADDRESS_MIRROR},
                                  {"clamp_ogl", GPULINK_ADDRESS_CLAMP},
                                  {"clamp_to_edge", GPULINK_ADDRESS_CLAMP},
                                  {"clamp_to_border", GPULINK_ADDRESS_BORDER}};

/* Sets `value` if the initialiser has "name = word" or "name = number". No name or word is part of another name. */
static void read_field(const char *fields, const char *name, uint32_t *value)
{
    const char *at = fields ? strstr(fields, name) : NULL;
    if (!at)
        return;
    at += strlen(name);
    at += strspn(at, " \t\r\n=");
    if (isdigit((unsigned char)*at))
        *value = strtoul(at, NULL, 0) != 0;
    for (const FieldWord *word = words; word < words + COUNT_OF(words); word++) {
        if (string_starts_with(at, word->text))
            *value = word->value;
    }
}

Variable texture_reference_variable(Lowering *lowering, const Symbol *symbol)
{
    static const char *const axes[] = {"addr_mode_0", "addr_mode_1", "addr_mode_2"};
    const char *fields = symbol->variable->opaque_fields;
    Type type = symbol->variable->type;
    TextureDescriptor *descriptor = ARENA_NEW(lowering->arena, TextureDescriptor);
    descriptor->kind = type == TYPE_TEXREF    ? DESCRIBES_TEXTURE
                       : type == TYPE_SURFREF ? DESCRIBES_SURFACE
                                              : DESCRIBES_SAMPLER;
    read_field(fields, "filter_mode", &descriptor->is_linear);
    read_field(fields, "force_unnormalized_coords", &descriptor->forces_unnormalized);
    for (unsigned axis = 0; axis < 3; axis++) {
        descriptor->address_modes[axis] = GPULINK_ADDRESS_CLAMP;
        read_field(fields, axes[axis], &descriptor->address_modes[axis]);
    }
    return (Variable){SPACE_GLOBAL, TYPE_B8, .alignment = sizeof(uint64_t), .size = sizeof(gpulink_texture_descriptor),
                      .initial = {(const uint8_t *)descriptor, offsetof(TextureDescriptor, answers)}};
}

const char *texture_reference_name(Lowering *lowering, const Symbol *symbol)
{
    Type type = symbol->variable->type;
    const char *prefix = type == TYPE_TEXREF    ? TEXTURE_REFERENCE_PREFIX
                         : type == TYPE_SURFREF ? SURFACE_REFERENCE_PREFIX
                                                : SAMPLER_REFERENCE_PREFIX;
    return arena_printf(lowering->arena, "%s%s", prefix, symbol->name);
}
