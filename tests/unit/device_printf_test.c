/* A kernel's printf, from vprintf's buffer. */
#include "base/device_printf.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void read_string(void *context, uint64_t address, size_t limit, Buffer *text)
{
    (void)context;
    buffer_append(text, (const char *)address, strnlen((const char *)address, limit));
}

static void expect(const char *expected, int count, const char *format, const void *arguments, size_t size)
{
    Buffer output = {0};
    assert_int_equal(device_printf(&output, format, (Bytes){arguments, size}, read_string, NULL), count);
    assert_string_equal(buffer_text(&output), expected);
    buffer_free(&output);
}

static void values_lie_at_their_natural_alignment(void **state)
{
    (void)state;
    struct {
        int a;
        double b;
        int c;
        long long d;
        int e, f;
    } values = {-7, 2.5, 'x', -(1LL << 40), 0x1ff, 0x1ffff};
    expect("-7 2.50 x -1099511627776 ff 65535%", 6, "%d %.2f %c %lld %hhx %hu%%", &values, sizeof values);
}

static void flags_widths_and_precisions(void **state)
{
    (void)state;
    int values[] = {5, 255, -4, 1, 3, 7};
    expect("[+0005] [0xff] [1   ] [007]", 6, "[%+05d] [%#x] [%*d] [%.*d]", values, sizeof values);
}

static void strings_are_read_no_further_than_their_precision(void **state)
{
    (void)state;
    static const char unterminated[3] = {'a', 'b', 'c'};
    const char *values[] = {"left", unterminated, NULL};
    expect("left  |  abc|(null)", 3, "%-6s|%5.3s|%s", values, sizeof values);
}

static void what_is_unknown_stands_and_what_is_missing_is_zero(void **state)
{
    (void)state;
    expect("%n %y 0 %", 1, "%n %y %d %", NULL, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_lie_at_their_natural_alignment),
        cmocka_unit_test(flags_widths_and_precisions),
        cmocka_unit_test(strings_are_read_no_further_than_their_precision),
        cmocka_unit_test(what_is_unknown_stands_and_what_is_missing_is_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
