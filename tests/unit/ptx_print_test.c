/* The printer: its text means what the tree does, whatever the linker did to the names. */
#include "ptx_front.h"

static const char *print_text(Front *front, const char *text)
{
    const char *printed = front_print(front, front_accept(front, text));
    assert_string_equal(front_print(front, front_accept(front, printed)), printed);
    return printed;
}

static void keeps_every_kind_of_statement(void **state)
{
    static const char *const declarations[] = {
        ".weak .func (.param .b32 result0) f(.reg .b32 parameter0, .param .align 8 .b8 parameter1[]);",
        ".visible .func stop() .noreturn;",
        ".extern .shared .align 16 .b8 dynamic[];",
        ".common .global .u64 counter;",
        ".global .attribute(.managed) .f64 d = 0d3FF8000000000000;",
        ".const .align 8 .v2 .u32 pairs[2] = {{1, 2}};",
        ".global .align 8 .u64 table[3] = {f, generic(pairs)+-4};",
        ".global .align 1 .b8 bytes[2] = {0xFF(d), 0xFF00000000000000(generic(d)+1)};",
        ".global .samplerref sampler = {filter_mode = nearest};",
    };
    static const char *const statements[] = {
        "@!%p1 setp.lt.and.s32 %p0|_, %r1, -5, !%p2;",
        "ld.global.v2.u32 {%r0, _}, [%rd1+-8].unified;",
        "vmad.s32.s32.s32 %r0, -%r1.h1, %r2.b3, %r3;",
        "mov.u32 %r0, %tid.y;",
        "add.f32 %f0, 0f7FC00001, 0d3FF8000000000000;",
        "mov.u64 %rd0, 9223372036854775808;",
        "P: .callprototype (.param .b32 _) _ (.reg .b32 _);",
        "call (%r0), %rd0, (%r1), P;",
        "T: .branchtargets L, L;",
        "L:",
        ".pragma \"nounroll\", \"x\";",
    };
    Front *front = *state;
    Buffer text = {0};
    buffer_append_string(&text, HEADER);
    for (size_t i = 0; i < COUNT_OF(declarations); i++)
        buffer_printf(&text, "%s\n", declarations[i]);
    static const char heading[] = ".entry k(.param .u64 .ptr .global .align 16 p) .maxntid 64, 2 .pragma \"nounroll\";";
    buffer_printf(&text, "%s {%s", heading, REGISTERS);
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        buffer_printf(&text, "%s\n", statements[i]);
    buffer_append_string(&text, "}");
    const char *printed = print_text(front, buffer_text(&text));
    buffer_free(&text);
    assert_holds(printed, heading);
    for (size_t i = 0; i < COUNT_OF(declarations); i++)
        assert_holds(printed, strchr(declarations[i], ' ')); /* what has no body becomes .extern */
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        assert_holds(printed, statements[i]);
}

static void never_splits_a_name(void **state)
{
    Front *front = *state;
    const Module *module = front_accept(front, KERNEL_AFTER(".global .u32 g;", "@%p0 mov.b64 {%r0, %r1}, g+4;"));
    const Instruction *whole = nth_instruction(module, 0), *split = nth_instruction(module, 1);
    assert_true(whole->operands[1].symbol == symbol_named(module, "g") && whole->operands[1].offset == 4);
    assert_true(split->guard && split->operands[1].symbol == whole->operands[0].symbol && !split->operands[1].offset);
    front_accept(front, front_print(front, module));
}

static void no_local_name_hides_a_renamed_symbol(void **state)
{
    static const char *const new_names[] = {"out", "own", "L", "%r3", "%r"};
    Front *front = *state;
    for (size_t i = 0; i < COUNT_OF(new_names); i++) {
        Module *module =
            front_accept(front, KERNEL_AFTER(".global .u32 g;", "{ .local .u32 own; ld.u32 %r3, [g]; } L:"));
        symbol_named(module, "g")->name = new_names[i];
        module = front_accept(front, front_print(front, module));
        assert_ptr_equal(nth_instruction(module, 0)->operands[1].items[0].symbol, symbol_named(module, new_names[i]));
    }
}

/* As when the inliner puts a caller's register into its callee's code. */
static void no_local_name_hides_another(void **state)
{
    Front *front = *state;
    Module *module = front_accept(front, KERNEL("not.b32 %r1, %r1; { .reg .b32 %r<2>; not.b32 %r1, %r1; }"));
    nth_instruction(module, 1)->operands[1] = nth_instruction(module, 0)->operands[1];
    module = front_accept(front, front_print(front, module));
    const Operand *outer = nth_instruction(module, 0)->operands, *inner = nth_instruction(module, 1)->operands;
    assert_ptr_equal(inner[1].symbol, outer[1].symbol);
    assert_ptr_not_equal(inner[0].symbol, outer[0].symbol);
}

static void declares_variables_before_their_use(void **state)
{
    const char *printed = print_text(*state, HEADER ".extern .global .u64 a; .extern .global .u64 c;\n"
                                                    ".global .u64 b = a; .visible .global .u64 a = c;\n"
                                                    ".visible .global .u64 c = 7;");
    assert_holds(printed, ".visible .global .u64 c = 7;\n.visible .global .u64 a = c;\n.global .u64 b = a;\n");
    assert_holds(print_text(*state, HEADER ".global .u64 self = self;"),
                 ".extern .global .u64 self;\n.visible .global .u64 self = self;\n");
}

static void keeps_lines_and_drops_dwarf(void **state)
{
    Front *front = *state;
    Module *module =
        front_accept(front, ".version 8.0\n.target sm_80, debug\n.address_size 64\n"
                            ".entry k() {\n.loc 7 12 3, function_name $L__name, inlined_at 7 1 1\nret;\n}\n"
                            ".file 3 \"unused.h\"\n.file 7 \"k.cu\", 1700000000, 99\n"
                            ".section .debug_str { $L__name: .b8 107, 0 .b32 .debug_line+4 }");
    assert_string_equal(front_print(front, module), ".version 8.0\n.target sm_80\n.address_size 64\n\n\n"
                                                    ".entry k()\n{\n\t.loc 1 12 3\n\tret;\n}\n.file 1 \"k.cu\"\n");
    assert_int_equal(front->printed.places.count, 11);
    assert_int_equal(reporter_position(&front->reporter, front->printed.places.items[8]).line, 6);
}

static void passes_newer_ptx_through(void **state)
{
    Front *front = *state;
    const char *printed = print_text(front, ".version 9.9\n.target sm_130\n.address_size 64\n"
                                            ".entry k() .novel 3 { .reg .b32 %r; blend.v9 {%r, %r}, %novel, L; L: }");
    assert_holds(printed, ".entry k() .novel 3\n");
    assert_holds(printed, "blend.v9 {%r, %r}, %novel, L;");
    assert_holds(gpulink_log_text(front->reporter.log), "1:10: warning: PTX 9.9 is newer");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FRONT_TEST(keeps_every_kind_of_statement), FRONT_TEST(no_local_name_hides_a_renamed_symbol),
        FRONT_TEST(no_local_name_hides_another),   FRONT_TEST(declares_variables_before_their_use),
        FRONT_TEST(keeps_lines_and_drops_dwarf),   FRONT_TEST(passes_newer_ptx_through),
        FRONT_TEST(never_splits_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
