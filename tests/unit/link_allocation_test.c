/* Fails each allocation of a link in turn: of the heap, and of the arenas, which mostly hide theirs. Every run must
 * give the right bytes or an error about memory, and leak nothing. The program is linked with --wrap for these. */
#include "cache/cache.h"
#include "jobs/nvjitlink.h"
#include "pipeline/program.h"

#include <gpulink/offload.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

static atomic_long allocations, doomed = -1, live_blocks;

static bool is_doomed(void)
{
    return allocations++ == doomed;
}

static void *counted(void *block)
{
    live_blocks += block != NULL;
    return block;
}

void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size)
{
    return is_doomed() ? NULL : counted(__real_malloc(size));
}

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size)
{
    return is_doomed() ? NULL : counted(__real_calloc(count, size));
}

void *__real_realloc(void *block, size_t size);
void *__wrap_realloc(void *block, size_t size)
{
    return is_doomed() ? NULL : block ? __real_realloc(block, size) : counted(__real_realloc(NULL, size));
}

void __real_free(void *block);
void __wrap_free(void *block)
{
    live_blocks -= block != NULL;
    __real_free(block);
}

static Arena *unless_doomed(Arena *arena)
{
    if (is_doomed())
        arena_fail(arena, GPULINK_ERROR_OUT_OF_MEMORY);
    return arena;
}

void *__real_arena_alloc(Arena *arena, size_t count, size_t size);
void *__wrap_arena_alloc(Arena *arena, size_t count, size_t size)
{
    return __real_arena_alloc(unless_doomed(arena), count, size);
}

void *__real_arena_copy(Arena *arena, const void *data, size_t size);
void *__wrap_arena_copy(Arena *arena, const void *data, size_t size)
{
    return __real_arena_copy(unless_doomed(arena), data, size);
}

void *__real_arena_grow(Arena *arena, const void *items, size_t *capacity, size_t item_size);
void *__wrap_arena_grow(Arena *arena, const void *items, size_t *capacity, size_t item_size)
{
    return __real_arena_grow(unless_doomed(arena), items, capacity, item_size);
}

/* ---- What is linked ---- */

#define HEADER ".version 8.0\n.target sm_80\n.address_size 64\n"

static const char kernels[] = HEADER ".extern .func (.param .b32 r) f(.param .b32 x);\n.global .u32 v = 1;\n"
                                     ".visible .entry a() { .reg .b32 %r; ld.global.u32 %r, [v];\n"
                                     "{ .param .b32 x, r; st.param.b32 [x], %r; call (r), f, (x); } ret; }\n"
                                     ".visible .entry b() { ret; }\n";
static const char library[] =
    HEADER ".global .u32 v;\n.visible .func (.param .b32 r) f(.param .b32 x) { .reg .b32 %r;\n"
           "ld.param.b32 %r, [x]; st.global.u32 [v], %r; st.param.b32 [r], %r; ret; }\n";
static const gpulink_input inputs[] = {{kernels, sizeof kernels - 1, "a.ptx"}, {library, sizeof library - 1, "b.ptx"}};

typedef struct Scenario {
    gpulink_status (*run)(const struct Scenario *scenario, gpulink_log *log, CacheKey *result);
    const char *target;
    const char *option;
    size_t input_count;
    gpulink_status status; /* when memory lasts */
} Scenario;

static gpulink_status link_whole(const Scenario *scenario, gpulink_log *log, CacheKey *result)
{
    gpulink_image *image;
    const char *options[] = {"threads=1", scenario->option, NULL};
    gpulink_status status = gpulink_link(inputs, scenario->input_count, scenario->target, options, log, &image);
    assert_int_equal(image != NULL, status == GPULINK_OK);
    *result = key_add(*result, (Bytes){gpulink_image_data(image), gpulink_image_size(image)});
    gpulink_image_free(image);
    return status;
}

static gpulink_status load_lazily(const Scenario *scenario, gpulink_log *log, CacheKey *result)
{
    Program *program;
    gpulink_status status = program_open(inputs, scenario->input_count, scenario->target, NULL, log, &program);
    Buffer none = {0}, *image = &none;
    if (status == GPULINK_OK)
        status = program_slice_image(program, program_kernel_slice(program, 1), log, &image);
    *result = key_add(*result, buffer_bytes(image));
    program_free(program);
    return status;
}

static const char ir[] = "target triple = \"nvptx64\"\ndefine ptx_kernel void @k(i32 %x) { ret void }";

static gpulink_input input_of(const gpulink_image *image)
{
    return (gpulink_input){gpulink_image_data(image), gpulink_image_size(image), "step"};
}

static gpulink_status offload_and_extract(const Scenario *scenario, gpulink_log *log, CacheKey *result)
{
    const char *const options[] = {"threads=1", "handles=k_", scenario->option, NULL};
    gpulink_image *images[5] = {0};
    gpulink_contents *contents = NULL;
    gpulink_input step = {ir, sizeof ir - 1}, host = {"; empty", strlen("; empty")};
    gpulink_status status = gpulink_map(&step, NULL, log, &images[0]);
    step = input_of(images[0]);
    status = status ? status : gpulink_bundle(&step, 1, "sm_80", NULL, log, &images[1]);
    step = input_of(images[1]);
    status = status ? status : gpulink_embed(&host, &step, NULL, log, &images[2]);
    step = input_of(images[2]);
    status = status ? status : gpulink_wrap(&step, 1, scenario->target, options, log, &images[3]);
    step = input_of(images[3]);
    status = status ? status : gpulink_contents_open(&step, NULL, log, &contents);
    status = status ? status : gpulink_contents_extract(contents, 0, log, &images[4]);
    *result = key_add(*result, (Bytes){gpulink_image_data(images[4]), gpulink_image_size(images[4])});
    gpulink_contents_free(contents);
    for (size_t i = 0; i < COUNT_OF(images); i++)
        gpulink_image_free(images[i]);
    return status;
}

static void clear_cache(void)
{
    assert_int_equal(gpulink_cache_clear(NULL), GPULINK_OK);
}

/* The pool has a block for each worker, and a failure may cost it its one worker. */
static long count_live_blocks(void)
{
    job_prepare_worker(NULL);
    return live_blocks;
}

static void fail_each_allocation(const Scenario *scenario, bool is_cold)
{
    gpulink_log *log = gpulink_log_create();
    CacheKey right = {0};
    assert_int_equal(scenario->run(scenario, NULL, &right), scenario->status);
    size_t failures = 0;
    for (long point = 0, made = 1; point < made; point++) {
        if (is_cold)
            clear_cache();
        long live_before = count_live_blocks();
        CacheKey result = {0};
        allocations = 0;
        doomed = point;
        gpulink_status status = scenario->run(scenario, log, &result);
        doomed = -1;
        made = allocations + (allocations > point);
        if (status == scenario->status) {
            assert_memory_equal(&result, &right, sizeof right);
        } else {
            assert_int_equal(status, GPULINK_ERROR_OUT_OF_MEMORY);
            assert_non_null(strstr(gpulink_log_text(log), "out of memory"));
            failures++;
        }
        gpulink_log_clear(log);
        assert_int_equal(count_live_blocks(), live_before);
    }
    assert_true(failures > 5);
    gpulink_log_free(log);
}

static void linking_to_text(void **state)
{
    (void)state;
    fail_each_allocation(&(Scenario){link_whole, "sm_90", "emit=ptx", 2}, true);
    fail_each_allocation(&(Scenario){link_whole, "cpu", "emit=lazy", 2}, true);
}

static void reporting_an_error(void **state)
{
    (void)state;
    fail_each_allocation(&(Scenario){link_whole, "cpu", NULL, 1, GPULINK_ERROR_LINK}, true);
}

static void linking_a_bundle(void **state)
{
    (void)state;
    fail_each_allocation(&(Scenario){link_whole, "gfx1100,cpu", NULL, 2}, false);
}

static void linking_through_workers(void **state)
{
    (void)state;
    fail_each_allocation(&(Scenario){link_whole, "gfx1100", NULL, 2}, true);
}

static void linking_through_nvjitlink(void **state)
{
    (void)state;
    Nvjitlink table;
    if (nvjitlink_open(getenv("GPULINK_NVJITLINK"), NULL, &table) != GPULINK_OK) {
        print_message("skipped: nvJitLink is not installed\n");
        skip();
    }
    fail_each_allocation(&(Scenario){link_whole, "sm_90", "isolate=off", 2}, true);
}

static void loading(void **state)
{
    (void)state;
    fail_each_allocation(&(Scenario){load_lazily, "gfx1100", NULL, 2}, true);
    fail_each_allocation(&(Scenario){load_lazily, "gfx1100", NULL, 2}, false);
}

static void offloading(void **state)
{
    (void)state;
    fail_each_allocation(&(Scenario){offload_and_extract, "gfx1100", "runtime=hip"}, false);
}

int main(void)
{
    char folder[] = "cache-XXXXXX";
    if (!mkdtemp(folder) || setenv("GPULINK_CACHE", folder, true) != 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linking_to_text),
        cmocka_unit_test(reporting_an_error),
        cmocka_unit_test(linking_a_bundle),
        cmocka_unit_test(linking_through_workers),
        cmocka_unit_test(linking_through_nvjitlink),
        cmocka_unit_test(loading),
        cmocka_unit_test(offloading),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gpulink_cache_clear(NULL);
    rmdir(folder);
    return failures;
}
