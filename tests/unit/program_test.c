/* Lazy programs: which kernels share a slice, which variables the device allocates, and what fails alone. */
#include "pipeline/program.h"

#include "base/parallel.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define HEADER ".version 8.0\n.target sm_80\n.address_size 64\n"
#define REGISTERS ".reg .b32 %r; .reg .b64 %a, %b; "
#define KERNEL(name, body) ".visible .entry " name "(.param .u64 out) { " REGISTERS body " ret; }\n"
#define FUNCTION(name, body) ".func " name "() { " REGISTERS body " ret; }\n"
#define READ(variable) "ld.global.u32 %r, [" variable "]; "
#define WRITE(variable) "st.global.u32 [" variable "], %r; "
#define PUBLISH(what) "mov.u64 %a, " what "; ld.param.u64 %b, [out]; st.global.u64 [%b], %a; "
#define CALL_THROUGH_POINTER "ld.param.u64 %a, [out]; any: .callprototype _ (); call %a, (), any; "
#define UNSUPPORTED "cvta.global.u32 %r, %r; "

static Program *open_for(const char *target, const char *text, gpulink_log *log)
{
    Program *program;
    gpulink_input input = {text, strlen(text), "a.ptx"};
    assert_int_equal(program_open(&input, 1, target, (const char *[]){"cache=off", NULL}, log, &program), GPULINK_OK);
    return program;
}

static Program *open_text(const char *text, gpulink_log *log)
{
    return open_for("cpu", text, log);
}

/* `groups` has a letter for each kernel; kernels share a slice if and only if they share a letter. */
static void assert_groups(const Program *program, const char *groups)
{
    assert_int_equal(program_description(program)->kernels.count, strlen(groups));
    for (size_t i = 0; groups[i]; i++) {
        for (size_t j = 0; j < i; j++)
            assert_int_equal(program_kernel_slice(program, i) == program_kernel_slice(program, j),
                             groups[i] == groups[j]);
    }
}

static void check_grouping(const char *target, const char *text, const char *groups, size_t region_count)
{
    Program *program = open_for(target, text, NULL);
    assert_groups(program, groups);
    assert_int_equal(program_regions(program)->count, region_count);
    program_free(program);
}

static void functions_and_shared_memory_are_copied(void **state)
{
    (void)state;
    check_grouping("cpu",
                   HEADER ".shared .u32 s;\n" FUNCTION("f", "st.shared.u32 [s], %r;") KERNEL("a", "call f;")
                       KERNEL("b", "call f;"),
                   "ab", 0);
}

static void global_variables_join_no_kernels(void **state)
{
    (void)state;
    static const char text[] = HEADER ".global .u32 v, w;\n.global .u64 p = v;\n" FUNCTION("f", WRITE("v"))
        KERNEL("a", "call f;") KERNEL("b", READ("v") READ("w")) KERNEL("c", PUBLISH("w")) KERNEL("d", READ("p"));
    check_grouping("cpu", text, "abcd", 3);
    check_grouping("sm_90", text, "abcd", 3);
}

static void a_variable_that_a_function_declares_joins_its_callers(void **state)
{
    (void)state;
    check_grouping(
        "cpu", HEADER FUNCTION("f", ".global .u32 own; " WRITE("own")) KERNEL("a", "call f;") KERNEL("b", "call f;"),
        "aa", 0);
}

static void constants_join_kernels_only_on_nvidia(void **state)
{
    (void)state;
    static const char text[] = HEADER ".const .u32 c, other;\n" KERNEL("a", PUBLISH("c"))
        KERNEL("b", "ld.param.u64 %a, [out]; ld.const.u32 %r, [%a];") KERNEL("idle", "");
    check_grouping("cpu", text, "abc", 1);
    check_grouping("sm_90", text, "aac", 0);
}

static void function_pointers_join(void **state)
{
    (void)state;
    check_grouping("cpu",
                   HEADER FUNCTION("f", "") KERNEL("a", PUBLISH("f")) KERNEL("b", CALL_THROUGH_POINTER)
                       KERNEL("c", "call f;"),
                   "aac", 0);
    check_grouping("cpu",
                   HEADER FUNCTION("f", "") ".global .u64 table = f;\n.global .u64 p = table;\n" KERNEL(
                       "a", CALL_THROUGH_POINTER) KERNEL("b", "") KERNEL("c", READ("p")),
                   "aba", 0);
}

static void a_kernel_that_cannot_run_joins_no_other(void **state)
{
    (void)state;
    check_grouping("cpu",
                   HEADER KERNEL("bad", CALL_THROUGH_POINTER UNSUPPORTED) KERNEL("a", CALL_THROUGH_POINTER)
                       KERNEL("b", CALL_THROUGH_POINTER),
                   "xaa", 0);
}

static void a_kernel_fails_alone(void **state)
{
    (void)state;
    gpulink_log *log = gpulink_log_create();
    Program *program = open_text(HEADER KERNEL("good", "") KERNEL("bad", UNSUPPORTED), log);
    Buffer *image;
    assert_int_equal(program_slice_image(program, program_kernel_slice(program, 1), log, &image),
                     GPULINK_ERROR_UNSUPPORTED);
    assert_string_equal(gpulink_log_get(log, 0)->file, "a.ptx");
    assert_int_equal(gpulink_log_get(log, 0)->line, 5);
    assert_int_equal(program_slice_image(program, program_kernel_slice(program, 0), log, &image), GPULINK_OK);
    assert_memory_equal(image->data, "\177ELF", 4);
    program_free(program);
    gpulink_log_free(log);
}

static void lines_of_a_slice_lead_back_to_the_source(void **state)
{
    (void)state;
    Program *program =
        open_text(HEADER KERNEL("first", "") ".entry second()\n{\n.loc 1 42 7\ntrap;\n}\n.file 1 \"k.cu\"\n", NULL);
    size_t found = 0;
    for (uint32_t line = 0; line < 20; line++) {
        Origin origin = program_origin(program, program_kernel_slice(program, 1), line);
        if (origin.ptx.line != 8)
            continue;
        found++;
        assert_string_equal(origin.source.file, "k.cu");
        assert_int_equal(origin.source.line, 42);
    }
    assert_int_equal(found, 1);
    program_free(program);
}

typedef struct Race {
    Program *program;
    Buffer *images[16];
} Race;

static void ask_for_image(void *context, size_t index)
{
    Race *race = context;
    program_slice_image(race->program, program_kernel_slice(race->program, index % 2), NULL, &race->images[index]);
}

static void threads_get_one_image(void **state)
{
    (void)state;
    Race race = {open_text(HEADER KERNEL("a", "") KERNEL("b", ""), NULL)};
    parallel_for(COUNT_OF(race.images), COUNT_OF(race.images), ask_for_image, &race);
    for (size_t i = 0; i < COUNT_OF(race.images); i++) {
        assert_true(race.images[i]->size > 0);
        assert_ptr_equal(race.images[i], race.images[i % 2]);
    }
    program_free(race.program);
}

static void a_lazy_image_keeps_its_options_and_survives_cutting(void **state)
{
    (void)state;
    const char *text = HEADER KERNEL("a", "") KERNEL("b", ""), *off[] = {"cache=off", NULL};
    gpulink_image *lazy;
    assert_int_equal(gpulink_link(&(gpulink_input){text, strlen(text)}, 1, "cpu",
                                  (const char *[]){"emit=lazy", "kernel=b", "cache=off", NULL}, NULL, &lazy),
                     GPULINK_OK);
    Program *program;
    gpulink_input input = {gpulink_image_data(lazy), gpulink_image_size(lazy)};
    assert_int_equal(program_open(&input, 1, "cpu", off, NULL, &program), GPULINK_OK);
    assert_int_equal(program_description(program)->kernels.count, 1);
    assert_string_equal(program_description(program)->kernels.items[0].name, "b");
    program_free(program);
    while (input.size--)
        assert_int_not_equal(program_open(&input, 1, "cpu", off, NULL, &program), GPULINK_OK);
    gpulink_image_free(lazy);
}

static void only_the_given_bytes_are_read(void **state)
{
    (void)state;
    const char *text = HEADER KERNEL("a", "") "nonsense", *options[] = {"emit=ptx", NULL};
    gpulink_input input = {text, strlen(text) - strlen("\nnonsense")};
    gpulink_image *image;
    assert_int_equal(gpulink_link(&input, 1, "cpu", options, NULL, &image), GPULINK_OK);
    gpulink_image_free(image);
    input.size--;
    assert_int_equal(gpulink_link(&input, 1, "cpu", options, NULL, &image), GPULINK_ERROR_INVALID_CODE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_and_shared_memory_are_copied),
        cmocka_unit_test(global_variables_join_no_kernels),
        cmocka_unit_test(a_variable_that_a_function_declares_joins_its_callers),
        cmocka_unit_test(constants_join_kernels_only_on_nvidia),
        cmocka_unit_test(a_kernel_that_cannot_run_joins_no_other),
        cmocka_unit_test(function_pointers_join),
        cmocka_unit_test(a_kernel_fails_alone),
        cmocka_unit_test(lines_of_a_slice_lead_back_to_the_source),
        cmocka_unit_test(threads_get_one_image),
        cmocka_unit_test(only_the_given_bytes_are_read),
        cmocka_unit_test(a_lazy_image_keeps_its_options_and_survives_cutting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
