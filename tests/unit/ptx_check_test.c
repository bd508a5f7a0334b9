/* The checker's messages, and the soundness of its table. tests/compiler/test_instruction_table.py compares it with
 * ptxas.
 */
#include "ptx_front.h"

#include "ptx/forms.h"

static void every_opcode_has_forms_and_every_form_an_opcode(void **state)
{
    (void)state;
    size_t found = 0;
    for (Opcode opcode = OP_UNKNOWN + 1; opcode < OP_COUNT; opcode++) {
        assert_true(strcmp(ptx_opcode_name(opcode - 1), ptx_opcode_name(opcode)) < 0);
        assert_non_null(form_next(opcode, NULL));
        for (const Form *form = NULL; (form = form_next(opcode, form));)
            found++;
    }
    assert_int_equal(OP_COUNT - 1, 136);
    assert_null(ptx_forms[found].pattern);
}

static void every_set_in_a_pattern_exists(void **state)
{
    (void)state;
    for (const Form *form = ptx_forms; form->pattern; form++) {
        OperandSlot slots[MAX_SLOTS];
        size_t count = form_slots(form, slots);
        assert_true(count < MAX_SLOTS);
        for (size_t i = 0; i < count; i++) {
            for (Choices each = {slots[i].choices}; choices_next(&each);)
                assert_true(each.length > 0 && each.word[0] != '$');
        }
    }
}

static void points_at_the_modifier(void **state)
{
    static const Refusal refusals[] = {
        {KERNEL("blend.b32 %r0;"), "5:1: error: unknown instruction 'blend.b32'"},
        {KERNEL("ld.globl.u32 %r0, [%rd0];"), "5:3: error: 'ld' has no modifier '.globl'"},
        {KERNEL("and.f32 %f0, %f0, %f0;"), "5:4: error: 'and' has no type '.f32'"},
        {KERNEL("add.sat.u32 %r0, %r0, 1;"), "5:4: error: '.sat' does not go with the rest of 'add.sat.u32'"},
        {KERNEL("div.f32 %f0, %f0, %f0;"), "5:1: error: 'div.f32' needs one of .approx, .full, .rn"},
        {KERNEL("mul.s32 %r0, %r0, %r0;"), "'mul.s32' needs one of .hi, .lo"},
        {KERNEL("cvt.f32.s32 %f0, %r0;"), "'cvt.f32.s32' needs one of .rn"},
        {KERNEL("shfl.up.b32 %r0, %r0, 1, 0;"), "needs .sync from sm_70 on"},
        {".version 6.0\n.target sm_80\n.entry k() { .reg .f32 f; tanh.approx.f32 f, f; }",
         "needs .version 7.0 or later"},
        {".version 8.0\n.target sm_90\n.entry k() { wgmma.fence.sync.aligned; }", "needs .target sm_90a"},
        {".version 8.0\n.target sm_80\n.entry k() { fence.sc.cluster; }", "needs .target sm_90 or later"},
    };
    front_refuse(*state, refusals, COUNT_OF(refusals));
}

static void points_at_the_operand(void **state)
{
    static const Refusal refusals[] = {
        {KERNEL("add.s32 %r0, %r1;"), "5:1: error: 'add.s32' takes 3 operands, not 2"},
        {KERNEL("not.b32 %r0, %r1, %r2;"), "5:19: error: 'not.b32' takes 2 operands, not 3"},
        {KERNEL("add.s32 %r0, %rd1, 1;"), "5:14: error: this register is a .b64, but 'add.s32' needs a .s32"},
        {KERNEL("add.s32 %r0, %f1, 1;"), "5:14: error: this register is a .f32"},
        {KERNEL("mul.wide.s32 %r0, %r1, 2;"), "5:14: error: this register is a .b32, but 'mul.wide.s32' needs a .s64"},
        {KERNEL("add.f32 %f0, %f1, 1;"), "5:19: error: an integer cannot stand for a .f32"},
        {KERNEL("add.s32 1, %r1, 1;"), "5:9: error: expected a register for the result"},
        {KERNEL("add.s32 %r0, %tid.x, 1;"), "5:14: error: a special register can only be read by"},
        {KERNEL("mov.u32 %r0, %tid;"), "5:14: error: one of this vector's 4 components"},
        {KERNEL("ld.v4.u32 {%r0, %r1}, [%rd0];"), "5:11: error: expected a vector of 4 items, not 2"},
        {KERNEL("mov.b64 {%r0, %h1}, %rd0;"), "5:15: error: this register is a .b16"},
        {KERNEL("ld.u32 %r0, %rd0;"), "5:13: error: expected an address"},
        {KERNEL("ld.global.u64 %rd0, [out];"),
         "5:22: error: 'out' is in .param, but the instruction's address is in .global"},
        {KERNEL("st.param.u64 [out], %rd0;"), "5:15: error: the parameter 'out' can only be read"},
        {KERNEL("bar.sync 16;"), "5:10: error: this operand must be within 0..15, not 16"},
        {KERNEL("bar.sync 0, 33;"), "5:13: error: this operand must be a multiple of 32"},
        {KERNEL("lop3.b32 %r0, 1, 2, 3, %r1;"), "5:24: error: expected an integer constant"},
        {KERNEL("vadd4.u32.u32.u32 %r0.b01, %r0, %r0, %r0;"), "5:19: error: expected a selector"},
        {KERNEL("@%r0 ret;"), "5:2: error: this register is a .b32"},
        {KERNEL("L: brx.idx %r0, L;"), "5:17: error: expected the name of a .branchtargets list"},
    };
    front_refuse(*state, refusals, COUNT_OF(refusals));
}

#define CALLING(body) KERNEL_AFTER(".extern .func (.param .b32 r) f(.param .b64 a);", body)

static void holds_calls_against_signatures(void **state)
{
    static const Refusal refusals[] = {
        {CALLING("call (%r0), f, ();"), "5:16: error: 'f' has 1 parameter, but the call has 0"},
        {CALLING("call f, (%rd0);"), "5:1: error: 'f' has 1 result, but the call has 0"},
        {CALLING("call (%r0), f, (%r0);"), "5:17: error: this argument has 4 bytes"},
        {CALLING("call (1), f, (%rd0);"), "5:7: error: expected a register or a variable in .param"},
        {CALLING("call (%r0), %rd0, (%rd0);"), "an indirect call must end with"},
        {CALLING("T: .calltargets f; call %rd0, (%rd0), T;"), "'f' has 1 result"},
        {CALLING("call k, (%rd0);"), "5:6: error: expected a .func"},
    };
    front_refuse(*state, refusals, COUNT_OF(refusals));
    front_accept(*state, CALLING(".param .b64 a; call.uni (_), f, (a); call (%f0), f, (0);"));
}

static size_t count_unsupported(Front *front, const char *text, Processor processor)
{
    ptx_check_support(&front->arena, &front->reporter, symbol_named(front_accept(front, text), "k"), processor);
    return front->reporter.error_count;
}

static void tells_unsupported_from_invalid(void **state)
{
    static const char undefined[] = KERNEL("addc.sat.s32 %r0, %r0, %r0; ret;\nsubc.sat.s32 %r0, %r0, %r0;");
    static const char blackwell[] =
        ".version 8.8\n.target sm_100a\n.address_size 64\n"
        ".entry k() { .reg .f32 f; min.f32 f, f, f, f; tcgen05.fence::before_thread_sync; }";
    static const char newer[] =
        ".version 9.9\n.target sm_80\n.address_size 64\n"
        ".entry k() { .reg .b32 r; blend r; not.novel.b32 r, r; not.b32 r, r, r; not.b32 r, r;\n"
        "mov.b32 r, %novel; }";
    Front *front = *state;
    assert_int_equal(count_unsupported(front, undefined, PROCESSOR_NVIDIA), 0);
    assert_int_equal(count_unsupported(front, undefined, PROCESSOR_AMD), 2);
    assert_int_equal(front->reporter.status, GPULINK_ERROR_UNSUPPORTED);
    assert_holds(gpulink_log_text(front->reporter.log), "6:1: error: 'subc.sat.s32' is valid PTX, but cannot run on");
    assert_int_equal(count_unsupported(front, blackwell, PROCESSOR_CPU), 0);
    assert_int_equal(count_unsupported(front, blackwell, PROCESSOR_AMD), 1);
    assert_int_equal(count_unsupported(front, newer, PROCESSOR_NVIDIA), 0);
    assert_int_equal(count_unsupported(front, newer, PROCESSOR_CPU), 4);
}

static void leaves_what_only_ptxas_allows_to_ptxas(void **state)
{
    static const Refusal quirks[] = {
        {KERNEL("add.finite.s32 %r0, %r1, 1;"), "5:4: warning: 'add' has no modifier '.finite'; ptxas may allow"},
        {KERNEL("testp.f32 %p0, %f0;"), "5:1: warning: 'testp.f32' needs one of .finite"},
        {KERNEL("add.bf16x2 %r0, %r1, %r2; add.bf16x2 %r0, {%r1, %r2}, %r3;"), "5:43: warning: expected a register"},
        {KERNEL_AFTER(".extern .func f();", "mov.f32 %f0, f;"), "5:14: warning: the address of 'f' cannot stand"},
        {KERNEL_AFTER(".extern .func f();", "cvt.rn.f16x2.f32 %r0, %f0, f;"), "5:28: warning: the address of 'f'"},
    };
    Front *front = *state;
    for (size_t i = 0; i < COUNT_OF(quirks); i++) {
        assert_int_equal(count_unsupported(front, quirks[i].text, PROCESSOR_NVIDIA), 0);
        assert_holds(gpulink_log_text(front->reporter.log), quirks[i].error);
        assert_int_equal(count_unsupported(front, quirks[i].text, PROCESSOR_CPU), 1);
        assert_int_equal(count_unsupported(front, quirks[i].text, PROCESSOR_AMD), 1);
    }
}

static void refuses_unlisted_shapes_without_a_second_opinion(void **state)
{
    static const Refusal refusals[] = {
        {KERNEL("red.global.max.u32 _, %r0;"), "5:20: error: expected an address"},
        {KERNEL_AFTER(".extern .func f();", "cvt.rm.f16.f32 %h0, f;"), "5:21: error: the address of 'f'"},
    };
    front_refuse(*state, refusals, COUNT_OF(refusals));
}

typedef struct Verdict {
    bool accepts;
    unsigned times_asked;
} Verdict;

static bool give_verdict(void *context)
{
    Verdict *verdict = context;
    verdict->times_asked++;
    return verdict->accepts;
}

static void asks_the_second_opinion_once_before_it_refuses(void **state)
{
    static const char odd[] = KERNEL_AFTER(".extern .func f();", "abs.f32 %f0, %r0+4;\n@%r0 ret;\ncall f, (1);");
    Front *front = *state;
    Verdict verdict = {true};
    front->second_opinion = &(SecondOpinion){give_verdict, &verdict};
    front_accept(front, KERNEL("add.s32 %r0, %r1, 1; add.finite.s32 %r0, %r1, 1;"));
    assert_int_equal(verdict.times_asked, 0);
    assert_int_equal(count_unsupported(front, odd, PROCESSOR_NVIDIA), 0);
    assert_int_equal(verdict.times_asked, 1);
    assert_holds(gpulink_log_text(front->reporter.log), "7:9: warning: 'f' has 0 parameters");
    assert_int_equal(count_unsupported(front, odd, PROCESSOR_CPU), 3);
    verdict = (Verdict){false};
    assert_null(front_read_bytes(front, bytes_of_string(odd)));
    assert_true(front->reporter.error_count == 3 && verdict.times_asked == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_opcode_has_forms_and_every_form_an_opcode),
        cmocka_unit_test(every_set_in_a_pattern_exists),
        FRONT_TEST(points_at_the_modifier),
        FRONT_TEST(points_at_the_operand),
        FRONT_TEST(holds_calls_against_signatures),
        FRONT_TEST(tells_unsupported_from_invalid),
        FRONT_TEST(leaves_what_only_ptxas_allows_to_ptxas),
        FRONT_TEST(refuses_unlisted_shapes_without_a_second_opinion),
        FRONT_TEST(asks_the_second_opinion_once_before_it_refuses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
