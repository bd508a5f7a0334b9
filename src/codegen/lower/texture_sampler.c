/* The sampler. Each form of tex and tld4 that a module uses becomes one function, which LLVM may inline.
 *
 * A filtered lookup visits one or two levels, and in each one or two slices. Each visit reads a footprint of 2 by 2
 * texels. The weights are whole numbers that add up to 256: that total is split between the levels, then the slices,
 * then the columns and then the rows, and each split rounds. */
#include "codegen/lower/texture.h"

enum { MAX_INPUTS = 16, CUBE_FACES = 6, MAX_LEVEL = 1 << 16 };

typedef struct Sampling {
    const Ir *ir;
    Texture texture;
    const Lookup *lookup;
    bool is_cube, is_volume;
    Value coordinates[3]; /* for a cube, on its face */
    Value face;
    Value first_slice;            /* of the layer, or NULL */
    Value results[CHANNEL_COUNT]; /* variables */
    Filter filters[CHANNEL_COUNT];
} Sampling;

/* One level, and where the lookup falls in it. */
typedef struct Visit {
    Layout layout;
    Value width;
    Value crosses_edges; /* of a cube */
    Axis axes[3];
} Visit;

typedef struct Footprint {
    TexelReader reader;
    Value is_missing[FOOTPRINT];  /* at a corner of a seamless cube, where only three texels meet */
    Value is_opposite[FOOTPRINT]; /* to the missing one */
} Footprint;

static bool wants(const Sampling *sampling, unsigned channel)
{
    return sampling->lookup->channels >> channel & 1;
}

static Value level_size(const Sampling *sampling, unsigned axis, Value level)
{
    const Ir *ir = sampling->ir;
    return bits_max(ir, ir_lshr(ir, TEXTURE_FIELD(&sampling->texture, size[axis]), level), ir_i32(ir, 1), false);
}

/* A layer that is out of range, even a negative one, is the last. */
static Value clamp_layer(const Sampling *sampling, Value layer)
{
    const Ir *ir = sampling->ir;
    return bits_min(ir, layer, ir_sub_by(ir, TEXTURE_FIELD(&sampling->texture, layer_count), 1), false);
}

static Value texel_address(const Sampling *sampling, Layout layout, Value x, Value y, Value slice)
{
    const Ir *ir = sampling->ir;
    Value across = ir_mul(ir, x, TEXTURE_FIELD(&sampling->texture, texel_bytes));
    return ir_add(ir, layout_row(ir, layout, y, slice), ir_resize(ir, across, ir->i64, false));
}

static void read_one_texel(Sampling *sampling, Value address, Value is_border)
{
    const Ir *ir = sampling->ir;
    TexelReader reader = {&sampling->texture, 1, {address}, {is_border}};
    texels_open(&reader);
    for (unsigned channel = 0; channel < CHANNEL_COUNT; channel++) {
        if (!wants(sampling, channel))
            continue;
        Value value;
        LLVMBasicBlockRef next = texels_if_channel(&reader, channel, &value);
        texels_decode(&sampling->texture, channel, &value, 1);
        variable_set(ir, sampling->results[channel], value);
        ir_continue_in(ir, next);
    }
}

/* ---- Integer coordinates ---- */

/* Whatever is out of range gives zeros, except that with a level, the coordinates and the layer are clamped. */
static void fetch(Sampling *sampling)
{
    const Ir *ir = sampling->ir;
    const Lookup *lookup = sampling->lookup;
    const Texture *texture = &sampling->texture;
    Value zero = ir_i32(ir, 0), level = lookup->level ? lookup->level : zero, layer = lookup->address.layer;
    Value exists = ir_compare(ir, LLVMIntULT, level, TEXTURE_FIELD(texture, level_count));
    level = ir_select(ir, exists, level, zero);
    if (layer && lookup->level)
        layer = clamp_layer(sampling, layer);
    else if (layer)
        exists = ir_and(ir, exists, ir_compare(ir, LLVMIntULT, layer, TEXTURE_FIELD(texture, layer_count)));
    Value texel[] = {NULL, zero, layer};
    for (unsigned axis = 0; axis < lookup->geometry.coordinate_count; axis++) {
        Value size = level_size(sampling, axis, level);
        texel[axis] = lookup->address.coordinates[axis];
        if (lookup->offsets[axis])
            texel[axis] = ir_add(ir, texel[axis], lookup->offsets[axis]);
        if (lookup->level)
            texel[axis] = clamp_index(ir, texel[axis], size);
        exists = ir_and(ir, exists, ir_compare(ir, LLVMIntULT, texel[axis], size));
    }
    Layout layout = texture_layout(texture, lookup->level ? level : zero);
    LLVMBasicBlockRef next = ir_if(ir, exists);
    read_one_texel(sampling, texel_address(sampling, layout, texel[0], texel[1], texel[2]), ir_constant(ir->i1, false));
    ir_continue_in(ir, next);
}

/* ---- Footprints ---- */

static void find_plane(Sampling *sampling)
{
    const Ir *ir = sampling->ir;
    const TexelAddress *address = &sampling->lookup->address;
    memcpy(sampling->coordinates, address->coordinates, sizeof sampling->coordinates);
    if (address->layer)
        sampling->first_slice =
            ir_mul_by(ir, clamp_layer(sampling, address->layer), sampling->is_cube ? CUBE_FACES : 1);
    if (sampling->is_cube) {
        CubePoint point = cube_point(ir, address->coordinates);
        Value scale = ir_fdiv(ir, real_like(point.major, 0.5), point.major);
        sampling->coordinates[0] = ir_fmul(ir, point.s, scale);
        sampling->coordinates[1] = ir_fmul(ir, point.t, scale);
        sampling->coordinates[2] = NULL;
        sampling->face = point.face;
    } else if (!address->coordinates[1] && !address->layer) {
        sampling->coordinates[1] = ir_real(ir->f32, 0); /* a plain row is a plane, read at y = 0 */
    }
}

static Visit visit_level(const Sampling *sampling, Value level, Value is_linear)
{
    const Ir *ir = sampling->ir;
    Value zero = ir_i32(ir, 0), no = ir_constant(ir->i1, false);
    Visit visit = {texture_layout(&sampling->texture, level), level_size(sampling, 0, level)};
    for (unsigned i = 0; i < 3; i++) {
        visit.axes[i] = (Axis){{zero, zero}, {no, no}, zero, zero};
        if (sampling->coordinates[i])
            visit.axes[i] =
                texture_axis(&sampling->texture,
                             (AxisInput){i, sampling->coordinates[i], level, level_size(sampling, i, level), is_linear,
                                         sampling->lookup->offsets[i], sampling->is_cube, sampling->is_volume});
    }
    if (sampling->is_cube) {
        visit.crosses_edges = ir_and(ir, is_linear, TEXTURE_TEST(&sampling->texture, is_seamless));
        for (unsigned i = 0; i < 2; i++) {
            Axis *axis = &visit.axes[i];
            axis->fraction =
                ir_select(ir, visit.crosses_edges, ir_and_by(ir, axis->position, TEXTURE_ONE - 1), axis->fraction);
        }
    }
    return visit;
}

/* `depth` is the slice of a volume or the face of a cube; any other shape ignores it. May give NULL. */
static Value slice_of(const Sampling *sampling, Value depth)
{
    if (!sampling->is_cube && !sampling->is_volume)
        return sampling->first_slice;
    return sampling->first_slice ? ir_add(sampling->ir, sampling->first_slice, depth) : depth;
}

/* On a seamless cube, texels that are past an edge come from the next face. */
static void cross_edges(const Sampling *sampling, const Visit *visit, Footprint *footprint)
{
    const Ir *ir = sampling->ir;
    Value addresses[FOOTPRINT], texels[FOOTPRINT][3];
    for (unsigned i = 0; i < FOOTPRINT; i++) {
        addresses[i] = variable_from(ir, footprint->reader.addresses[i]);
        footprint->is_missing[i] = visit->crosses_edges;
        for (unsigned axis = 0; axis < 2; axis++) {
            texels[i][axis] =
                ir_add_by(ir, ir_ashr_by(ir, visit->axes[axis].position, TEXTURE_FRACTION_BITS), i >> axis & 1);
            footprint->is_missing[i] =
                ir_and(ir, footprint->is_missing[i], ir_compare(ir, LLVMIntUGE, texels[i][axis], visit->width));
        }
        texels[i][2] = sampling->face;
        footprint->is_opposite[FOOTPRINT - 1 - i] = footprint->is_missing[i];
    }
    LLVMBasicBlockRef next = ir_if(ir, visit->crosses_edges);
    for (unsigned i = 0; i < FOOTPRINT; i++) {
        Value *texel = texels[i];
        cube_cross_edge(ir, visit->width, texel);
        variable_set(ir, addresses[i],
                     texel_address(sampling, visit->layout, texel[0], texel[1], slice_of(sampling, texel[2])));
    }
    ir_continue_in(ir, next);
    for (unsigned i = 0; i < FOOTPRINT; i++)
        footprint->reader.addresses[i] = variable_get(ir, addresses[i]);
}

/* `is_far` chooses the second slice of a volume. */
static Footprint open_footprint(const Sampling *sampling, const Visit *visit, Value is_far)
{
    const Ir *ir = sampling->ir;
    const Axis *x = &visit->axes[0], *y = &visit->axes[1], *z = &visit->axes[2];
    Value depth = sampling->is_cube ? sampling->face : ir_select(ir, is_far, z->indices[1], z->indices[0]);
    Value slice = slice_of(sampling, depth), slice_is_border = ir_select(ir, is_far, z->is_border[1], z->is_border[0]);
    Footprint footprint = {{&sampling->texture, FOOTPRINT}};
    for (unsigned i = 0; i < FOOTPRINT; i++) {
        footprint.reader.addresses[i] =
            texel_address(sampling, visit->layout, x->indices[i % 2], y->indices[i / 2], slice);
        footprint.reader.is_border[i] = ir_or(ir, x->is_border[i % 2], ir_or(ir, y->is_border[i / 2], slice_is_border));
    }
    if (sampling->is_cube)
        cross_edges(sampling, visit, &footprint);
    texels_open(&footprint.reader);
    return footprint;
}

/* ---- Weights ---- */

/* total * fraction / 256, with a half going up or down. */
static Value share(const Ir *ir, Value total, Value fraction, bool half_goes_up)
{
    return ir_lshr_by(ir, ir_add_by(ir, ir_mul(ir, total, fraction), TEXTURE_ONE / 2 - !half_goes_up),
                      TEXTURE_FRACTION_BITS);
}

/* Of two neighbours, the second gets the fraction of the total. */
static void split_weight(const Ir *ir, Weight total, Value fraction, bool half_goes_up, Weight *first, Weight *second)
{
    *second = (Weight){share(ir, total.share, fraction, half_goes_up),
                       ir_and(ir, total.is_touched, ir_compare_with(ir, LLVMIntNE, fraction, 0))};
    *first = (Weight){ir_sub(ir, total.share, second->share), total.is_touched};
}

static Weight choose_weight(const Ir *ir, Value is_second, Weight total, Value fraction)
{
    Weight first, second;
    split_weight(ir, total, fraction, false, &first, &second);
    return (Weight){ir_select(ir, is_second, second.share, first.share),
                    ir_select(ir, is_second, second.is_touched, first.is_touched)};
}

static void weigh_footprint(const Ir *ir, Weight total, const Visit *visit, Weight *weights)
{
    Weight left, right;
    split_weight(ir, total, visit->axes[0].fraction, true, &left, &right);
    split_weight(ir, left, visit->axes[1].fraction, false, &weights[0], &weights[2]);
    split_weight(ir, right, visit->axes[1].fraction, true, &weights[1], &weights[3]);
}

/* The weight of a cube's missing corner goes to the three texels there, and what is left over to the face's own. */
static void share_missing_weight(const Ir *ir, const Footprint *footprint, Weight *weights)
{
    Value zero = ir_i32(ir, 0), missing = zero;
    for (unsigned i = 0; i < FOOTPRINT; i++)
        missing = ir_select(ir, footprint->is_missing[i], weights[i].share, missing);
    Value third = share(ir, missing, ir_i32(ir, TEXTURE_ONE / 3), true),
          rest = ir_sub(ir, missing, ir_shl_by(ir, third, 1));
    for (unsigned i = 0; i < FOOTPRINT; i++) {
        Value grown = ir_add(ir, weights[i].share, ir_select(ir, footprint->is_opposite[i], rest, third));
        weights[i] = (Weight){ir_select(ir, footprint->is_missing[i], zero, grown),
                              ir_and(ir, weights[i].is_touched, ir_not(ir, footprint->is_missing[i]))};
    }
}

/* ---- tex ---- */

static void add_footprint(Sampling *sampling, const Visit *visit, Value is_far, Weight total, Value is_first)
{
    const Ir *ir = sampling->ir;
    Weight weights[FOOTPRINT];
    Value raw[FOOTPRINT];
    Footprint footprint = open_footprint(sampling, visit, is_far);
    weigh_footprint(ir, total, visit, weights);
    if (sampling->is_cube)
        share_missing_weight(ir, &footprint, weights);
    for (unsigned channel = 0; channel < CHANNEL_COUNT; channel++) {
        if (!wants(sampling, channel))
            continue;
        LLVMBasicBlockRef next = texels_if_channel(&footprint.reader, channel, raw);
        filter_add(&sampling->texture, sampling->filters[channel], raw, weights, is_first);
        ir_continue_in(ir, next);
    }
}

/* What is built until end_twice runs once, and again if the condition there holds. `is_second` says which time it is.
 */
typedef struct Twice {
    LLVMBasicBlockRef loop;
    Value count, is_second;
} Twice;

static Twice begin_twice(const Ir *ir)
{
    Twice twice = {.count = variable_from(ir, ir_i32(ir, 0))};
    twice.loop = ir_do(ir);
    twice.is_second = ir_compare_with(ir, LLVMIntNE, variable_get(ir, twice.count), 0);
    return twice;
}

static void end_twice(const Ir *ir, Twice twice, Value condition)
{
    Value count = variable_get(ir, twice.count);
    variable_set(ir, twice.count, ir_add_by(ir, count, 1));
    ir_while(ir, twice.loop, ir_compare(ir, LLVMIntULT, count, ir_resize(ir, condition, ir->i32, false)));
}

static void add_level(Sampling *sampling, const Visit *visit, Weight total, Value is_first, Value is_linear)
{
    const Ir *ir = sampling->ir;
    if (!sampling->is_volume) {
        add_footprint(sampling, visit, ir_constant(ir->i1, false), total, is_first);
        return;
    }
    Twice slices = begin_twice(ir);
    add_footprint(sampling, visit, slices.is_second,
                  choose_weight(ir, slices.is_second, total, visit->axes[2].fraction),
                  ir_and(ir, is_first, ir_not(ir, slices.is_second)));
    end_twice(ir, slices, is_linear);
}

static void read_nearest(Sampling *sampling, const Visit *visit)
{
    const Ir *ir = sampling->ir;
    const Axis *x = &visit->axes[0], *y = &visit->axes[1], *z = &visit->axes[2];
    Value slice = slice_of(sampling, sampling->is_cube ? sampling->face : z->indices[0]);
    read_one_texel(sampling, texel_address(sampling, visit->layout, x->indices[0], y->indices[0], slice),
                   ir_or(ir, x->is_border[0], ir_or(ir, y->is_border[0], z->is_border[0])));
}

/* In 1/256. An instruction that asks for no level gets the least that is allowed, without the bias. */
static Value level_of_detail(const Sampling *sampling)
{
    const Ir *ir = sampling->ir;
    const Lookup *lookup = sampling->lookup;
    const Texture *texture = &sampling->texture;
    Value level = TEXTURE_FIELD(texture, min_level);
    if (lookup->level || lookup->gradients[0][0]) {
        Value asked = lookup->level
                          ? real_to_i32(ir, real_scale(ir, real_tame(ir, lookup->level, MAX_LEVEL), TEXTURE_ONE))
                          : texture_gradient_level(texture, lookup);
        asked = ir_add(ir, asked, TEXTURE_FIELD(texture, level_bias));
        level = bits_max(ir, bits_min(ir, asked, TEXTURE_FIELD(texture, max_level), true), level, true);
    }
    Value nearest = ir_and_by(ir, ir_add_by(ir, level, TEXTURE_ONE / 2), -TEXTURE_ONE);
    return ir_select(ir, TEXTURE_TEST(texture, blends_levels), level, nearest);
}

static void sample(Sampling *sampling)
{
    const Ir *ir = sampling->ir;
    const Texture *texture = &sampling->texture;
    Value is_linear = ir_and(ir, SAMPLER_TEST(texture, is_linear), TEXTURE_TEST(texture, can_filter));
    Value blends = TEXTURE_TEST(texture, blends_levels), is_filtered = ir_or(ir, is_linear, blends);
    Value detail = level_of_detail(sampling);
    for (unsigned channel = 0; channel < CHANNEL_COUNT; channel++)
        sampling->filters[channel] = filter_open(ir, channel);

    Twice levels = begin_twice(ir);
    Value rounded = ir_add(ir, detail, ir_select(ir, levels.is_second, ir_i32(ir, TEXTURE_ONE - 1), ir_i32(ir, 0)));
    Visit visit = visit_level(sampling, ir_lshr_by(ir, rounded, TEXTURE_FRACTION_BITS), is_linear);
    LLVMBasicBlockRef next = ir_if(ir, is_filtered);
    Weight whole = {ir_i32(ir, TEXTURE_ONE), ir_constant(ir->i1, true)};
    Weight total = choose_weight(ir, levels.is_second, whole, ir_and_by(ir, detail, TEXTURE_ONE - 1));
    add_level(sampling, &visit, total, ir_not(ir, levels.is_second), is_linear);
    next = otherwise(ir, next);
    read_nearest(sampling, &visit);
    ir_continue_in(ir, next);
    end_twice(ir, levels, blends);

    next = ir_if(ir, is_filtered);
    for (unsigned channel = 0; channel < CHANNEL_COUNT; channel++) {
        if (wants(sampling, channel))
            variable_set(ir, sampling->results[channel], filter_result(texture, sampling->filters[channel]));
    }
    ir_continue_in(ir, next);
}

/* ---- tld4 ---- */

/* A cube's missing corner is the filtered mean of the other three. Integers take the face's own texel. */
static void fill_missing_corner(const Sampling *sampling, const Footprint *footprint, unsigned channel,
                                const Value *raw, Value *values)
{
    const Ir *ir = sampling->ir;
    const Texture *texture = &sampling->texture;
    Weight weights[FOOTPRINT];
    Value own = values[0];
    for (unsigned i = 0; i < FOOTPRINT; i++) {
        weights[i] = (Weight){ir_select(ir, footprint->is_missing[i], ir_i32(ir, TEXTURE_ONE), ir_i32(ir, 0)),
                              footprint->is_missing[i]};
        own = ir_select(ir, footprint->is_opposite[i], values[i], own);
    }
    Value mean = variable_from(ir, own);
    LLVMBasicBlockRef next =
        ir_if(ir, ir_and(ir, TEXTURE_TEST(texture, is_seamless), TEXTURE_TEST(texture, can_filter)));
    share_missing_weight(ir, footprint, weights);
    Filter filter = filter_open(ir, channel);
    filter_add(texture, filter, raw, weights, ir_constant(ir->i1, true));
    variable_set(ir, mean, filter_result(texture, filter));
    ir_continue_in(ir, next);
    for (unsigned i = 0; i < FOOTPRINT; i++)
        values[i] = ir_select(ir, footprint->is_missing[i], variable_get(ir, mean), values[i]);
}

static void gather(Sampling *sampling)
{
    static const unsigned order[] = {2, 3, 1, 0};
    const Ir *ir = sampling->ir;
    unsigned channel = (unsigned)__builtin_ctz(sampling->lookup->channels);
    Visit visit = visit_level(sampling, ir_i32(ir, 0), ir_constant(ir->i1, true));
    Footprint footprint = open_footprint(sampling, &visit, ir_constant(ir->i1, false));
    Value raw[FOOTPRINT], values[FOOTPRINT];
    LLVMBasicBlockRef next = texels_if_channel(&footprint.reader, channel, raw);
    memcpy(values, raw, sizeof values);
    texels_decode(&sampling->texture, channel, values, FOOTPRINT);
    if (sampling->is_cube)
        fill_missing_corner(sampling, &footprint, channel, raw, values);
    for (unsigned i = 0; i < FOOTPRINT; i++)
        variable_set(ir, sampling->results[i], values[order[i]]);
    ir_continue_in(ir, next);
}

/* ---- The function ---- */

/* The bit of the descriptor's `answers` that the lookup needs. CUDA cannot make a texture with several samples. */
static unsigned needed_answer(const Lookup *lookup)
{
    Geometry geometry = lookup->geometry;
    if (geometry.kind != GEOMETRY_PLAIN)
        return geometry.kind == GEOMETRY_CUBE ? ANSWERS_CUBES : 0;
    if (geometry.coordinate_count > 1)
        return geometry.coordinate_count == 2 ? ANSWERS_PLANES : ANSWERS_VOLUME;
    return lookup->has_integer_coordinates ? ANSWERS_ROW : geometry.is_layered ? ANSWERS_ROWS : ANSWERS_PLANES;
}

static void build_sampler(Lowering *lowering, const Lookup *lookup)
{
    const Ir *ir = lowering->ir;
    Sampling sampling = {ir, texture_open(lowering, lookup->address.handle, lookup->address.sampler), lookup,
                         .is_cube = needed_answer(lookup) == ANSWERS_CUBES,
                         .is_volume = needed_answer(lookup) == ANSWERS_VOLUME};
    for (unsigned i = 0; i < CHANNEL_COUNT; i++)
        sampling.results[i] = variable_from(ir, ir_i32(ir, 0));
    /* The null handle reads as zeros too. */
    LLVMBasicBlockRef done = ir_if(ir, ir_compare_with(ir, LLVMIntNE, lookup->address.handle, 0));
    Value answers = ir_and_by(ir, TEXTURE_FIELD(&sampling.texture, answers), needed_answer(lookup));
    LLVMBasicBlockRef next = ir_if(ir, ir_compare_with(ir, LLVMIntNE, answers, 0));
    if (lookup->has_integer_coordinates) {
        fetch(&sampling);
    } else {
        find_plane(&sampling);
        (lookup->gathers ? gather : sample)(&sampling);
    }
    ir_continue_in(ir, next);
    ir_continue_in(ir, done);
    Value results = LLVMGetPoison(LLVMArrayType2(ir->i32, CHANNEL_COUNT));
    for (unsigned i = 0; i < CHANNEL_COUNT; i++)
        results = LLVMBuildInsertValue(ir->builder, results, variable_get(ir, sampling.results[i]), i, "");
    LLVMBuildRet(ir->builder, results);
}

/* The places in a lookup of the values that it has, which are the function's parameters. */
typedef struct Inputs {
    Value *places[MAX_INPUTS];
    unsigned count;
    unsigned present; /* a bit for each value that a lookup can have */
} Inputs;

static void add_input(Inputs *inputs, Value *place)
{
    inputs->present = inputs->present << 1 | (*place != NULL);
    if (*place)
        inputs->places[inputs->count++] = place;
}

static Inputs list_inputs(Lookup *lookup)
{
    Inputs inputs = {0};
    add_input(&inputs, &lookup->address.handle);
    add_input(&inputs, &lookup->address.sampler);
    add_input(&inputs, &lookup->address.layer);
    add_input(&inputs, &lookup->level);
    for (unsigned axis = 0; axis < 3; axis++) {
        add_input(&inputs, &lookup->address.coordinates[axis]);
        add_input(&inputs, &lookup->offsets[axis]);
        add_input(&inputs, &lookup->gradients[0][axis]);
        add_input(&inputs, &lookup->gradients[1][axis]);
    }
    return inputs;
}

/* Like all functions of the lowering, it takes integers. */
static Value define_sampler(Lowering *lowering, const char *name, Lookup lookup)
{
    const Ir *ir = lowering->ir;
    Inputs inputs = list_inputs(&lookup);
    LLVMTypeRef types[MAX_INPUTS];
    for (unsigned i = 0; i < inputs.count; i++)
        types[i] = ir_integer_type(ir, bits_width(*inputs.places[i]));
    LLVMTypeRef type = LLVMFunctionType(LLVMArrayType2(ir->i32, CHANNEL_COUNT), types, inputs.count, false);
    Value function = LLVMAddFunction(ir->module, name, type);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    ir_add_attribute(function, "nounwind");
    ir_add_attribute(function, "null_pointer_is_valid");
    ir_add_text_attribute(function, "no-builtins", "");

    LLVMBasicBlockRef caller = LLVMGetInsertBlock(ir->builder);
    LLVMPositionBuilderAtEnd(ir->builder, LLVMAppendBasicBlockInContext(ir->context, function, ""));
    ir_continue_in(ir, ir_block(ir));
    for (unsigned i = 0; i < inputs.count; i++)
        *inputs.places[i] = ir_bitcast(ir, LLVMGetParam(function, i), LLVMTypeOf(*inputs.places[i]));
    build_sampler(lowering, &lookup);
    LLVMPositionBuilderAtEnd(ir->builder, caller);
    return function;
}

void texture_look_up(Lowering *lowering, const Lookup *lookup, Value *results)
{
    const Ir *ir = lowering->ir;
    Lookup copy = *lookup;
    Inputs inputs = list_inputs(&copy);
    const char *kind = lookup->gathers ? "gather" : lookup->has_integer_coordinates ? "fetch" : "sample";
    const char *name = arena_printf(lowering->arena, "gpulink.texture.%s.%x.%x.%x", kind, needed_answer(lookup),
                                    lookup->channels, inputs.present);
    Value function = LLVMGetNamedFunction(ir->module, name), arguments[MAX_INPUTS];
    if (!function)
        function = define_sampler(lowering, name, *lookup);
    for (unsigned i = 0; i < inputs.count; i++)
        arguments[i] = ir_bits(ir, *inputs.places[i]);
    Value call = ir_call_function(ir, function, arguments, inputs.count);
    for (unsigned i = 0; i < CHANNEL_COUNT; i++)
        results[i] = LLVMBuildExtractValue(ir->builder, call, i, "");
}
