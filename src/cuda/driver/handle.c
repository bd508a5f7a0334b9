/* The table of live handles. */
#include "cuda/driver/driver.h"

#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Ranges handles;

bool handle_add(Handle *handle, HandleKind kind)
{
    *handle = (Handle){{(uintptr_t)handle, 1}, kind, unique_id()};
    pthread_mutex_lock(&lock);
    bool added = ranges_add(&handles, &handle->range);
    pthread_mutex_unlock(&lock);
    return added;
}

void handle_remove(Handle *handle)
{
    pthread_mutex_lock(&lock);
    ranges_remove(&handles, &handle->range);
    pthread_mutex_unlock(&lock);
}

/* A copy, whose id is 0 if there is no such object. */
static Handle find(const void *object)
{
    pthread_mutex_lock(&lock);
    const Handle *found = (const Handle *)ranges_find(&handles, (uintptr_t)object, 1);
    Handle handle = found ? *found : (Handle){0};
    pthread_mutex_unlock(&lock);
    return handle;
}

CUresult handle_check(const void *object, HandleKind kind)
{
    Handle handle = find(object);
    return handle.id && handle.kind == kind ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

bool handle_lives(const void *object, unsigned long long id)
{
    return id && find(object).id == id;
}

void *handle_new(size_t size, HandleKind kind)
{
    Handle *handle = calloc(1, size);
    if (!handle || handle_add(handle, kind))
        return handle;
    free(handle);
    return NULL;
}

void handle_delete(void *object)
{
    handle_remove(object);
    free(object);
}

unsigned long long unique_id(void)
{
    static atomic_ullong last;
    return ++last;
}
