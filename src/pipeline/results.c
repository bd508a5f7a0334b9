#include "pipeline/results.h"

static CacheKey add_plugin_id(CacheKey key)
{
    Buffer id = {0};
    job_plugin_build_id(NULL, &id);
    key = key_add(key, buffer_bytes(&id));
    buffer_free(&id);
    return key;
}

static bool is_all_ptx(const Inputs *inputs)
{
    VECTOR_EACH (input, *inputs) {
        if (container_identify(input->bytes) != CONTENT_PTX)
            return false;
    }
    return true;
}

void results_open(Build *build)
{
    if (!cache_is_on(&build->request->cache))
        return;
    CacheKey key = key_add_string(toolchain_library_key(), build->target->name);
    VECTOR_EACH (option, build->options->shaping) {
        if (option->value)
            key = key_add_string(key_add_string(key, option->name), option->value);
    }
    key = key_add_number(key, build->inputs.count);
    VECTOR_EACH (input, build->inputs)
        key = key_add(key, input->bytes);
    /* Anything but PTX may hold several forms to choose from, or IR, which the plugin compiles even for NVIDIA. */
    build->inputs_key =
        is_all_ptx(&build->inputs) ? key : add_plugin_id(key_add_number(key, stand_in_capability(build)));
}

static CacheKey key_of(const Build *build, Result result, CacheKey compiler)
{
    CacheKey key = key_add_number(key_add_number(build->inputs_key, result.kind), result.number);
    return result.kind == RESULT_INDEX ? key : key_add_key(key, compiler);
}

bool results_find(const Build *build, Result result, CacheKey compiler, Buffer *bytes)
{
    return cache_get(&build->request->cache, key_of(build, result, compiler), bytes);
}

bool results_store(const Build *build, Result result, Bytes bytes)
{
    if (!build->has_warning)
        cache_put(&build->request->cache, key_of(build, result, build->toolchain.identity), bytes);
    return !build->has_warning;
}
