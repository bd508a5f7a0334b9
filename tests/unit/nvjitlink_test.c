/* The NVIDIA target over a table of functions that plays nvJitLink, so it needs no CUDA. */
#include "jobs/nvjitlink.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static struct {
    char options[512];
    const char *errors; /* what the error log holds once an input has been added */
    int add_result, create_result;
    size_t added, completed, destroyed;
} fake;

static int create(void **handle, uint32_t count, const char *const *options)
{
    for (uint32_t i = 0; i < count; i++)
        snprintf(fake.options + strlen(fake.options), sizeof fake.options - strlen(fake.options), "%s%s", i ? " " : "",
                 options[i]);
    *handle = &fake;
    return fake.create_result;
}

static int destroy(void **handle)
{
    *handle = NULL;
    fake.destroyed++;
    return 0;
}

static int add_data(void *handle, int type, const void *data, size_t size, const char *name)
{
    (void)handle, (void)name;
    assert_int_equal(type, 2);
    assert_int_equal(strlen(data) + 1, size);
    fake.added++;
    return fake.add_result;
}

static int complete(void *handle)
{
    (void)handle;
    fake.completed++;
    return 0;
}

static const char *error_text(void)
{
    return fake.added && fake.errors ? fake.errors : "";
}

static int error_log_size(void *handle, size_t *size)
{
    (void)handle;
    *size = strlen(error_text()) + 1;
    return 0;
}

static int error_log(void *handle, char *text)
{
    (void)handle;
    memcpy(text, error_text(), strlen(error_text()) + 1);
    return 0;
}

static int four_bytes(void *handle, size_t *size)
{
    (void)handle;
    *size = 4;
    return 0;
}

static int cubin(void *handle, void *bytes)
{
    (void)handle;
    memset(bytes, 'x', 4);
    return 0;
}

static int no_bytes(void *handle, size_t *size)
{
    (void)handle;
    *size = 0;
    return 0;
}

static gpulink_status run(unsigned major, unsigned minor, gpulink_log *log, Buffer *output)
{
    Nvjitlink library = {major,      minor, create,         destroy,   add_data, complete,
                         four_bytes, cubin, error_log_size, error_log, no_bytes, error_log};
    JobOption options[] = {{"target", "sm_90"}, {"max_registers", "32"}};
    JobInput inputs[] = {{"one", bytes_of_string(".version 8.0")}, {"two", bytes_of_string(".version 8.0")}};
    Job job = {JOB_COMPILE_PTX, options, COUNT_OF(options), inputs, COUNT_OF(inputs)};
    return nvjitlink_run(&library, &job, 4, log, output);
}

static int reset(void **state)
{
    (void)state;
    memset(&fake, 0, sizeof fake);
    return 0;
}

static void each_release_gets_the_options_that_it_knows(void **state)
{
    Buffer output = {0};
    assert_int_equal(run(13, 0, NULL, &output), GPULINK_OK);
    assert_string_equal(
        fake.options,
        "-arch=sm_90 -no-cache -Xptxas=--split-compile=4 -maxrregcount=32 -Xptxas=--override-directive-values");
    assert_string_equal(buffer_text(&output), "xxxx");
    reset(state);
    assert_int_equal(run(12, 3, NULL, &output), GPULINK_OK);
    assert_string_equal(fake.options, "-arch=sm_90 -maxrregcount=32");
    assert_int_equal(fake.destroyed, 1);
    buffer_free(&output);
}

static void a_failed_input_ends_the_link(void **state)
{
    (void)state;
    fake.add_result = 4;
    fake.errors = "ptxas application ptx input, line 6; error   : Bad thing\n"
                  "ptxas fatal   : Ptx assembly aborted due to errors\n"
                  "ERROR NVJITLINK_ERROR_PTX_COMPILE: JIT the PTX (one)\n";
    gpulink_log *log = gpulink_log_create();
    Buffer output = {0};
    assert_int_equal(run(13, 0, log, &output), GPULINK_ERROR_INVALID_CODE);
    assert_string_equal(gpulink_log_text(log), "one:6: error: ptxas: Bad thing\n");
    assert_true(fake.added == 1 && fake.completed == 0 && fake.destroyed == 1 && output.size == 0);
    gpulink_log_free(log);
}

static void a_failure_without_a_log_is_still_explained(void **state)
{
    gpulink_log *log = gpulink_log_create();
    Buffer output = {0};
    fake.add_result = 6;
    assert_int_equal(run(13, 0, log, &output), GPULINK_ERROR_COMPILER);
    reset(state);
    fake.create_result = 17;
    assert_int_equal(run(13, 0, log, &output), GPULINK_ERROR_UNSUPPORTED);
    assert_string_equal(gpulink_log_text(log), "one: error: nvJitLink 13.0 failed with code 6\n"
                                               "error: nvJitLink 13.0 cannot compile for sm_90\n");
    gpulink_log_free(log);
}

/* The versions were found by trying each release of the library. */
static void newest_ptx_of_each_release(void **state)
{
    (void)state;
    static const unsigned releases[][3] = {{12, 0, 80}, {12, 5, 85}, {12, 6, 85},
                                           {12, 8, 87}, {12, 9, 88}, {13, 0, 90}};
    for (size_t i = 0; i < COUNT_OF(releases); i++)
        assert_int_equal(nvjitlink_newest_ptx(&(Nvjitlink){releases[i][0], releases[i][1]}), releases[i][2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(each_release_gets_the_options_that_it_knows, reset),
        cmocka_unit_test_setup(a_failed_input_ends_the_link, reset),
        cmocka_unit_test_setup(a_failure_without_a_log_is_still_explained, reset),
        cmocka_unit_test(newest_ptx_of_each_release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
