/* What loads, stores, atomics and asynchronous copies share. */
#ifndef GPULINK_CODEGEN_LOWER_MEMORY_H
#define GPULINK_CODEGEN_LOWER_MEMORY_H

#include "codegen/lower/bits.h"
#include "codegen/lower/symbols.h"

enum { MAX_VECTOR = 8 };

/* A cluster counts as the device. */
typedef enum Scope { SCOPE_BLOCK, SCOPE_DEVICE, SCOPE_SYSTEM } Scope;

typedef struct Ordering {
    LLVMAtomicOrdering order;
    Scope scope;
} Ordering;

/* .relaxed, .acquire, .release, .acq_rel or .sc, and a scope; what is absent comes from `usual`. */
Ordering take_ordering(Lowering *lowering, Ordering usual);

/* Makes a load, store, atomicrmw or fence atomic. */
Value with_ordering(const Ir *ir, Value access, Ordering ordering);

/* Eviction priorities, prefetch sizes and cache policies, which mean nothing off NVIDIA. */
void take_cache_hints(Lowering *lowering);

typedef enum Update {
    UPDATE_AND,
    UPDATE_OR,
    UPDATE_XOR,
    UPDATE_EXCHANGE,
    UPDATE_ADD,
    UPDATE_INCREMENT,
    UPDATE_DECREMENT,
    UPDATE_MIN,
    UPDATE_MAX,
    UPDATE_ADD_SUBNORMALS /* of f32, without flushing them */
} Update;

Update take_update(Lowering *lowering, Type type);

/* Returns the old value. Both are llvm_type(type). */
Value atomic_update(Lowering *lowering, Update update, Type type, Value pointer, Value value, Ordering ordering);

/* Tell an mbarrier that an asynchronous operation has arrived, or has moved some bytes. */
void mbarrier_arrive_once(Lowering *lowering, Value mbarrier);
void mbarrier_complete_bytes(Lowering *lowering, Value mbarrier, Value bytes);

/* st.bulk. */
void store_zeros_in_bulk(Lowering *lowering);

/* For st.async and red.async: the mbarrier of operand 2 on which the caller must complete its bytes, or NULL. */
Value begin_async_store(Lowering *lowering, Window window);

#endif
