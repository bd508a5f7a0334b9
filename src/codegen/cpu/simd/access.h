/* What memory.c, which works out where the lanes' records lie, gives to moves.c, which moves them. */
#ifndef GPULINK_CODEGEN_CPU_SIMD_ACCESS_H
#define GPULINK_CODEGEN_CPU_SIMD_ACCESS_H

#include "codegen/cpu/simd/emit.h"

enum {
    MAX_FIELDS = 4,
    MAX_SPAN = 128 /* elements that are moved to get at some of them */
};
_Static_assert(MAX_SPAN * 8 <= SIMD_SHARED_SLACK, "a span with one valid element stays within the slack");

typedef struct Record {
    const Fact *fields[MAX_FIELDS]; /* in the order of their addresses, which is that of the code */
    unsigned count;
    bool stores;
    bool is_interleaved;  /* it is a word of such local memory */
    unsigned space, size; /* of a field */
    LLVMTypeRef type;
    int64_t strand_step; /* what each strand of a thread adds to the address of the one before */
    Value unread; /* where the lanes of a load with one field lie, if move_record has left it to be read from there */
    const struct Record *source; /* of a store that only copies what this loads */
    bool is_source;
} Record;

/* Four words, as in ld.v4.b32. */
static inline bool is_quad(const Record *record)
{
    return record->count == 4 && record->size == 4;
}

static inline unsigned record_bytes(const Record *record)
{
    return record->count * record->size;
}

/* Each lane's address is base + offsets[lane], or else base + steps[lane] as long as `holds` is true or NULL. */
typedef struct Addresses {
    Value base, offsets, holds;
    int64_t steps[WARP_SIZE];
    Wide extended; /* with `holds`, the exact form */
} Addresses;

/* `address` is the record's first, or that in one row. */
Addresses locate_records(Emitter *emitter, const Record *record, Wide address);

/* What locate_records gave, in a form that needs no test. */
Addresses locate_exactly(Emitter *emitter, const Record *record, const Addresses *addresses);

/* For an address that varies: the records side by side, if `holds`. That is NULL where it is not worth a test. */
Addresses guess_dense_records(Emitter *emitter, const Record *record, Wide address);

/* `fields` holds a vector of record->type for each field. */
void move_record(Emitter *emitter, Record *record, Value *fields);

/* An i1: whether an address that varies is the same in all lanes, and if so which, as an i64. */
Value guess_one_address(Emitter *emitter, Wide address, Value *first);

/* Asks for what later gangs will want, if this one's records lie within so many bytes from `first`, an i64. A negative
 * count says that the lanes go through them backwards. */
void prefetch_beyond(Emitter *emitter, const Record *record, Value first, int64_t bytes);

/* Does a store that has a source, and that load with it. */
void copy_record(Emitter *emitter, const Record *record);

#endif
