/* Loads and stores. Each eight lanes are tested for addresses that are consecutive or all the same, which makes them
 * one vector access with no analysis at all. Other lanes go one by one, in order, so the highest wins a store. */
#include "device/cpu/interpreter/handlers/clones.h"

typedef uint64_t FourWideWords __attribute__((vector_size(sizeof(EightWords)), may_alias));
typedef uint32_t LooseWords __attribute__((vector_size(sizeof(EightWords)), aligned(1), may_alias));

/* The last three are constants in each handler. */
typedef struct Transfer {
    Addresses addresses;
    void *row;
    uint32_t misalignment; /* the bits that an address must not have */
    AddressForm form;
    unsigned size;
    bool stores;
} Transfer;

ALWAYS_INLINE uint8_t *address_of(Transfer transfer, unsigned lane)
{
    return (uint8_t *)lane_address(transfer.addresses, transfer.form, lane);
}

/* ---- Patterns ---- */

/* Zeros where the eight lanes' addresses go up by `step` bytes. */
ALWAYS_INLINE void add_deviations(EightWords *deviations, Transfer transfer, unsigned first, unsigned step)
{
    if (transfer.form == ADDRESS_IS_WHOLE) {
        const uint64_t *addresses = (const uint64_t *)transfer.addresses.row + first;
        const FourWideWords *halves = (const FourWideWords *)addresses;
        *deviations |= (EightWords)(((halves[0] - addresses[0]) ^ (FourWideWords){0, 1, 2, 3} * step) |
                                    ((halves[1] - addresses[0]) ^ (FourWideWords){4, 5, 6, 7} * step));
        return;
    }
    const uint32_t *words = (const uint32_t *)transfer.addresses.row + first;
    if (transfer.form == ADDRESS_IS_INDEXED)
        step >>= transfer.addresses.shift;
    *deviations |= (*(const EightWords *)words - words[0]) ^ (EightWords) { 0, 1, 2, 3, 4, 5, 6, 7 } * step;
}

/* Of `count` lanes from the first, in eights. */
ALWAYS_INLINE bool are_consecutive(Transfer transfer, unsigned first, unsigned count)
{
    if (transfer.misalignment >= transfer.size ||
        (transfer.form == ADDRESS_IS_INDEXED && 1u << transfer.addresses.shift > transfer.size))
        return false;
    EightWords deviations = {0};
    bool wraps = false;
    for (unsigned lane = first; lane < first + count; lane += 8) {
        add_deviations(&deviations, transfer, lane, transfer.size);
        if (transfer.form == ADDRESS_IS_INDEXED)
            wraps |= (((const uint32_t *)transfer.addresses.row)[lane] ^ transfer.addresses.sign) > UINT32_MAX - 64;
    }
    return words_are_zero(&deviations) && !wraps;
}

ALWAYS_INLINE bool are_alike(Transfer transfer, unsigned first, unsigned count)
{
    EightWords deviations = {0};
    for (unsigned lane = first; lane < first + count; lane += 8)
        add_deviations(&deviations, transfer, lane, 0);
    return words_are_zero(&deviations);
}

/* ---- Moving ---- */

ALWAYS_INLINE void move_lane(Transfer transfer, uint8_t *memory, unsigned lane)
{
    if (transfer.stores) {
        uint64_t value = read_lane(transfer.row, transfer.size == 8, lane);
        memcpy(memory, &value, transfer.size);
    } else {
        uint64_t value = 0;
        memcpy(&value, memory, transfer.size);
        write_lane(transfer.row, transfer.size == 8, lane, value);
    }
}

ALWAYS_INLINE void move_eight(Transfer transfer, uint8_t *memory, unsigned first)
{
    typedef uint8_t EightBytes __attribute__((vector_size(8), aligned(1), may_alias));
    typedef uint16_t EightHalves __attribute__((vector_size(16), aligned(1), may_alias));
    EightWords *words = (EightWords *)transfer.row + first / 8 * (transfer.size == 8 ? 2 : 1);
    for (unsigned i = 0; i < transfer.size / 4; i++)
        if (transfer.stores)
            ((LooseWords *)memory)[i] = words[i];
        else
            words[i] = ((LooseWords *)memory)[i];
    if (transfer.size == 2 && transfer.stores)
        *(EightHalves *)memory = __builtin_convertvector(*words, EightHalves);
    else if (transfer.size == 2)
        *words = __builtin_convertvector(*(EightHalves *)memory, EightWords);
    else if (transfer.size == 1 && transfer.stores)
        *(EightBytes *)memory = __builtin_convertvector(*words, EightBytes);
    else if (transfer.size == 1)
        *words = __builtin_convertvector(*(EightBytes *)memory, EightWords);
}

ALWAYS_INLINE void load_for_eight(Transfer transfer, const uint8_t *memory, unsigned first)
{
    uint64_t wide = 0;
    uint32_t word = 0;
    memcpy(transfer.size == 8 ? (void *)&wide : &word, memory, transfer.size);
    FourWideWords *wide_words = (FourWideWords *)transfer.row + first / 4;
    if (transfer.size == 8)
        wide_words[0] = wide_words[1] = (FourWideWords){0} + wide;
    else
        ((EightWords *)transfer.row)[first / 8] = (EightWords){0} + word;
}

static __attribute__((noinline, cold, noreturn)) void refuse_address(InterpretedWarp *warp, unsigned lane,
                                                                     uint64_t address)
{
    fault_misaligned(warp, warp->op, lane, address, 1u << (warp->op->detail & ACCESS_ALIGNMENT_MASK));
    __builtin_unreachable();
}

ALWAYS_INLINE uint8_t *checked_address(Transfer transfer, InterpretedWarp *warp, unsigned lane)
{
    uint8_t *address = address_of(transfer, lane);
    if ((uintptr_t)address & transfer.misalignment)
        refuse_address(warp, lane,
                       (uintptr_t)address - (transfer.form == ADDRESS_IS_SHARED ? transfer.addresses.base : 0));
    return address;
}

/* Moves `count` lanes, if they have a pattern. */
ALWAYS_INLINE bool move_together(Transfer transfer, InterpretedWarp *warp, unsigned first, unsigned count)
{
    if (are_consecutive(transfer, first, count)) {
        for (unsigned lane = first; lane < first + count; lane += 8)
            move_eight(transfer, checked_address(transfer, warp, lane), lane);
        return true;
    }
    if (transfer.stores || !are_alike(transfer, first, count))
        return false;
    for (unsigned lane = first; lane < first + count; lane += 8)
        load_for_eight(transfer, checked_address(transfer, warp, lane), lane);
    return true;
}

ALWAYS_INLINE void move_apart(Transfer transfer, InterpretedWarp *warp)
{
    uint32_t mask = warp->mask;
#pragma GCC unroll 1
    for (unsigned first = 0; first < CPU_WARP_LANES; first += 8) {
        uint32_t lanes = mask >> first & UINT8_MAX;
        if (lanes != UINT8_MAX) {
            EACH_BIT (lane, lanes << first)
                move_lane(transfer, checked_address(transfer, warp, lane), lane);
        } else if (mask == UINT32_MAX || !move_together(transfer, warp, first, 8)) {
            for (unsigned i = 0; i < 8; i++)
                move_lane(transfer, checked_address(transfer, warp, first + i), first + i);
        }
    }
}

ALWAYS_INLINE Transfer transfer_of(const Op *op, uint8_t *frame, void *result, const InterpretedWarp *warp,
                                   unsigned size, AddressForm form, bool stores)
{
    return (Transfer){addresses_of(op, frame, warp, form, stores),
                      stores ? frame + op->b : result,
                      (1u << (op->detail & ACCESS_ALIGNMENT_MASK)) - 1,
                      form,
                      size,
                      stores};
}

/* The rest is a function of its own, so that the usual case saves no registers. */
#define DEFINE(name, size, form, stores)                                                                               \
    static __attribute__((noinline)) HANDLER(name##_##size##_apart)                                                    \
    {                                                                                                                  \
        move_apart(transfer_of(op, frame, result, warp, size, form, stores), warp);                                    \
        return GO_TO(op + 1);                                                                                          \
    }                                                                                                                  \
    static HANDLER(name##_##size)                                                                                      \
    {                                                                                                                  \
        warp->op = op;                                                                                                 \
        if (warp->mask == UINT32_MAX &&                                                                                \
            move_together(transfer_of(op, frame, result, warp, size, form, stores), warp, 0, CPU_WARP_LANES))          \
            return GO_TO(op + 1);                                                                                      \
        return name##_##size##_apart(op, frame, result, warp, next);                                                   \
    }
#define DEFINE_SIZES(name, ...)                                                                                        \
    DEFINE(name, 1, __VA_ARGS__) DEFINE(name, 2, __VA_ARGS__) DEFINE(name, 4, __VA_ARGS__) DEFINE(name, 8, __VA_ARGS__)
DEFINE_SIZES(load, ADDRESS_IS_WHOLE, false)
DEFINE_SIZES(load_shared, ADDRESS_IS_SHARED, false)
DEFINE_SIZES(load_indexed, ADDRESS_IS_INDEXED, false)
DEFINE_SIZES(store, ADDRESS_IS_WHOLE, true)
DEFINE_SIZES(store_shared, ADDRESS_IS_SHARED, true)
DEFINE_SIZES(store_indexed, ADDRESS_IS_INDEXED, true)

void CLONED(install_memory)(HandlerTable *table)
{
#define SIZES(name) name##_1, name##_2, name##_4, name##_8
    static Handler *const handlers[] = {SIZES(load),  SIZES(load_shared),  SIZES(load_indexed),
                                        SIZES(store), SIZES(store_shared), SIZES(store_indexed)};
    memcpy((void *)&table->handlers[DO_LOAD], (const void *)handlers, sizeof handlers);
}
