/* The layer that every device shares, through device.h on the CPU: lazy modules, checked launches, streams, faults. */
#include "base/buffer.h"

#include <gpulink/device.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <pthread.h>
#include <semaphore.h>

static const char program[] =
    ".version 8.0\n.target sm_80\n.address_size 64\n"
    ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);\n"
    ".visible .const .u32 base = 10;\n"
    ".global .u8 greeting[4] = {104, 105, 10};\n"
    ".visible .entry append(.param .u64 out, .param .u32 digit) {\n"
    "  .reg .u64 a; .reg .u32 old, b, d;\n"
    "  ld.param.u64 a, [out]; ld.param.u32 d, [digit]; ld.const.u32 b, [base];\n"
    "  ld.u32 old, [a]; mad.lo.u32 old, old, b, d; st.u32 [a], old; ret; }\n"
    ".visible .entry read_base(.param .u64 out) .reqntid 1 {\n"
    "  .reg .u64 a; .reg .u32 b; ld.param.u64 a, [out]; ld.const.u32 b, [base]; st.u32 [a], b; ret; }\n"
    ".visible .entry greet() { .reg .u64 a; .reg .b32 n; cvta.global.u64 a, greeting;\n"
    "  call (n), vprintf, (a, 0); ret; }\n"
    ".visible .entry fail() {\n"
    "  trap; }\n"
    ".visible .entry undefined() { .reg .b32 v; addc.sat.s32 v, v, v; ret; }\n";

static gpulink_log *messages;
static gpulink_device *device;
static gpulink_module *module;
static uint32_t *word;

#define OK(call) assert_int_equal(call, GPULINK_OK)
#define FAILS(call, status, words)                                                                                     \
    do {                                                                                                               \
        gpulink_log_clear(messages);                                                                                   \
        assert_int_equal(call, status);                                                                                \
        assert_non_null(strstr(gpulink_log_text(messages), words));                                                    \
    } while (0)

static int open_device(void **state)
{
    (void)state;
    void *memory;
    gpulink_input input = {program, strlen(program), "test.ptx"};
    messages = gpulink_log_create();
    OK(gpulink_device_open("cpu", NULL, messages, &device));
    OK(gpulink_module_load(device, &input, 1, (const char *[]){"cache=off", NULL}, messages, &module));
    OK(gpulink_memory_allocate(device, GPULINK_MEMORY_MANAGED, sizeof *word, messages, &memory));
    word = memset(memory, 0, sizeof *word);
    return 0;
}

/* The device frees whatever the test made on it. */
static int close_device(void **state)
{
    (void)state;
    gpulink_device_free(device);
    gpulink_log_free(messages);
    return 0;
}

static gpulink_status launch(const char *name, gpulink_launch shape)
{
    gpulink_kernel *kernel;
    gpulink_status status = gpulink_module_kernel(module, name, messages, &kernel);
    return status ? status : gpulink_kernel_launch(kernel, &shape, messages);
}

static gpulink_status append(uint32_t digit, gpulink_stream *stream)
{
    return launch("append", (gpulink_launch){.stream = stream, .arguments = (void *[]){&word, &digit}});
}

static void names_and_options_are_checked(void **state)
{
    (void)state;
    gpulink_device *other;
    FAILS(gpulink_device_open("cpu:1", NULL, messages, &other), GPULINK_ERROR_NOT_FOUND, "'cpu:1'");
    FAILS(gpulink_device_open("cuda:", NULL, messages, &other), GPULINK_ERROR_NOT_FOUND, "cuda:N");
    FAILS(gpulink_device_open("cpu", (const char *[]){"fast", NULL}, messages, &other), GPULINK_ERROR_USAGE, "'fast'");
    FAILS(gpulink_device_open("hip", (const char *[]){"check", NULL}, messages, &other), GPULINK_ERROR_USAGE,
          "only the CPU");
    assert_null(other);
    FAILS(launch("absent", (gpulink_launch){0}), GPULINK_ERROR_NOT_FOUND, "'absent'");
}

static void null_is_refused_by_name(void **state)
{
    (void)state;
    gpulink_kernel *kernel;
    gpulink_module *other;
    gpulink_event *event;
    OK(gpulink_module_kernel(module, "append", messages, &kernel));
    OK(gpulink_event_create(device, messages, &event));
    FAILS(gpulink_device_wait(NULL, messages), GPULINK_ERROR_USAGE, "gpulink_device_wait was given NULL for 'device'");
    FAILS(gpulink_device_get_limit(device, GPULINK_LIMIT_HEAP_BYTES, messages, NULL), GPULINK_ERROR_USAGE, "'value'");
    FAILS(gpulink_stream_create(device, messages, NULL), GPULINK_ERROR_USAGE, "'stream'");
    FAILS(gpulink_event_record(NULL, NULL, messages), GPULINK_ERROR_USAGE, "'event'");
    FAILS(gpulink_event_elapsed(event, event, messages, NULL), GPULINK_ERROR_USAGE, "'milliseconds'");
    FAILS(gpulink_memory_allocate(device, GPULINK_MEMORY_DEVICE, 4, messages, NULL), GPULINK_ERROR_USAGE, "'address'");
    FAILS(gpulink_memory_copy(NULL, NULL, word, word, 4, messages), GPULINK_ERROR_USAGE, "'device'");
    FAILS(gpulink_module_load(device, NULL, 1, NULL, messages, &other), GPULINK_ERROR_USAGE, "an input needs");
    FAILS(gpulink_module_kernel(NULL, "append", messages, &kernel), GPULINK_ERROR_USAGE, "'module'");
    FAILS(gpulink_kernel_launch(kernel, NULL, messages), GPULINK_ERROR_USAGE, "'launch'");
    assert_null(gpulink_device_describe(NULL));
    assert_null(gpulink_kernel_describe(NULL));
    assert_null(gpulink_module_kernel_name(NULL, 0));
}

static void a_kernel_that_cannot_be_compiled_fails_alone(void **state)
{
    (void)state;
    FAILS(launch("undefined", (gpulink_launch){0}), GPULINK_ERROR_UNSUPPORTED, "test.ptx:17:");
    OK(append(4, NULL));
    OK(gpulink_device_wait(device, messages));
    assert_int_equal(*word, 4);
}

static void compiled_kernels_see_a_constant_that_the_host_changes(void **state)
{
    (void)state;
    gpulink_launch read = {.arguments = (void *[]){&word}};
    void *base;
    size_t size;
    OK(launch("read_base", read));
    OK(append(1, NULL));
    OK(gpulink_device_wait(device, messages));
    assert_int_equal(*word, 101);
    OK(gpulink_module_variable(module, "base", messages, &base, &size));
    FAILS(gpulink_memory_fill(device, NULL, base, 0, 1, size + 1, messages), GPULINK_ERROR_USAGE, "run past");
    FAILS(gpulink_memory_free(device, base, messages), GPULINK_ERROR_USAGE, "no allocation");
    OK(gpulink_memory_fill(device, NULL, base, 100, size, 1, messages));
    OK(launch("read_base", read));
    OK(append(1, NULL));
    OK(gpulink_device_wait(device, messages));
    assert_int_equal(*word, 10001);
}

static void launches_are_checked(void **state)
{
    (void)state;
    const gpulink_status too_much = GPULINK_ERROR_LAUNCH_RESOURCES;
    FAILS(launch("greet", (gpulink_launch){.block = {32, 33}}), too_much, "at most 1024 threads");
    FAILS(launch("greet", (gpulink_launch){.grid = {1, 1, 65536}}), too_much, "along z");
    FAILS(launch("greet", (gpulink_launch){.grid = {3}, .cluster = {2}}), too_much, "do not divide");
    FAILS(launch("greet", (gpulink_launch){.shared_bytes = UINT32_MAX}), too_much, "shared memory");
    FAILS(launch("greet", (gpulink_launch){.grid = {1 << 30}, .flags = GPULINK_LAUNCH_COOPERATIVE}), too_much,
          "at once");
    FAILS(launch("read_base", (gpulink_launch){.block = {2}}), too_much, "'read_base'");
    FAILS(launch("greet", (gpulink_launch){.reserved = {0, 1}}), GPULINK_ERROR_USAGE, "does not know");
    FAILS(launch("append", (gpulink_launch){.packed = &word, .packed_size = 8}), GPULINK_ERROR_USAGE,
          "argument 2 of 2");
}

static void a_launch_may_be_checked_alone(void **state)
{
    (void)state;
    gpulink_kernel *kernel;
    gpulink_launch read = {.arguments = (void *[]){&word}};
    OK(gpulink_module_kernel(module, "read_base", messages, &kernel));
    OK(gpulink_kernel_check_launch(kernel, &read, messages));
    read.block[0] = 2;
    FAILS(gpulink_kernel_check_launch(kernel, &read, messages), GPULINK_ERROR_LAUNCH_RESOURCES, "'read_base'");
    FAILS(gpulink_kernel_check_launch(kernel, &(gpulink_launch){0}, messages), GPULINK_ERROR_USAGE, "argument 1 of 1");
    OK(gpulink_device_wait(device, messages));
    assert_int_equal(*word, 0);
}

static void collect(void *buffer, const char *text, size_t size)
{
    buffer_append(buffer, text, size);
}

static void output_goes_where_it_is_sent(void **state)
{
    (void)state;
    Buffer output = {0};
    gpulink_device_set_output(device, collect, &output);
    OK(launch("greet", (gpulink_launch){.block = {2}}));
    OK(gpulink_device_wait(device, messages));
    assert_string_equal(buffer_text(&output), "hi\nhi\n");
    buffer_free(&output);
}

static void wait_for_gate(void *gate)
{
    sem_wait(gate);
}

static void events_and_streams_may_be_freed_before_their_work_has_run(void **state)
{
    (void)state;
    sem_t gate;
    gpulink_stream *first, *second;
    gpulink_event *event;
    sem_init(&gate, 0, 0);
    OK(gpulink_stream_create(device, messages, &first));
    OK(gpulink_stream_create(device, messages, &second));
    OK(gpulink_event_create(device, messages, &event));
    OK(gpulink_stream_call(device, first, wait_for_gate, &gate, messages));
    OK(append(2, first));
    OK(gpulink_event_record(event, first, messages));
    OK(gpulink_event_precede(event, second, messages));
    OK(append(3, second));
    gpulink_event_free(event);
    gpulink_stream_free(first);
    OK(append(1, NULL));
    OK(gpulink_stream_wait(device, NULL, messages));
    assert_int_equal(gpulink_stream_query(device, second, messages), GPULINK_NOT_READY);
    sem_post(&gate);
    OK(gpulink_stream_wait(device, second, messages));
    assert_int_equal(*word, 123);
    sem_destroy(&gate);
}

static void count(void *counter)
{
    ++*(unsigned *)counter;
}

enum { THREADS = 4, ROUNDS = 300 };

/* Hands a plain counter from stream to stream, so only the events keep it right. */
static void *relay(void *counter)
{
    gpulink_event *event;
    gpulink_event_create(device, NULL, &event);
    for (int round = 0; round < ROUNDS; round++) {
        gpulink_stream *stream;
        gpulink_stream_create(device, NULL, &stream);
        gpulink_event_precede(event, stream, NULL);
        gpulink_stream_call(device, stream, count, counter, NULL);
        gpulink_event_record(event, stream, NULL);
        gpulink_stream_free(stream);
        if (round % 7 == 0)
            gpulink_event_wait(event, NULL);
        if (round % 50 == 0)
            gpulink_device_wait(device, NULL);
    }
    gpulink_event_wait(event, NULL);
    return NULL;
}

static void threads_share_a_device(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    unsigned counters[THREADS] = {0};
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, relay, &counters[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(counters[i], ROUNDS);
    }
}

static void a_fault_stops_later_work_and_is_told_each_time(void **state)
{
    (void)state;
    OK(append(1, NULL));
    OK(gpulink_device_fault(device, messages));
    OK(launch("fail", (gpulink_launch){0}));
    append(2, NULL);
    FAILS(gpulink_device_wait(device, messages), GPULINK_FAULT_TRAP, "kernel 'fail'");
    FAILS(append(3, NULL), GPULINK_FAULT_TRAP, "test.ptx:16:");
    FAILS(gpulink_device_fault(device, messages), GPULINK_FAULT_TRAP, "kernel 'fail'");
    assert_int_equal(*word, 1);
    OK(gpulink_memory_free(device, word, messages));
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, open_device, close_device)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(names_and_options_are_checked),
        TEST(a_kernel_that_cannot_be_compiled_fails_alone),
        TEST(compiled_kernels_see_a_constant_that_the_host_changes),
        TEST(launches_are_checked),
        TEST(null_is_refused_by_name),
        TEST(a_launch_may_be_checked_alone),
        TEST(output_goes_where_it_is_sent),
        TEST(events_and_streams_may_be_freed_before_their_work_has_run),
        TEST(threads_share_a_device),
        TEST(a_fault_stops_later_work_and_is_told_each_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
