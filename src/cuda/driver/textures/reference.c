/* cuTexRef* and cuSurfRef*: the textures and surfaces that are variables of a module.
 *
 * Each call that changes a reference passes its whole state on at once: to the variable's descriptor, or to NVIDIA's
 * driver. A kernel that is already queued must see the old state, so a new descriptor waits for the device. */
#include "cuda/driver/module.h"
#include "cuda/driver/textures/textures.h"
#include "cuda/driver/vendor.h"

typedef struct ReferenceState {
    TextureRequest request;
    bool is_bound;
    unsigned long long array_id; /* of the array or mipmap that is bound, which the program may destroy */
    CUarray_format format;
    unsigned channel_count;
    bool has_own_format; /* which did not come with an array or with pitched memory */
} ReferenceState;

typedef struct Reference {
    Handle handle;
    LIST_ENTRY(Reference) link;
    Context *context;
    Module *module; /* NULL for one that the program created, which no kernel can reach */
    void *variable; /* as gpulink_module_reference gave it */
    ReferenceState state;
    gpulink_texture_descriptor uploaded;
} Reference;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, Reference) references;

/* ---- Passing the state on ---- */

static CUresult bind_on_nvidia(Context *context, CUtexref vendor, const ReferenceState *state)
{
    const ResourcePlace *place = &state->request.resource.res;
    size_t offset;
    switch (state->request.resource.resType) {
    case CU_RESOURCE_TYPE_ARRAY:
        return VENDOR_CALL(context, cuTexRefSetArray, vendor, place->array.hArray->vendor, CU_TRSA_OVERRIDE_FORMAT);
    case CU_RESOURCE_TYPE_MIPMAPPED_ARRAY:
        return VENDOR_CALL(context, cuTexRefSetMipmappedArray, vendor, place->mipmap.hMipmappedArray->vendor,
                           CU_TRSA_OVERRIDE_FORMAT);
    case CU_RESOURCE_TYPE_LINEAR:
        return VENDOR_CALL(context, cuTexRefSetAddress_v2, &offset, vendor, place->linear.devPtr,
                           place->linear.sizeInBytes);
    default: {
        CUDA_ARRAY_DESCRIPTOR rows = {place->pitch2D.width, place->pitch2D.height, state->format, state->channel_count};
        return VENDOR_CALL(context, cuTexRefSetAddress2D_v3, vendor, &rows, place->pitch2D.devPtr,
                           place->pitch2D.pitchInBytes);
    }
    }
}

static CUresult pass_to_nvidia(Context *context, CUtexref vendor, ReferenceState *state)
{
    CUDA_TEXTURE_DESC *sampling = &state->request.sampling;
    if (state->request.is_surface)
        return VENDOR_CALL(context, cuSurfRefSetArray, vendor, state->request.resource.res.array.hArray->vendor, 0);
    /* Linear memory is measured in texels as it is bound, and an array brings its own format. */
    bool is_linear = state->request.resource.resType == CU_RESOURCE_TYPE_LINEAR;
    if (!is_linear)
        TRY(bind_on_nvidia(context, vendor, state));
    if (state->has_own_format)
        TRY(VENDOR_CALL(context, cuTexRefSetFormat, vendor, state->format, (int)state->channel_count));
    if (is_linear)
        TRY(bind_on_nvidia(context, vendor, state));
    for (int axis = 0; axis < 3; axis++)
        TRY(VENDOR_CALL(context, cuTexRefSetAddressMode, vendor, axis, sampling->addressMode[axis]));
    TRY(VENDOR_CALL(context, cuTexRefSetFilterMode, vendor, sampling->filterMode));
    TRY(VENDOR_CALL(context, cuTexRefSetFlags, vendor, sampling->flags));
    TRY(VENDOR_CALL(context, cuTexRefSetMaxAnisotropy, vendor, sampling->maxAnisotropy));
    TRY(VENDOR_CALL(context, cuTexRefSetMipmapFilterMode, vendor, sampling->mipmapFilterMode));
    TRY(VENDOR_CALL(context, cuTexRefSetMipmapLevelBias, vendor, sampling->mipmapLevelBias));
    TRY(VENDOR_CALL(context, cuTexRefSetMipmapLevelClamp, vendor, sampling->minMipmapLevelClamp,
                    sampling->maxMipmapLevelClamp));
    return VENDOR_CALL(context, cuTexRefSetBorderColor, vendor, sampling->borderColor);
}

/* The format of linear memory may be set before or after the memory is. */
static CUresult encode_state(const ReferenceState *state, gpulink_texture_descriptor *descriptor)
{
    TextureRequest request = state->request;
    ResourcePlace *place = &request.resource.res;
    TRY(format_decode(state->format, state->channel_count, &request.format));
    if (request.resource.resType == CU_RESOURCE_TYPE_LINEAR) {
        place->linear.format = state->format;
        place->linear.numChannels = state->channel_count;
        place->linear.sizeInBytes =
            MIN(place->linear.sizeInBytes, MAX_LINEAR_TEXELS * format_texel_bytes(request.format));
    } else if (request.resource.resType == CU_RESOURCE_TYPE_PITCH2D) {
        place->pitch2D.format = state->format;
        place->pitch2D.numChannels = state->channel_count;
    }
    return request_encode(&request, descriptor);
}

static CUresult pass_to_variable(Reference *reference, const ReferenceState *state)
{
    Context *context = reference->context;
    gpulink_texture_descriptor descriptor;
    TRY(encode_state(state, &descriptor));
    if (memcmp(&descriptor, &reference->uploaded, sizeof descriptor) == 0)
        return CUDA_SUCCESS;
    TRY(result_in(context, gpulink_device_wait(context->device, this_call->log)));
    TRY(descriptor_upload(context, reference->variable, &descriptor));
    reference->uploaded = descriptor;
    return CUDA_SUCCESS;
}

/* The reference keeps its old state if the new one is refused. */
static CUresult change(Reference *reference, ReferenceState *state)
{
    if (state->array_id && !handle_lives(state->request.resource.res.array.hArray, state->array_id))
        state->is_bound = false;
    if (state->is_bound && reference->variable)
        TRY(device_facts.is_nvidia ? pass_to_nvidia(reference->context, reference->variable, state)
                                   : pass_to_variable(reference, state));
    reference->state = *state;
    return CUDA_SUCCESS;
}

static CUresult state_of(CUtexref reference, ReferenceState *state)
{
    TRY(handle_check(reference, HANDLE_TEXTURE_REFERENCE));
    *state = reference->state;
    return CUDA_SUCCESS;
}

/* ---- Beginnings and ends ---- */

/* The caller holds the lock. */
static Reference *new_reference(Context *context, HandleKind kind)
{
    Reference *reference = handle_new(sizeof *reference, kind);
    if (!reference)
        return NULL;
    reference->context = context;
    reference->state =
        (ReferenceState){{kind == HANDLE_SURFACE_REFERENCE}, .format = CU_AD_FORMAT_FLOAT, .channel_count = 1};
    for (unsigned axis = 0; axis < 3; axis++)
        reference->state.request.sampling.addressMode[axis] = CU_TR_ADDRESS_MODE_CLAMP;
    LIST_INSERT_HEAD(&references, reference, link);
    return reference;
}

static CUresult find_in_module(Module *module, const char *name, HandleKind kind, Reference **found)
{
    TRY(handle_check(module, HANDLE_MODULE));
    REQUIRE(found && name);
    void *variable;
    gpulink_reference_kind wanted =
        kind == HANDLE_SURFACE_REFERENCE ? GPULINK_REFERENCE_SURFACE : GPULINK_REFERENCE_TEXTURE;
    gpulink_status status = gpulink_module_reference(module->loaded, wanted, name, this_call->log, &variable);
    this_call->must_tell = status != GPULINK_OK && status != GPULINK_ERROR_NOT_FOUND;
    TRY(jit_result(status));
    pthread_mutex_lock(&lock);
    Reference *reference = LIST_FIRST(&references);
    while (reference && reference->variable != variable)
        reference = LIST_NEXT(reference, link);
    if (!reference && (reference = new_reference(module->context, kind))) {
        reference->module = module;
        reference->variable = variable;
    }
    pthread_mutex_unlock(&lock);
    *found = reference;
    return reference ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult module_texture_reference(CUtexref *reference, CUmodule module, const char *name)
{
    return find_in_module(module, name, HANDLE_TEXTURE_REFERENCE, reference);
}

CUresult module_surface_reference(CUsurfref *reference, CUmodule module, const char *name)
{
    return find_in_module(module, name, HANDLE_SURFACE_REFERENCE, reference);
}

CUresult reference_create(CUtexref *reference)
{
    REQUIRE(reference);
    pthread_mutex_lock(&lock);
    *reference = new_reference(this_call->context, HANDLE_TEXTURE_REFERENCE);
    pthread_mutex_unlock(&lock);
    return *reference ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult reference_destroy(CUtexref reference)
{
    TRY(handle_check(reference, HANDLE_TEXTURE_REFERENCE));
    REQUIRE(!reference->module);
    pthread_mutex_lock(&lock);
    LIST_REMOVE(reference, link);
    pthread_mutex_unlock(&lock);
    handle_delete(reference);
    return CUDA_SUCCESS;
}

static void end_references(const Context *context, const Module *module)
{
    pthread_mutex_lock(&lock);
    for (Reference *reference = LIST_FIRST(&references), *next; reference; reference = next) {
        next = LIST_NEXT(reference, link);
        if (reference->context == context && reference->module == module) {
            LIST_REMOVE(reference, link);
            handle_delete(reference);
        }
    }
    pthread_mutex_unlock(&lock);
}

void references_end_module(Module *module)
{
    end_references(module->context, module);
}

void references_end_context(Context *context)
{
    end_references(context, NULL);
}

/* A kernel reaches the references of its module without being given them. */
CUresult reference_pass(CUfunction function, int unit, CUtexref reference)
{
    (void)unit;
    TRY(handle_check(function, HANDLE_FUNCTION));
    return handle_check(reference, HANDLE_TEXTURE_REFERENCE);
}

/* ---- Binding ---- */

/* `array` is the bound array or a mipmap's first level, and `handle` that of the array or the mipmap. */
static CUresult bind_array(Reference *reference, CUresourcetype type, Handle *handle, const Array *array)
{
    ReferenceState state = {reference->state.request, true, handle->id, array->descriptor.Format,
                            array->descriptor.NumChannels};
    state.request.resource = (CUDA_RESOURCE_DESC){type};
    if (type == CU_RESOURCE_TYPE_ARRAY)
        state.request.resource.res.array.hArray = (CUarray)handle;
    else
        state.request.resource.res.mipmap.hMipmappedArray = (CUmipmappedArray)handle;
    return change(reference, &state);
}

CUresult reference_set_array(CUtexref reference, CUarray array, unsigned flags)
{
    TRY(handle_check(reference, HANDLE_TEXTURE_REFERENCE));
    TRY(handle_check(array, HANDLE_ARRAY));
    REQUIRE(flags <= CU_TRSA_OVERRIDE_FORMAT);
    return bind_array(reference, CU_RESOURCE_TYPE_ARRAY, &array->handle, array);
}

CUresult reference_set_mipmap(CUtexref reference, CUmipmappedArray mipmap, unsigned flags)
{
    TRY(handle_check(reference, HANDLE_TEXTURE_REFERENCE));
    TRY(handle_check(mipmap, HANDLE_MIPMAP));
    REQUIRE(flags <= CU_TRSA_OVERRIDE_FORMAT);
    return bind_array(reference, CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, &mipmap->handle, mipmap->levels[0]);
}

CUresult surface_reference_set_array(CUsurfref reference, CUarray array, unsigned flags)
{
    TRY(handle_check(reference, HANDLE_SURFACE_REFERENCE));
    TRY(handle_check(array, HANDLE_ARRAY));
    REQUIRE(!flags && (array->descriptor.Flags & CUDA_ARRAY3D_SURFACE_LDST));
    return bind_array(reference, CU_RESOURCE_TYPE_ARRAY, &array->handle, array);
}

/* The texture starts at the aligned address below, and the program adds the offset to its coordinates. A null address
 * unbinds the reference. */
CUresult reference_set_address(size_t *offset, CUtexref reference, CUdeviceptr address, size_t size)
{
    ReferenceState state;
    TRY(state_of(reference, &state));
    size_t skipped = address % texture_alignment();
    REQUIRE(offset || !skipped);
    state.request.resource = (CUDA_RESOURCE_DESC){
        CU_RESOURCE_TYPE_LINEAR,
        {.linear = {address - skipped, state.format, state.channel_count, .sizeInBytes = MAX(size + skipped, size)}}};
    state.is_bound = address;
    state.has_own_format = true;
    state.array_id = 0;
    TRY(change(reference, &state));
    if (offset)
        *offset = skipped;
    return CUDA_SUCCESS;
}

CUresult reference_set_address_2d(CUtexref reference, const CUDA_ARRAY_DESCRIPTOR *rows, CUdeviceptr address,
                                  size_t pitch)
{
    TRY(handle_check(reference, HANDLE_TEXTURE_REFERENCE));
    REQUIRE(rows);
    ReferenceState state = {reference->state.request, true, 0, rows->Format, rows->NumChannels};
    state.request.resource =
        (CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_PITCH2D,
                             {.pitch2D = {address, rows->Format, rows->NumChannels, rows->Width, rows->Height, pitch}}};
    return change(reference, &state);
}

static bool is_bound_to(const ReferenceState *state, CUresourcetype type)
{
    return state->is_bound && state->request.resource.resType == type;
}

CUresult reference_address(CUdeviceptr *address, CUtexref reference)
{
    ReferenceState state;
    TRY(state_of(reference, &state));
    REQUIRE(address && (is_bound_to(&state, CU_RESOURCE_TYPE_LINEAR) || is_bound_to(&state, CU_RESOURCE_TYPE_PITCH2D)));
    *address = state.request.resource.res.linear.devPtr;
    return CUDA_SUCCESS;
}

static CUresult bound_array(CUarray *array, const Reference *reference, HandleKind kind)
{
    TRY(handle_check(reference, kind));
    REQUIRE(array && is_bound_to(&reference->state, CU_RESOURCE_TYPE_ARRAY));
    *array = reference->state.request.resource.res.array.hArray;
    return CUDA_SUCCESS;
}

CUresult reference_array(CUarray *array, CUtexref reference)
{
    return bound_array(array, reference, HANDLE_TEXTURE_REFERENCE);
}

CUresult surface_reference_array(CUarray *array, CUsurfref reference)
{
    return bound_array(array, reference, HANDLE_SURFACE_REFERENCE);
}

CUresult reference_mipmap(CUmipmappedArray *mipmap, CUtexref reference)
{
    ReferenceState state;
    TRY(state_of(reference, &state));
    REQUIRE(mipmap && is_bound_to(&state, CU_RESOURCE_TYPE_MIPMAPPED_ARRAY));
    *mipmap = state.request.resource.res.mipmap.hMipmappedArray;
    return CUDA_SUCCESS;
}

/* ---- Settings ---- */

CUresult reference_set_format(CUtexref reference, CUarray_format format, int channel_count)
{
    ReferenceState state;
    gpulink_texel_format decoded;
    TRY(state_of(reference, &state));
    TRY(format_decode(format, (unsigned)channel_count, &decoded));
    state.has_own_format = true;
    state.format = format;
    state.channel_count = (unsigned)channel_count;
    return change(reference, &state);
}

CUresult reference_format(CUarray_format *format, int *channel_count, CUtexref reference)
{
    ReferenceState state;
    TRY(state_of(reference, &state));
    REQUIRE(format || channel_count);
    if (format)
        *format = state.format;
    if (channel_count)
        *channel_count = (int)state.channel_count;
    return CUDA_SUCCESS;
}

/* These copy `size` bytes of the sampling, from `offset` on. */
static CUresult set_sampling(CUtexref reference, size_t offset, const void *value, size_t size)
{
    ReferenceState state;
    TRY(state_of(reference, &state));
    REQUIRE(value);
    memcpy((char *)&state.request.sampling + offset, value, size);
    return change(reference, &state);
}

static CUresult get_sampling(CUtexref reference, size_t offset, void *value, size_t size)
{
    TRY(handle_check(reference, HANDLE_TEXTURE_REFERENCE));
    REQUIRE(value);
    memcpy(value, (const char *)&reference->state.request.sampling + offset, size);
    return CUDA_SUCCESS;
}

#define SET(field, pointer, count)                                                                                     \
    set_sampling(reference, offsetof(CUDA_TEXTURE_DESC, field), pointer, (count) * sizeof *(pointer))
#define GET(field, pointer, count)                                                                                     \
    get_sampling(reference, offsetof(CUDA_TEXTURE_DESC, field), pointer, (count) * sizeof *(pointer))

CUresult reference_set_address_mode(CUtexref reference, int axis, CUaddress_mode mode)
{
    REQUIRE(axis >= 0 && axis < 3 && (unsigned)mode <= CU_TR_ADDRESS_MODE_BORDER);
    return SET(addressMode[axis], &mode, 1);
}

CUresult reference_address_mode(CUaddress_mode *mode, CUtexref reference, int axis)
{
    REQUIRE(axis >= 0 && axis < 3);
    return GET(addressMode[axis], mode, 1);
}

CUresult reference_set_filter(CUtexref reference, CUfilter_mode mode)
{
    REQUIRE((unsigned)mode <= CU_TR_FILTER_MODE_LINEAR);
    return SET(filterMode, &mode, 1);
}

CUresult reference_filter(CUfilter_mode *mode, CUtexref reference)
{
    return GET(filterMode, mode, 1);
}

CUresult reference_set_level_filter(CUtexref reference, CUfilter_mode mode)
{
    REQUIRE((unsigned)mode <= CU_TR_FILTER_MODE_LINEAR);
    return SET(mipmapFilterMode, &mode, 1);
}

CUresult reference_level_filter(CUfilter_mode *mode, CUtexref reference)
{
    return GET(mipmapFilterMode, mode, 1);
}

CUresult reference_set_flags(CUtexref reference, unsigned flags)
{
    return SET(flags, &flags, 1);
}

CUresult reference_flags(unsigned *flags, CUtexref reference)
{
    return GET(flags, flags, 1);
}

CUresult reference_set_anisotropy(CUtexref reference, unsigned most)
{
    return SET(maxAnisotropy, &most, 1);
}

CUresult reference_anisotropy(int *most, CUtexref reference)
{
    return GET(maxAnisotropy, most, 1);
}

CUresult reference_set_level_bias(CUtexref reference, float bias)
{
    return SET(mipmapLevelBias, &bias, 1);
}

CUresult reference_level_bias(float *bias, CUtexref reference)
{
    return GET(mipmapLevelBias, bias, 1);
}

CUresult reference_set_level_clamp(CUtexref reference, float least, float most)
{
    const float bounds[] = {least, most};
    return SET(minMipmapLevelClamp, bounds, 2);
}

CUresult reference_level_clamp(float *least, float *most, CUtexref reference)
{
    TRY(GET(minMipmapLevelClamp, least, 1));
    return GET(maxMipmapLevelClamp, most, 1);
}

CUresult reference_set_border(CUtexref reference, float *color) // NOLINT(readability-non-const-parameter): CUDA's type
{
    return SET(borderColor, color, 4);
}

CUresult reference_border(float *color, CUtexref reference)
{
    return GET(borderColor, color, 4);
}
