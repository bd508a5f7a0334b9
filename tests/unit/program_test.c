/* Lazy programs: which kernels share a slice, what moves when the host asks for a variable, and what fails alone. */
#include "session/program.h"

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
#define TEXTURE "tex.1d.v4.u32.s32 {%r, %r, %r, %r}, [%a, {%r}]; "

static Program *open_text(const char *text, gpulink_log *log)
{
    Program *program;
    gpulink_input input = {text, strlen(text), "a.ptx"};
    assert_int_equal(program_open(&input, 1, "cpu", (const char *[]){"cache=off", NULL}, log, &program), GPULINK_OK);
    return program;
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

/* The groups before and after the host asks for the first variable. */
static void check_grouping(const char *text, const char *before, const char *after)
{
    Program *program = open_text(text, NULL);
    assert_groups(program, before);
    if (after) {
        size_t slice = program_expose_variable(program, 0);
        assert_int_equal(program_kernel_slice(program, 0), slice);
        assert_groups(program, after);
    }
    program_free(program);
}

static void functions_and_shared_memory_are_copied(void **state)
{
    (void)state;
    check_grouping(HEADER ".shared .u32 s;\n" FUNCTION("f", "st.shared.u32 [s], %r;") KERNEL("a", "call f;")
                       KERNEL("b", "call f;"),
                   "ab", NULL);
}

static void written_variables_join(void **state)
{
    (void)state;
    check_grouping(HEADER ".global .u32 v, w;\n" FUNCTION("f", WRITE("v")) KERNEL("a", "call f;")
                       KERNEL("b", READ("v") READ("w")) KERNEL("c", "") KERNEL("d", READ("w")),
                   "aaca", "aaca");
    check_grouping(HEADER ".global .u32 v[4];\n" KERNEL("a", READ("v"))
                       KERNEL("b", "mov.u64 %a, v; add.u64 %b, %a, 4; atom.global.inc.u32 %r, [%b], 1;"),
                   "aa", "aa");
    check_grouping(HEADER FUNCTION("f", ".global .u32 own; " WRITE("own")) KERNEL("a", "call f;")
                       KERNEL("b", "call f;"),
                   "aa", NULL);
}

static void read_only_variables_are_copied_until_the_host_asks(void **state)
{
    (void)state;
    check_grouping(HEADER ".global .u32 v[4];\n" KERNEL("a", READ("v")) KERNEL("b", "")
                       KERNEL("c", "mov.u64 %a, v; add.u64 %b, %a, 4; " READ("%b") "ld.param.u64 %a, [out];"),
                   "abc", "aba");
    check_grouping(HEADER ".const .u32 c;\n" KERNEL("a", "ld.const.u32 %r, [c];") KERNEL("b", "ld.const.u32 %r, [c];"),
                   "ab", "aa");
}

static void escaping_addresses_join(void **state)
{
    (void)state;
    check_grouping(HEADER ".global .u32 v;\n" KERNEL("a", READ("v")) KERNEL("b", PUBLISH("v")), "aa", "aa");
    check_grouping(HEADER ".global .u32 v;\n.global .u64 p = v;\n" KERNEL("a", READ("v")) KERNEL("b", READ("p")), "aa",
                   "aa");
    check_grouping(HEADER ".global .u32 v;\n.func f(.param .u64 p) { ret; }\n" KERNEL("a", READ("v"))
                       KERNEL("b", "mov.u64 %a, v; { .param .u64 p; st.param.u64 [p], %a; call f, (p); }"),
                   "aa", "aa");
    check_grouping(HEADER ".const .u32 c;\n" KERNEL("a", PUBLISH("c"))
                       KERNEL("b", "ld.param.u64 %a, [out]; ld.const.u32 %r, [%a];") KERNEL("idle", ""),
                   "aac", "aac");
}

static void formats_of_printf_do_not_join(void **state)
{
    (void)state;
#define PRINT                                                                                                          \
    "cvta.global.u64 %a, text; { .param .b64 f, v; .param .b32 n; st.param.b64 [f], %a; call (n), vprintf, (f, v); }"
    check_grouping(
        HEADER
        ".global .u8 text[2] = {33};\n.extern .func (.param .b32 n) vprintf(.param .b64 f, .param .b64 v);\n" KERNEL(
            "a", PRINT) KERNEL("b", PRINT),
        "ab", "aa");
}

static void function_pointers_join(void **state)
{
    (void)state;
    check_grouping(HEADER FUNCTION("f", "") KERNEL("a", PUBLISH("f")) KERNEL("b", CALL_THROUGH_POINTER)
                       KERNEL("c", "call f;"),
                   "aac", NULL);
    check_grouping(HEADER FUNCTION("f", "") ".global .u64 table = f;\n" KERNEL("a", CALL_THROUGH_POINTER)
                       KERNEL("b", ""),
                   "ab", "ab");
}

static void a_kernel_fails_alone(void **state)
{
    (void)state;
    gpulink_log *log = gpulink_log_create();
    Program *program = open_text(HEADER KERNEL("good", "") KERNEL("bad", TEXTURE), log);
    Bytes image;
    assert_int_equal(program_slice_image(program, program_kernel_slice(program, 1), log, &image),
                     GPULINK_ERROR_UNSUPPORTED);
    assert_string_equal(gpulink_log_get(log, 0)->file, "a.ptx");
    assert_int_equal(gpulink_log_get(log, 0)->line, 5);
    assert_int_equal(program_slice_image(program, program_kernel_slice(program, 0), log, &image), GPULINK_OK);
    assert_memory_equal(image.data, "\177ELF", 4);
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
    Bytes images[16];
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
        assert_true(race.images[i].size > 0);
        assert_ptr_equal(race.images[i].data, race.images[i % 2].data);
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
        cmocka_unit_test(written_variables_join),
        cmocka_unit_test(read_only_variables_are_copied_until_the_host_asks),
        cmocka_unit_test(escaping_addresses_join),
        cmocka_unit_test(formats_of_printf_do_not_join),
        cmocka_unit_test(function_pointers_join),
        cmocka_unit_test(a_kernel_fails_alone),
        cmocka_unit_test(lines_of_a_slice_lead_back_to_the_source),
        cmocka_unit_test(threads_get_one_image),
        cmocka_unit_test(only_the_given_bytes_are_read),
        cmocka_unit_test(a_lazy_image_keeps_its_options_and_survives_cutting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
