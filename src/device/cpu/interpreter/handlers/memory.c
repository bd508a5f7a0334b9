/* Loads and stores. Where the survey of the addresses has found them consecutive or all the same, the lanes of a vector
 * make one access. Other lanes go one by one, in order, so the highest wins a store. */
#include "device/cpu/interpreter/handlers/clones.h"

typedef uint32_t LooseWords __attribute__((vector_size(sizeof(Words)), aligned(1), may_alias));
typedef uint16_t LooseHalves __attribute__((vector_size(sizeof(Words) / 2), aligned(1), may_alias));
typedef uint8_t LooseBytes __attribute__((vector_size(sizeof(Words) / 4), aligned(1), may_alias));

enum { PREFETCH_DISTANCE = 256 };

/* The last three are constants in each handler. */
typedef struct Transfer {
    Addresses addresses;
    void *row;
    uint32_t misalignment; /* the bits that an address must not have */
    AddressForm form;
    unsigned size;
    bool stores;
} Transfer;

ALWAYS_INLINE void move_lane(Transfer transfer, uintptr_t address, unsigned lane)
{
    if (transfer.stores) {
        uint64_t value = read_lane(transfer.row, transfer.size == 8, lane);
        memcpy((void *)address, &value, transfer.size);
    } else {
        uint64_t value = 0;
        memcpy(&value, (const void *)address, transfer.size);
        write_lane(transfer.row, transfer.size == 8, lane, value);
    }
}

ALWAYS_INLINE void move_vector(Transfer transfer, uintptr_t address, unsigned vector)
{
    Words *words = (Words *)transfer.row + (size_t)vector * (transfer.size == 8 ? 2 : 1);
    EACH_VECTOR (i, transfer.size / 4)
        if (transfer.stores)
            ((LooseWords *)address)[i] = words[i];
        else
            words[i] = ((LooseWords *)address)[i];
    if (transfer.size == 2 && transfer.stores)
        *(LooseHalves *)address = __builtin_convertvector(*words, LooseHalves);
    else if (transfer.size == 2)
        *words = __builtin_convertvector(*(LooseHalves *)address, Words);
    else if (transfer.size == 1 && transfer.stores)
        *(LooseBytes *)address = __builtin_convertvector(*words, LooseBytes);
    else if (transfer.size == 1)
        *words = __builtin_convertvector(*(LooseBytes *)address, Words);
}

ALWAYS_INLINE void load_for_vector(Transfer transfer, uintptr_t address, unsigned vector)
{
    uint64_t wide = 0;
    uint32_t word = 0;
    memcpy(transfer.size == 8 ? (void *)&wide : &word, (const void *)address, transfer.size);
    WideWords *wide_words = (WideWords *)transfer.row + (size_t)2 * vector;
    if (transfer.size == 8)
        wide_words[0] = wide_words[1] = (WideWords){0} + wide;
    else
        ((Words *)transfer.row)[vector] = (Words){0} + word;
}

/* The bytes from one lane's address to the next within a vector, or else UINT32_MAX. */
ALWAYS_INLINE uint32_t step_of(Transfer transfer)
{
    const Survey *survey = survey_of(transfer.addresses.row);
    return survey->run >= VECTOR_LANES ? survey->step << transfer.addresses.shift : UINT32_MAX;
}

/* Words that lie a step apart. A load builds each vector in registers, since the next operation reads it whole. */
ALWAYS_INLINE void move_strided(Transfer transfer, uintptr_t address, unsigned vector, size_t step)
{
    Words *row = (Words *)transfer.row + vector, words = {0};
#pragma GCC unroll 16
    for (unsigned i = 0; i < VECTOR_LANES; i++, address += step)
        if (transfer.stores)
            *(volatile uint32_t *)address = (*row)[i];
        else
            words[i] = *(const uint32_t *)address;
    if (!transfer.stores)
        *row = words;
}

ALWAYS_INLINE void *values_of(const Op *op, uint8_t *frame, bool stores)
{
    return frame + (stores ? op->b : op->d);
}

/* Few accesses are under way at once, so each asks for what a later warp or block is likely to want. */
ALWAYS_INLINE void prefetch_after(Transfer transfer, uintptr_t address)
{
    for (unsigned line = 0; transfer.form != ADDRESS_IS_SHARED && line < CPU_WARP_LANES * transfer.size; line += 64)
        __builtin_prefetch((const void *)(address + PREFETCH_DISTANCE + line));
}

/* Moves a whole warp for the operation and its followers. The addresses are each vector's, less the offset. */
ALWAYS_INLINE const Op *move_vectors(Transfer transfer, const Op *op, uint8_t *frame, InterpretedWarp *warp,
                                     const uintptr_t addresses[VECTORS], bool are_alike)
{
    unsigned followers = transfer.size == 4 ? op->detail / ACCESS_FOLLOWER_UNIT : 0;
    for (;; warp->op = op, transfer.row = values_of(op, frame, transfer.stores)) {
        intptr_t offset = (int32_t)op->c;
        EACH_VECTOR (i, VECTORS)
            (are_alike ? load_for_vector : move_vector)(transfer, addresses[i] + offset, i);
        op++;
        __asm__("" : "+r"(op)); /* keeps the compiler from working the end out beforehand, which takes longer */
        if (!followers--)
            return op;
    }
}

/* Each lane has two or four neighbouring words, as in ld.v4, and the next lane those after them. */
ALWAYS_INLINE bool move_interleaved(const Op *op, uint8_t *frame, uintptr_t address, unsigned count, bool stores)
{
    uint32_t *rows[4], *memory = (uint32_t *)address;
    if (op->detail / ACCESS_FOLLOWER_UNIT + 1u < count)
        return false;
    EACH_VECTOR (i, count) {
        if (op[i].c != op->c + i * sizeof *memory)
            return false;
        rows[i] = values_of(op + i, frame, stores);
    }
    ALL_LANES (lane)
        EACH_VECTOR (i, count)
            if (stores)
                memory[count * lane + i] = rows[i][lane];
            else
                rows[i][lane] = memory[count * lane + i];
    return true;
}

static __attribute__((noinline, cold, noreturn)) void refuse_address(InterpretedWarp *warp, unsigned lane,
                                                                     uint64_t address)
{
    fault_misaligned(warp, warp->op, lane, address, (warp->op->detail & ACCESS_MISALIGNMENT) + 1);
    __builtin_unreachable();
}

ALWAYS_INLINE uintptr_t checked_address(Transfer transfer, InterpretedWarp *warp, unsigned lane)
{
    uintptr_t address = lane_address(transfer.addresses, transfer.form, lane);
    if (address & transfer.misalignment)
        refuse_address(warp, lane, address - (transfer.form == ADDRESS_IS_SHARED ? (uintptr_t)warp->block->shared : 0));
    return address;
}

/* Moves the running lanes of one vector, if they have a pattern. Idle lanes may load too, from a page that a running
 * one touches. */
ALWAYS_INLINE bool move_run(Transfer transfer, InterpretedWarp *warp, unsigned vector, uint32_t lanes)
{
    enum { LEAST_PAGE_BYTES = 4096 };
    uint32_t step = step_of(transfer), first = __builtin_ctz(lanes);
    if (step & transfer.misalignment || (step != transfer.size && (step || transfer.stores)))
        return false;
    uintptr_t start = checked_address(transfer, warp, vector * VECTOR_LANES + first) - (uintptr_t)first * step;
    if (!step)
        load_for_vector(transfer, start, vector);
    else if (lanes == first_lanes(VECTOR_LANES) ||
             (!transfer.stores && start % LEAST_PAGE_BYTES + VECTOR_LANES * step <= LEAST_PAGE_BYTES))
        move_vector(transfer, start, vector);
    else
        return false;
    return true;
}

ALWAYS_INLINE void move_apart(Transfer transfer, InterpretedWarp *warp)
{
    uint32_t mask = warp->mask;
#pragma GCC unroll 1
    for (unsigned vector = 0; vector < VECTORS; vector++) {
        uint32_t first = vector * VECTOR_LANES, lanes = mask >> first & first_lanes(VECTOR_LANES);
        if (!lanes || move_run(transfer, warp, vector, lanes))
            continue;
        if (lanes != first_lanes(VECTOR_LANES)) {
            EACH_BIT (lane, lanes << first)
                move_lane(transfer, checked_address(transfer, warp, lane), lane);
        } else {
#pragma GCC unroll 16
            for (unsigned i = 0; i < VECTOR_LANES; i++)
                move_lane(transfer, checked_address(transfer, warp, first + i), first + i);
        }
    }
}

ALWAYS_INLINE Transfer transfer_of(const Op *op, uint8_t *frame, void *result, const InterpretedWarp *warp,
                                   unsigned size, AddressForm form, bool stores)
{
    return (Transfer){addresses_of(op, frame, warp, form, stores),
                      stores ? frame + op->b : result,
                      op->detail & ACCESS_MISALIGNMENT,
                      form,
                      size,
                      stores};
}

/* The usual case: all lanes are consecutive. */
ALWAYS_INLINE bool move_one_run(Transfer transfer)
{
    const Survey *survey = survey_of(transfer.addresses.row);
    if (survey->run != CPU_WARP_LANES || survey->step << transfer.addresses.shift != transfer.size)
        return false;
    uintptr_t address = surveyed_address(transfer.addresses, transfer.form, 0);
    if ((address | transfer.size) & transfer.misalignment)
        return false;
    EACH_VECTOR (i, VECTORS)
        move_vector(transfer, address + (size_t)i * VECTOR_LANES * transfer.size, i);
    prefetch_after(transfer, address);
    return true;
}

/* These two return the next operation, or NULL if the warp has no such pattern. The first is for vectors that are
 * consecutive or all the same. */
ALWAYS_INLINE const Op *move_runs(Transfer transfer, const Op *op, uint8_t *frame, InterpretedWarp *warp)
{
    uintptr_t addresses[VECTORS], bits = 0;
    uint32_t step = step_of(transfer);
    if (step != transfer.size && (step || transfer.stores))
        return NULL;
    transfer.addresses.base -= (uintptr_t)transfer.addresses.offset;
    EACH_VECTOR (i, VECTORS) {
        addresses[i] = surveyed_address(transfer.addresses, transfer.form, i * VECTOR_LANES);
        bits |= addresses[i] + (uintptr_t)transfer.addresses.offset;
    }
    if ((bits | step) & transfer.misalignment)
        return NULL;
    return step ? move_vectors(transfer, op, frame, warp, addresses, false)
                : move_vectors(transfer, op, frame, warp, addresses, true);
}

ALWAYS_INLINE const Op *move_words_in_steps(Transfer transfer, const Op *op, uint8_t *frame, InterpretedWarp *warp)
{
    uintptr_t addresses[VECTORS], bits = 0;
    uint32_t step = step_of(transfer);
    if (transfer.size != 4 || step == UINT32_MAX || warp->mask != UINT32_MAX)
        return NULL;
    EACH_VECTOR (i, VECTORS)
        bits |= addresses[i] = surveyed_address(transfer.addresses, transfer.form, i * VECTOR_LANES);
    if ((bits | step) & transfer.misalignment)
        return NULL;
    bool is_one_run = survey_of(transfer.addresses.row)->run == CPU_WARP_LANES;
    if (is_one_run && step == 16 && move_interleaved(op, frame, addresses[0], 4, transfer.stores))
        return op + 4;
    if (is_one_run && step == 8 && move_interleaved(op, frame, addresses[0], 2, transfer.stores))
        return op + 2;
    EACH_VECTOR (i, VECTORS)
        move_strided(transfer, addresses[i], i, step);
    return op + 1;
}

/* Each case is a function of its own, so that the usual ones save no registers. */
#define DEFINE(name, size, form, stores)                                                                               \
    static __attribute__((noinline)) HANDLER(name##_##size##_apart)                                                    \
    {                                                                                                                  \
        Transfer transfer = transfer_of(op, frame, result, warp, size, form, stores);                                  \
        const Op *after = move_words_in_steps(transfer, op, frame, warp);                                              \
        if (!after)                                                                                                    \
            move_apart(transfer, warp);                                                                                \
        return GO_TO(after ? after : op + 1);                                                                          \
    }                                                                                                                  \
    static __attribute__((noinline)) HANDLER(name##_##size##_in_runs)                                                  \
    {                                                                                                                  \
        const Op *after = move_runs(transfer_of(op, frame, result, warp, size, form, stores), op, frame, warp);        \
        return after ? GO_TO(after) : name##_##size##_apart(op, frame, result, warp, next);                            \
    }                                                                                                                  \
    static __attribute__((noinline)) HANDLER(name##_##size)                                                            \
    {                                                                                                                  \
        warp->op = op;                                                                                                 \
        if (warp->mask != UINT32_MAX)                                                                                  \
            return name##_##size##_apart(op, frame, result, warp, next);                                               \
        if (op->detail < ACCESS_FOLLOWER_UNIT &&                                                                       \
            move_one_run(transfer_of(op, frame, result, warp, size, form, stores)))                                    \
            return GO_TO(op + 1);                                                                                      \
        return name##_##size##_in_runs(op, frame, result, warp, next);                                                 \
    }
#define DEFINE_SIZES(name, ...)                                                                                        \
    DEFINE(name, 1, __VA_ARGS__) DEFINE(name, 2, __VA_ARGS__) DEFINE(name, 4, __VA_ARGS__) DEFINE(name, 8, __VA_ARGS__)
DEFINE_SIZES(load, ADDRESS_IS_WHOLE, false)
DEFINE_SIZES(load_shared, ADDRESS_IS_SHARED, false)
DEFINE_SIZES(load_indexed, ADDRESS_IS_INDEXED, false)
DEFINE_SIZES(store, ADDRESS_IS_WHOLE, true)
DEFINE_SIZES(store_shared, ADDRESS_IS_SHARED, true)
DEFINE_SIZES(store_indexed, ADDRESS_IS_INDEXED, true)

/* For INDEXES_WORDS, whose detail is known. */
#define DEFINE_WORDS(name, form, stores)                                                                               \
    static HANDLER(name##_words)                                                                                       \
    {                                                                                                                  \
        Transfer transfer = transfer_of(op, frame, result, warp, 4, form, stores);                                     \
        transfer.addresses.shift = 2;                                                                                  \
        transfer.misalignment = 3;                                                                                     \
        warp->op = op;                                                                                                 \
        return warp->mask == UINT32_MAX && move_one_run(transfer) ? GO_TO(op + 1)                                      \
                                                                  : name##_4(op, frame, result, warp, next);           \
    }
DEFINE_WORDS(load_shared, ADDRESS_IS_SHARED, false)
DEFINE_WORDS(load_indexed, ADDRESS_IS_INDEXED, false)
DEFINE_WORDS(store_shared, ADDRESS_IS_SHARED, true)
DEFINE_WORDS(store_indexed, ADDRESS_IS_INDEXED, true)

void CLONED(install_memory)(HandlerTable *table)
{
#define SIZES(name) name##_1, name##_2, name##_4, name##_8
    static Handler *const handlers[] = {SIZES(load),  SIZES(load_shared),  SIZES(load_indexed),
                                        SIZES(store), SIZES(store_shared), SIZES(store_indexed)};
    memcpy((void *)&table->handlers[DO_LOAD], (const void *)handlers, sizeof handlers);
    Handler **for_words = table->variants[INDEXES_WORDS] + 2;
    for_words[DO_LOAD + 4 * ADDRESS_IS_SHARED] = load_shared_words;
    for_words[DO_LOAD + 4 * ADDRESS_IS_INDEXED] = load_indexed_words;
    for_words[DO_STORE + 4 * ADDRESS_IS_SHARED] = store_shared_words;
    for_words[DO_STORE + 4 * ADDRESS_IS_INDEXED] = store_indexed_words;
}
