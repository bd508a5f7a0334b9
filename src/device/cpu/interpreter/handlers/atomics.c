/* Atomic operations, in the order of the lanes. Neighbours that share an address take one locked instruction together.
 */
#include "device/cpu/interpreter/handlers/clones.h"

#define ADD_AS(Real, Word)                                                                                             \
    static uint64_t add_as_##Real(Word a, Word b)                                                                      \
    {                                                                                                                  \
        union {                                                                                                        \
            Word bits;                                                                                                 \
            Real value;                                                                                                \
        } sum = {a}, addend = {b};                                                                                     \
        sum.value += addend.value;                                                                                     \
        return sum.bits;                                                                                               \
    }
ADD_AS(float, uint32_t)
ADD_AS(double, uint64_t)

/* The values have `size` bytes, and are extended with zeros. The result need not be. */
ALWAYS_INLINE uint64_t updated(AtomicUpdate update, unsigned size, uint64_t old, uint64_t operand, uint64_t expected)
{
    uint64_t sign = 1ull << (8 * size - 1);
    switch (update) {
    case ATOMIC_COMPARE: return old == expected ? operand : old;
    case ATOMIC_ADD: return old + operand;
    case ATOMIC_SUB: return old - operand;
    case ATOMIC_AND: return old & operand;
    case ATOMIC_NAND: return ~(old & operand);
    case ATOMIC_OR: return old | operand;
    case ATOMIC_XOR: return old ^ operand;
    case ATOMIC_SMIN: return (old ^ sign) < (operand ^ sign) ? old : operand;
    case ATOMIC_SMAX: return (old ^ sign) > (operand ^ sign) ? old : operand;
    case ATOMIC_UMIN: return MIN(old, operand);
    case ATOMIC_UMAX: return MAX(old, operand);
    case ATOMIC_INCREMENT: return old >= operand ? 0 : old + 1;
    case ATOMIC_DECREMENT: return old == 0 || old > operand ? operand : old - 1;
    case ATOMIC_FADD: return size == 8 ? add_as_double(old, operand) : add_as_float((uint32_t)old, (uint32_t)operand);
    default: return operand;
    }
}

#define DEFINE(Stored, Word)                                                                                           \
    ALWAYS_INLINE void update_##Stored(const Op *op, uint8_t *frame, Word *found, InterpretedWarp *warp,               \
                                       unsigned detail)                                                                \
    {                                                                                                                  \
        const Op own = *op; /* which the stores then cannot be taken to change */                                      \
        const Word *operands = ROW(Word, op->b), *expected = ROW(Word, op->c);                                         \
        AtomicUpdate update = detail & ATOMIC_UPDATE_MASK;                                                             \
        for (uint32_t rest = warp->mask, run; rest; rest &= ~run) {                                                    \
            unsigned first = __builtin_ctz(rest);                                                                      \
            uintptr_t place = updated_address(&own, frame, warp, detail, first);                                       \
            Stored *address = (Stored *)place;                                                                         \
            if (place % sizeof(Stored))                                                                                \
                fault_misaligned(warp, op, first, place, sizeof(Stored));                                              \
            run = rest & -rest;                                                                                        \
            if (detail & ATOMIC_IS_PRIVATE) {                                                                          \
                Word old = *address;                                                                                   \
                *address = (Stored)updated(update, sizeof(Stored), old, operands[first], expected[first]);             \
                if (!(detail & ATOMIC_IS_UNUSED))                                                                      \
                    found[first] = old;                                                                                \
                continue;                                                                                              \
            }                                                                                                          \
            while (rest != run && ROW(uint64_t, own.a)[__builtin_ctz(rest & ~run)] == place)                           \
                run |= (rest & ~run) & -(rest & ~run);                                                                 \
            Stored old = __atomic_load_n(address, __ATOMIC_RELAXED), value;                                            \
            do {                                                                                                       \
                value = old;                                                                                           \
                EACH_BIT (lane, run) {                                                                                 \
                    found[lane] = value;                                                                               \
                    value = (Stored)updated(update, sizeof(Stored), value, operands[lane], expected[lane]);            \
                }                                                                                                      \
            } while (!__atomic_compare_exchange_n(address, &old, value, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));    \
        }                                                                                                              \
    }                                                                                                                  \
    static HANDLER(atomic_##Stored)                                                                                    \
    {                                                                                                                  \
        enum { COUNTS = ATOMIC_ADD | ATOMIC_IS_PRIVATE | ATOMIC_IS_SHARED | ATOMIC_IS_UNUSED };                        \
        warp->op = op;                                                                                                 \
        if (op->detail == COUNTS)                                                                                      \
            update_##Stored(op, frame, result, warp, COUNTS);                                                          \
        else                                                                                                           \
            update_##Stored(op, frame, result, warp, op->detail);                                                      \
        return GO_TO(op + 1);                                                                                          \
    }
DEFINE(uint8_t, uint32_t)
DEFINE(uint16_t, uint32_t)
DEFINE(uint32_t, uint32_t)
DEFINE(uint64_t, uint64_t)

typedef unsigned __int128 Bits128;

static Bits128 read_pair(uint8_t *frame, const uint32_t *rows, unsigned lane)
{
    return (Bits128)read_lane(frame, rows[1], lane) << 64 | read_lane(frame, rows[0], lane);
}

static HANDLER(exchange_128)
{
    const RowList *list = code_at(warp, op->c);
    bool compares = list->operand_count > 3;
    warp->op = op;
    EACH_BIT (lane, warp->mask) {
        uint64_t address = read_lane(frame, list->rows[0], lane);
        if (address % sizeof(Bits128))
            fault_misaligned(warp, op, lane, address, sizeof(Bits128));
        Bits128 value = read_pair(frame, list->rows + 1, lane), expected;
        Bits128 found = compares ? read_pair(frame, list->rows + 3, lane) : 0;
        do {
            expected = found;
            found = __sync_val_compare_and_swap((Bits128 *)address, expected, value);
        } while (!compares && found != expected);
        write_lane(frame, list->rows[list->operand_count], lane, (uint64_t)found);
        write_lane(frame, list->rows[list->operand_count + 1], lane, (uint64_t)(found >> 64));
    }
    return GO_TO(op + 1);
}

static HANDLER(fence)
{
    if (op->detail)
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
    else
        __atomic_thread_fence(__ATOMIC_ACQ_REL);
    return GO_TO(op + 1);
}

void CLONED(install_atomics)(HandlerTable *table)
{
    table->handlers[DO_ATOMIC] = atomic_uint8_t;
    table->handlers[DO_ATOMIC + 1] = atomic_uint16_t;
    table->handlers[DO_ATOMIC + 2] = atomic_uint32_t;
    table->handlers[DO_ATOMIC + 3] = atomic_uint64_t;
    table->handlers[DO_EXCHANGE_128] = exchange_128;
    table->handlers[DO_FENCE] = fence;
}
