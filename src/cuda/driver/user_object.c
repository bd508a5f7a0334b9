/* User objects: a program's own resources, whose destructor runs once no graph or launch needs them. */
#include "cuda/driver/graph.h"

typedef struct UserObject {
    Handle handle;
    void *resource;
    CUhostFn destructor;
    atomic_ullong references;
} UserObject;

static void release(UserObject *object, unsigned count)
{
    if (atomic_fetch_sub(&object->references, count) != count)
        return;
    object->destructor(object->resource);
    handle_delete(object);
}

static CUresult check_object(const UserObject *object, unsigned count)
{
    REQUIRE(!handle_check(object, HANDLE_USER_OBJECT) && count && count <= INT32_MAX);
    return CUDA_SUCCESS;
}

CUresult user_object_create(CUuserObject *created, void *resource, CUhostFn destructor, unsigned count, unsigned flags)
{
    REQUIRE(created && destructor && count && count <= INT32_MAX && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    UserObject *object = handle_new(sizeof *object, HANDLE_USER_OBJECT);
    if (!object)
        return CUDA_ERROR_OUT_OF_MEMORY;
    object->resource = resource;
    object->destructor = destructor;
    object->references = count;
    *created = object;
    return CUDA_SUCCESS;
}

CUresult user_object_retain(CUuserObject object, unsigned count)
{
    TRY(check_object(object, count));
    object->references += count;
    return CUDA_SUCCESS;
}

CUresult user_object_release(CUuserObject object, unsigned count)
{
    TRY(check_object(object, count));
    REQUIRE(count <= object->references);
    release(object, count);
    return CUDA_SUCCESS;
}

/* ---- References that graphs hold ---- */

typedef struct Hold {
    UserObject *object;
    unsigned count;
} Hold;

#define EACH_HOLD(hold, holds)                                                                                         \
    for (Hold *hold = (Hold *)(holds)->data; hold && hold != (Hold *)((holds)->data + (holds)->size); hold++)

static CUresult add_hold(Buffer *holds, UserObject *object, unsigned count, bool is_moved)
{
    buffer_append(holds, &(Hold){object, count}, sizeof(Hold));
    if (holds->failed)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (!is_moved)
        object->references += count;
    return CUDA_SUCCESS;
}

CUresult user_object_attach(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    REQUIRE(!handle_check(graph, HANDLE_GRAPH) && flags <= CU_GRAPH_USER_OBJECT_MOVE);
    TRY(check_object(object, count));
    bool is_moved = flags == CU_GRAPH_USER_OBJECT_MOVE;
    REQUIRE(!is_moved || count <= object->references);
    return add_hold(&graph->holds, object, count, is_moved);
}

CUresult user_object_detach(CUgraph graph, CUuserObject object, unsigned count)
{
    REQUIRE(!handle_check(graph, HANDLE_GRAPH));
    TRY(check_object(object, count));
    uint64_t held = 0;
    EACH_HOLD (hold, &graph->holds)
        held += hold->object == object ? hold->count : 0;
    REQUIRE(count <= held);
    unsigned left = count;
    EACH_HOLD (hold, &graph->holds) {
        unsigned taken = hold->object == object ? MIN(hold->count, left) : 0;
        hold->count -= taken;
        left -= taken;
    }
    release(object, count);
    return CUDA_SUCCESS;
}

CUresult holds_copy(Buffer *copy, const Buffer *holds)
{
    EACH_HOLD (hold, holds) {
        if (hold->count)
            TRY(add_hold(copy, hold->object, 1, false));
    }
    return CUDA_SUCCESS;
}

void holds_free(Buffer *holds)
{
    EACH_HOLD (hold, holds) {
        if (hold->count)
            release(hold->object, hold->count);
    }
    buffer_free(holds);
}

/* A callback, as a host function does not run after a fault. */
static void release_one(CUstream stream, CUresult fault, void *object)
{
    (void)stream, (void)fault;
    release(object, 1);
}

CUresult holds_extend(const Buffer *holds, Stream *stream)
{
    if (stream->capture)
        return holds_copy(&stream->capture->holds, holds);
    EACH_HOLD (hold, holds) {
        hold->object->references++;
        CUresult result = launch_callback(stream, release_one, hold->object, 0);
        if (result) {
            hold->object->references--;
            return result;
        }
    }
    return CUDA_SUCCESS;
}
