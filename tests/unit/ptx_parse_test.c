/* The parser: what it builds, what it refuses and where, and how it carries on. */
#include "ptx_front.h"

#include "base/bounds.h"

static void folds_constant_expressions(void **state)
{
    static const struct {
        const char *text;
        int64_t value;
    } cases[] = {
        {"0x1F + 017 + 0b101 + 9U", 60},
        {"2 + 3 * 4 - (1 << 3)", 6},
        {"-7 / 2", -3},
        {"-8 >> 1", -4},
        {"(.u64)-8 >> 60", 15},
        {"~0 >> 63", 1},
        {"-1 % 10", 5},
        {"-1 < 1U", 0},
        {"(1 ? -1 : 1U) < 0", 1},
        {"1 << 65", 2},
        {"(.s64)0xffffffffffffffff < 0", 1},
        {"(-0x7fffffffffffffff - 1) / -1", INT64_MIN},
        {"1.5 > 1.25 ? WARP_SZ : 0", 32},
        {"!5 || (3 & 5 ^ 8 | 2) == 11 && 1", 1},
    };
    Front *front = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Module *module = front_accept(front, arena_printf(&front->arena, HEADER ".global .s64 x = %s;", cases[i].text));
        assert_memory_equal(symbol_named(module, "x")->variable->initial.data, &cases[i].value, 8);
    }
}

static void lays_out_initialisers(void **state)
{
    Module *module =
        front_accept(*state, HEADER ".global .f32 floats[] = {1.5, 0f40000000, -.25e1};\n"
                                    ".const .v2 .u16 pairs[3] = {{1, 2}, {3, -1}};\n"
                                    ".global .u8 bytes[] = {7, 0xff00(generic(pairs) + 4), 0xff00(0x1234)};");
    const Variable *floats = symbol_named(module, "floats")->variable, *pairs = symbol_named(module, "pairs")->variable;
    assert_int_equal(floats->size, 12);
    assert_memory_equal(floats->initial.data, ((float[]){1.5f, 2, -2.5f}), 12);
    assert_int_equal(pairs->size, 12);
    assert_int_equal(pairs->alignment, 4);
    assert_int_equal(pairs->initial.size, 8);
    assert_memory_equal(pairs->initial.data, ((uint16_t[]){1, 2, 3, 0xffff}), 8);

    const Variable *bytes = symbol_named(module, "bytes")->variable;
    assert_memory_equal(bytes->initial.data, "\x07\x00\x12", 3);
    assert_int_equal(bytes->relocations.count, 1);
    Relocation address = bytes->relocations.items[0];
    assert_true(address.offset == 1 && address.first_byte == 1 && address.size == 1);
    assert_true(address.generic && address.addend == 4 && address.symbol->variable == pairs);
}

/* ptxas 13 gives these bytes. */
static void short_rows_close_up_with_a_warning(void **state)
{
    Front *front = *state;
    const Variable *rows =
        symbol_named(front_accept(front, HEADER ".global .u8 x[][2] = {{1}, {2}, {3}};"), "x")->variable;
    assert_true(rows->size == 6 && rows->initial.size == 3);
    assert_memory_equal(rows->initial.data, "\1\2\3", 3);
    assert_holds(gpulink_log_text(front->reporter.log), "4:23: warning: this row is short");
}

static void inner_names_hide_outer_ones(void **state)
{
    Module *module = front_accept(*state, KERNEL("{ .reg .b32 %r<2>, %r7; mad.lo.s32 %r1, %r5, %r7, %r01; }\n"
                                                 "add.s32 %r1, %r5, %r7;"));
    const Operand *inner = nth_instruction(module, 0)->operands, *outer = nth_instruction(module, 1)->operands;
    assert_ptr_not_equal(inner[0].symbol, outer[0].symbol);
    assert_ptr_equal(inner[1].symbol, outer[1].symbol);
    assert_string_equal(inner[2].symbol->name, "%r7");
    assert_true(inner[3].symbol == inner[0].symbol && inner[3].number == 1);
    assert_true(outer[2].symbol == outer[0].symbol && outer[2].number == 7);
}

static void a_branch_takes_the_nearest_label_wherever_it_is_defined(void **state)
{
    Module *module = front_accept(*state, KERNEL("L: { bra L; L: } { { bra L; bra M; } } bra L; bra M; M:"));
    const Symbol *targets[5];
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        targets[i] = nth_instruction(module, i)->operands[0].symbol;
        assert_true(targets[i]->is_defined);
    }
    assert_ptr_not_equal(targets[0], targets[3]);
    assert_ptr_equal(targets[1], targets[3]);
    assert_ptr_equal(targets[2], targets[4]);
}

static void lists_each_reference_once(void **state)
{
    Module *module =
        front_accept(*state, KERNEL_AFTER(".global .u32 a, b, c;",
                                          ".global .u64 own = c;\n"
                                          "ld.u32 %r0, [b]; ld.u32 %r0, b[2]; { .reg .b32 a; not.b32 a, a; }"));
    const Symbols *references = &symbol_named(module, "k")->function->references;
    assert_int_equal(references->count, 2);
    assert_string_equal(references->items[0]->name, "c");
    assert_string_equal(references->items[1]->name, "b");
    assert_int_equal(nth_instruction(module, 1)->operands[1].items[0].offset, 8);
}

static void reads_text_as_people_save_it(void **state)
{
    static const char text[] = "\xef\xbb\xbf// \xff\0\r\n.version 8.7\r\n.target sm_90a /* \0\xc2\xb5 */\r\n"
                               ".address_size 64\r\n#line 3 \"a.cu\"\r\n.entry k() {\r\n\tret\r\n\t.uni ;\r\n}\0\n\0\0";
    Bytes bytes = {(const uint8_t *)text, sizeof text};
    Module *module = front_read_bytes(*state, bytes);
    assert_non_null(module);
    assert_string_equal(nth_instruction(module, 0)->mnemonic->text, "ret.uni");
    Header header;
    assert_true(ptx_peek_header(bytes, &header));
    assert_true(header.version == 87 && header.sm == 90 && header.sm_suffix == 'a' && header.address_size == 64);
    assert_false(ptx_peek_header((Bytes){bytes.data, 20}, &header));
    assert_false(ptx_peek_header(bytes_of_string("define void @f()"), &header));
}

static void refuses_a_nul_between_statements(void **state)
{
    static const char text[] = HEADER ".global .u32 a;\0.global .u32 b;";
    Front *front = *state;
    assert_null(front_read_bytes(front, (Bytes){(const uint8_t *)text, sizeof text}));
    assert_holds(gpulink_log_text(front->reporter.log), "4:16: error: a NUL byte");
}

static void says_what_is_wrong_and_where(void **state)
{
    static const Refusal refusals[] = {
        {"", "1:1: error: syntax error: expected '.version'"},
        {".version 8.0\n.target sm_8x", "2:9: error: 'sm_8x' is no target"},
        {HEADER ".global .b32 counter.1;", "4:21: error: syntax error: a name cannot hold a '.'"},
        {HEADER ".global .u8 x[2] = {1, 2, 3};", "4:27: error: too many values"},
        {HEADER ".global .u32 x = 1.5;", "4:18: error: a floating-point number cannot"},
        {HEADER ".global .u32 x = 1 / 0;", "4:20: error: division by zero"},
        {HEADER ".global .u32 x = 089;", "4:18: error: malformed number"},
        {HEADER ".global .u32 x[];", "4:14: error: 'x' has no size"},
        {HEADER ".shared .u32 x = 1;", "cannot have an initialiser"},
        {HEADER ".shared .u32 x; .global .u64 y = x;", "4:34: error: only a function, or a variable in .global"},
        {HEADER ".global .align 3 .u32 x;", "4:16: error: an alignment must be a power of two"},
        {HEADER ".func f() {} .func f() {}", "4:20: error: 'f' is defined twice"},
        {HEADER ".func f(.param .b32 a); .func f() {}", "does not match its earlier declaration"},
        {HEADER ".func f(); .func g(); .alias f, g;", "which has no body"},
        {HEADER ".entry k(.reg .b32 a) { ret; }", "a kernel's parameter must be in .param"},
        {HEADER ".entry k() { ret;", "4:12: error: this function's body is never closed"},
        {HEADER "/* open", "4:1: error: this comment is never closed"},
        {HEADER "#include <x>", "4:1: error: preprocessor directives"},
        {HEADER ".section .debug_info { .b8 1, }", "expected a number or a label"},
        {KERNEL("mov.b32 %r9, 1; mov.b32 %r9, 2;"), "5:9: error: '%r9' is not declared"},
        {KERNEL("bra L; { L: }"), "5:5: error: the label 'L' is not defined"},
        {KERNEL("L: L:"), "5:4: error: 'L' is defined twice"},
        {KERNEL(".reg .b32 %r3;"), "5:11: error:"},
        {KERNEL("ret\nret;"), "'ret' is not declared"},
        {KERNEL("mov.b32 %r0, 1\nret;"), "5:15: error: syntax error: expected ';'"},
        {KERNEL("ld.v2.u32 {%r0, %r1, [%rd0];"), "5:28: error: syntax error: expected '}'"},
        {KERNEL("mov.b32 %r0, 0f3f80;"), "5:14: error: '0f' needs 8"},
    };
    front_refuse(*state, refusals, COUNT_OF(refusals));
}

static void one_pass_lists_every_problem(void **state)
{
    Front *front = *state;
    front_read_bytes(front, bytes_of_string(HEADER ".global .u32 a = ;\n"
                                                   ".func f(.param oops) { ret; }\n"
                                                   ".entry k() { .reg .b32 %r;\n"
                                                   "mov.b32 %r, 1\n"
                                                   "mov.b32 %r, {1 2};\n"
                                                   "add.f99 %r, %r, %r;\n"
                                                   "}\n"));
    const char *log = gpulink_log_text(front->reporter.log);
    static const char *const places[] = {":4:18: ", ":5:16: ", ":7:14: ", ":8:16: ", ":9:4: "};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        assert_holds(log, places[i]);
    assert_int_equal(front->reporter.error_count, COUNT_OF(places));
}

static const char *repeated(Front *front, const char *before, char character, size_t count, const char *after)
{
    char *run = memset(arena_alloc(&front->arena, count + 1, 1), character, count);
    return arena_printf(&front->arena, HEADER "%s%s%s", before, run, after);
}

static void refuses_what_is_past_a_limit(void **state)
{
    Front *front = *state;
    const char *const texts[] = {
        repeated(front, ".global .u32 x = ", '(', 100000, "1;"),
        repeated(front, ".global .u32 x = ", '-', 100000, "1;"),
        repeated(front, ".entry k() { ld.u32 ", '[', 100000, "; }"),
        repeated(front, ".entry k() ", '{', 100000, ""),
        HEADER ".global .u8 a<40000>, b<40000>;",
        HEADER ".global .u64 x[1 << 40][1 << 40];",
        HEADER ".entry k() { .reg .b32 a<16000000>, b<16000000>; }",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_null(front_read_bytes(front, bytes_of_string(texts[i])));
        assert_int_equal(front->reporter.status, GPULINK_ERROR_LIMIT);
    }
    front_accept(front, repeated(front, repeated(front, ".entry k() ", '{', LIMIT_NESTING, "") + strlen(HEADER), '}',
                                 LIMIT_NESTING, ""));
}

static void describes_a_kernel(void **state)
{
    Front *front = *state;
    Module *module = front_accept(front, HEADER ".entry k(.param .u8 a, .param .u64 .ptr .align 1 b,\n"
                                                ".param .align 32 .b8 c[3]) .reqntid 8, 4 .reqnctapercluster 2 {}");
    gpulink_kernel_info info = ptx_describe_kernel(&front->arena, symbol_named(module, "k"));
    assert_memory_equal(info.parameters, ((gpulink_parameter[]){{0, 1}, {8, 8}, {32, 3}}), 3 * sizeof *info.parameters);
    assert_true(info.parameter_bytes == 35 && info.max_threads == 32);
    assert_memory_equal(info.required_block, ((uint32_t[]){8, 4, 1}), 12);
    assert_memory_equal(info.required_cluster, ((uint32_t[]){2, 1, 1}), 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FRONT_TEST(folds_constant_expressions),
        FRONT_TEST(lays_out_initialisers),
        FRONT_TEST(short_rows_close_up_with_a_warning),
        FRONT_TEST(inner_names_hide_outer_ones),
        FRONT_TEST(a_branch_takes_the_nearest_label_wherever_it_is_defined),
        FRONT_TEST(lists_each_reference_once),
        FRONT_TEST(reads_text_as_people_save_it),
        FRONT_TEST(refuses_a_nul_between_statements),
        FRONT_TEST(says_what_is_wrong_and_where),
        FRONT_TEST(one_pass_lists_every_problem),
        FRONT_TEST(refuses_what_is_past_a_limit),
        FRONT_TEST(describes_a_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
