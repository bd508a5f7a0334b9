/* mbarrier. The object is one word, changed only by atomic additions, so no thread ever has to retry:
 *
 *   bit 63   phase     bits 40-61   bytes outstanding, biased     bits 20-39   arrivals pending     bits 0-19 expected
 *
 * Bit 62 is set for .layout::v1, which differs in nothing else here, since no operation has anything to report.
 * Whoever brings the arrivals and the bytes to zero starts the next phase. A state token is the word before arriving.
 */
#include "codegen/lower/marks.h"
#include "codegen/lower/memory.h"

enum { PENDING_SHIFT = 20, BYTES_SHIFT = 40, LAYOUT_SHIFT = 62, PHASE_SHIFT = 63, COUNT_MASK = (1 << 20) - 1 };
static const int64_t NO_BYTES = (int64_t)1 << 61;
static const int64_t OUTSTANDING_BITS = ((int64_t)1 << 62) - (1 << PENDING_SHIFT);

static const Ordering acquire_and_release = {LLVMAtomicOrderingAcquireRelease, SCOPE_BLOCK};

static Value field(const Ir *ir, Value count, unsigned shift)
{
    return ir_shl_by(ir, ir_resize(ir, count, ir->i64, false), shift);
}

static Value add_to_word(Lowering *lowering, Value mbarrier, Value change)
{
    return atomic_update(lowering, UPDATE_ADD, TYPE_U64, mbarrier, change, acquire_and_release);
}

/* Returns the word as it was. */
static Value update(Lowering *lowering, Value mbarrier, Value change)
{
    const Ir *ir = lowering->ir;
    mark(ir, MARK_MBARRIER, NULL, NULL);
    Value old = add_to_word(lowering, mbarrier, change), word = ir_add(ir, old, change);
    mark(ir, MARK_END, NULL, NULL);
    mark(ir, MARK_ARRIVE, mbarrier, NULL);
    Value is_complete = ir_compare_with(ir, LLVMIntEQ, ir_and_by(ir, word, OUTSTANDING_BITS), NO_BYTES);
    LLVMBasicBlockRef after = ir_if(ir, ir_and(ir, is_complete, ir_compare_with(ir, LLVMIntNE, change, 0)));
    Value pending = ir_shl_by(ir, ir_and_by(ir, word, COUNT_MASK), PENDING_SHIFT);
    mark(ir, MARK_PHASE_DONE, mbarrier, NULL);
    mark(ir, MARK_INTERNAL, NULL, NULL);
    add_to_word(lowering, mbarrier, ir_or_by(ir, pending, INT64_MIN));
    mark(ir, MARK_END, NULL, NULL);
    ir_continue_in(ir, after);
    return old;
}

void mbarrier_arrive_once(Lowering *lowering, Value mbarrier)
{
    update(lowering, mbarrier, ir_i64(lowering->ir, -(1 << PENDING_SHIFT)));
}

void mbarrier_complete_bytes(Lowering *lowering, Value mbarrier, Value bytes)
{
    const Ir *ir = lowering->ir;
    mark_work_arrives(ir, ASYNC_ON_MBARRIER, mbarrier);
    update(lowering, mbarrier, ir_sub(ir, ir_i64(ir, 0), field(ir, bytes, BYTES_SHIFT)));
}

static void lower_arrive(Lowering *lowering, Window window, bool drops)
{
    const Ir *ir = lowering->ir;
    Value mbarrier = address_pointer(lowering, operand_at(lowering, 1), window);
    Value arrivals = ir_i32(ir, 1), change = ir_i64(ir, 0);
    take(lowering, "noComplete");
    if (take(lowering, "expect_tx"))
        change = field(ir, read_source(lowering, 2, TYPE_U32), BYTES_SHIFT);
    else if (operand_count(lowering) > 2)
        arrivals = read_source(lowering, 2, TYPE_U32);
    change = ir_sub(ir, change, field(ir, arrivals, PENDING_SHIFT));
    if (drops)
        change = ir_sub(ir, change, field(ir, arrivals, 0));
    write_result(lowering, update(lowering, mbarrier, change), TYPE_B64);
}

static Value load_word(const Ir *ir, Value mbarrier)
{
    mark(ir, MARK_MBARRIER, NULL, NULL);
    Value word = ir_load(ir, ir->i64, mbarrier, 8);
    return with_ordering(ir, word, (Ordering){LLVMAtomicOrderingAcquire, SCOPE_BLOCK});
}

/* try_wait may give up at once, so it is test_wait. */
static void lower_wait(Lowering *lowering, Window window)
{
    const Ir *ir = lowering->ir;
    take_prefixed(lowering, "phase_type");
    bool gives_report = operand_at(lowering, 1)->kind != OPERAND_ADDRESS;
    Value mbarrier = address_pointer(lowering, operand_at(lowering, 1 + gives_report), window);
    Value word = load_word(ir, mbarrier);
    Value awaited = take(lowering, "parity") ? field(ir, read_source(lowering, 2 + gives_report, TYPE_U32), PHASE_SHIFT)
                                             : read_source(lowering, 2 + gives_report, TYPE_B64);
    Value has_passed = ir_compare_with(ir, LLVMIntSLT, ir_xor(ir, word, awaited), 0);
    mark(ir, MARK_PHASE_SEEN, mbarrier, has_passed);
    write_part(lowering, 0, 0, has_passed, TYPE_PRED);
    write_part(lowering, 0, 1, ir_constant(ir->i1, 0), TYPE_PRED);
    if (gives_report)
        write_part(lowering, 1, 0, ir_constant(ir->i8, 0), TYPE_B8);
}

static void initialise(const Ir *ir, Value mbarrier, Value count, int64_t layout)
{
    Value word = ir_or_by(ir, ir_or(ir, field(ir, count, 0), field(ir, count, PENDING_SHIFT)),
                          NO_BYTES | layout << LAYOUT_SHIFT);
    mark(ir, MARK_MBARRIER, NULL, NULL);
    with_ordering(ir, ir_store(ir, word, mbarrier, 8), (Ordering){LLVMAtomicOrderingMonotonic, SCOPE_BLOCK});
}

void lower_mbarrier(Lowering *lowering)
{
    enum {
        ARRIVE,
        ARRIVE_DROP,
        TEST_WAIT,
        TRY_WAIT,
        PENDING_COUNT,
        INVALIDATE,
        INITIALISE,
        EXPECT,
        COMPLETE,
        CHECK_LAYOUT
    };
    const Ir *ir = lowering->ir;
    int action = TAKE_ONE_OF(lowering, "arrive", "arrive_drop", "test_wait", "try_wait", "pending_count", "inval",
                             "init", "expect_tx", "complete_tx", "check_layout");
    int layout = TAKE_ONE_OF(lowering, "layout::v0", "layout::v1") == 1;
    Window window = take_window(lowering);
    take_type(lowering);
    take_ordering(lowering, acquire_and_release); /* a cluster runs on one core, so none is stronger than this */
    if (action == ARRIVE || action == ARRIVE_DROP) {
        lower_arrive(lowering, window, action == ARRIVE_DROP);
    } else if (action == TEST_WAIT || action == TRY_WAIT) {
        lower_wait(lowering, window);
    } else if (action == CHECK_LAYOUT) {
        Value word = load_word(ir, address_pointer(lowering, operand_at(lowering, 1), window));
        Value actual = ir_and_by(ir, ir_lshr_by(ir, word, LAYOUT_SHIFT), 1);
        write_result(lowering, ir_compare_with(ir, LLVMIntEQ, actual, layout), TYPE_PRED);
    } else if (action == PENDING_COUNT) {
        Value token = read_source(lowering, 1, TYPE_B64);
        write_result(lowering,
                     ir_and_by(ir, ir_resize(ir, ir_lshr_by(ir, token, PENDING_SHIFT), ir->i32, false), COUNT_MASK),
                     TYPE_U32);
    } else if (action != INVALIDATE) {
        Value mbarrier = address_pointer(lowering, operand_at(lowering, 0), window);
        Value count = read_source(lowering, 1, TYPE_U32);
        if (action == INITIALISE)
            initialise(ir, mbarrier, count, layout);
        else if (action == EXPECT)
            update(lowering, mbarrier, field(ir, count, BYTES_SHIFT));
        else
            mbarrier_complete_bytes(lowering, mbarrier, count);
    }
}
