/* Memory that graphs own, and the nodes that allocate and free it. */
#include "cuda/driver/graph.h"
#include "cuda/driver/memory.h"

#include <stdlib.h>

/* How many of a new node's ancestors are searched for memory to use again. */
enum { MOST_SEARCHED_NODES = 1024 };

struct GraphMemory {
    LIST_ENTRY(GraphMemory) link;
    CUdeviceptr address;
    size_t size;
    size_t references;
    bool is_live, is_reserved; /* the second: it has been live since the last trim */
    /* The last nodes that were added for it. */
    unsigned long long allocating_graph, freeing_graph;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of these, and of the counts and flags of every block */
static LIST_HEAD(, GraphMemory) blocks;
static cuuint64_t reserved_bytes, most_used_bytes, most_reserved_bytes;

CUresult graph_memory_create(Context *context, size_t size, GraphMemory **created)
{
    GraphMemory *block = calloc(1, sizeof *block);
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result =
        memory_allocate_like(&(Allocation){{0, size}, .context = context, .graph_memory = block}, &block->address);
    if (result) {
        free(block);
        return result;
    }
    block->size = size;
    block->references = 1;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&blocks, block, link);
    pthread_mutex_unlock(&lock);
    *created = block;
    return CUDA_SUCCESS;
}

CUdeviceptr graph_memory_address(const GraphMemory *block)
{
    return block->address;
}

/* The caller holds the lock. */
static void set_reserved(GraphMemory *block, bool is_reserved)
{
    if (block->is_reserved != is_reserved)
        reserved_bytes += is_reserved ? block->size : -block->size;
    block->is_reserved = is_reserved;
    most_used_bytes = MAX(most_used_bytes, reserved_bytes);
    most_reserved_bytes = MAX(most_reserved_bytes, reserved_bytes);
}

/* Lets go of the lock, and frees the block if nothing needs it. Its memory may have ended with its context. */
static void unlock_and_collect(GraphMemory *block)
{
    bool is_needed = block->references || block->is_live;
    if (!is_needed) {
        set_reserved(block, false);
        LIST_REMOVE(block, link);
    }
    pthread_mutex_unlock(&lock);
    if (is_needed)
        return;
    Allocation allocation;
    if (memory_find(block->address, &allocation) && allocation.graph_memory == block)
        memory_retire(block->address);
    free(block);
}

void graph_memory_retain(GraphMemory *block)
{
    pthread_mutex_lock(&lock);
    block->references++;
    pthread_mutex_unlock(&lock);
}

void graph_memory_release(GraphMemory *block)
{
    pthread_mutex_lock(&lock);
    block->references--;
    unlock_and_collect(block);
}

bool graph_memory_is_live(const GraphMemory *block)
{
    pthread_mutex_lock(&lock);
    bool is_live = block->is_live;
    pthread_mutex_unlock(&lock);
    return is_live;
}

CUresult graph_memory_set_live(GraphMemory *block, bool is_live)
{
    pthread_mutex_lock(&lock);
    bool changes = block->is_live != is_live;
    block->is_live = is_live;
    if (is_live)
        set_reserved(block, true);
    unlock_and_collect(block);
    REQUIRE(changes);
    return CUDA_SUCCESS;
}

/* ---- Nodes ---- */

/* An ancestor that frees enough memory of this graph's own, which no other node has taken over. */
static GraphNode *find_reusable(Placement placement, size_t size)
{
    GraphNode *queue[MOST_SEARCHED_NODES], *best = NULL;
    unsigned long long search = unique_id();
    size_t count = 0, more_count = placement.count;
    const CUgraphNode *more = placement.dependencies;
    for (size_t next = 0;; next++) {
        for (size_t i = 0; i < more_count && count < MOST_SEARCHED_NODES; i++) {
            if (more[i]->search != search)
                (queue[count++] = more[i])->search = search;
        }
        if (next == count)
            return best;
        GraphNode *node = queue[next];
        const GraphMemory *block =
            node->work.type == CU_GRAPH_NODE_TYPE_MEM_FREE && !node->is_reused ? node->work.memory.block : NULL;
        if (block && block->allocating_graph == placement.graph->handle.id && block->size >= size &&
            (!best || block->size < best->work.memory.block->size))
            best = node;
        more = node_list(&node->predecessors);
        more_count = node_count(&node->predecessors);
    }
}

CUresult graph_add_allocation_at(CUgraphNode *added, Placement placement, Context *context, size_t size,
                                 CUdeviceptr *address)
{
    TRY(graph_check_placement(placement));
    REQUIRE(size);
    GraphNode *freeing = find_reusable(placement, size);
    GraphMemory *block = freeing ? freeing->work.memory.block : NULL;
    if (block)
        graph_memory_retain(block);
    else
        TRY(graph_memory_create(context, size, &block));
    CUresult result = graph_add(added, placement, &(Work){CU_GRAPH_NODE_TYPE_MEM_ALLOC, .memory = {block, size}});
    if (!result) {
        if (freeing)
            freeing->is_reused = true;
        placement.graph->has_memory_nodes = true;
        block->allocating_graph = placement.graph->handle.id;
        block->freeing_graph = 0;
        *address = block->address;
    }
    graph_memory_release(block);
    return result;
}

CUresult graph_add_free_at(CUgraphNode *added, Placement placement, CUdeviceptr address)
{
    Allocation allocation;
    TRY(graph_check_placement(placement));
    GraphMemory *block = memory_find(address, &allocation) ? allocation.graph_memory : NULL;
    if (!block || block->address != address || !block->allocating_graph) {
        call_explain("a graph can free only what a graph allocates");
        return CUDA_ERROR_INVALID_VALUE;
    }
    REQUIRE(block->freeing_graph != placement.graph->handle.id && block->freeing_graph != block->allocating_graph);
    TRY(graph_add(added, placement, &(Work){CU_GRAPH_NODE_TYPE_MEM_FREE, .memory = {block}}));
    placement.graph->has_memory_nodes = true;
    block->freeing_graph = placement.graph->handle.id;
    return CUDA_SUCCESS;
}

/* ---- The device's figures ---- */

CUresult graph_memory_trim(CUdevice device)
{
    GraphMemory *block;
    TRY(device_check(device));
    pthread_mutex_lock(&lock);
    LIST_FOREACH (block, &blocks, link)
        set_reserved(block, block->is_live);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static cuuint64_t *figure_of(CUgraphMem_attribute attribute)
{
    return attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH       ? &most_used_bytes
           : attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH ? &most_reserved_bytes
                                                              : &reserved_bytes;
}

CUresult graph_memory_attribute(CUdevice device, CUgraphMem_attribute attribute, void *value)
{
    TRY(device_check(device));
    REQUIRE(value && attribute <= CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH);
    pthread_mutex_lock(&lock);
    memcpy(value, figure_of(attribute), sizeof(cuuint64_t));
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

/* A high-water mark can only be reset, by 0. */
CUresult graph_memory_set_attribute(CUdevice device, CUgraphMem_attribute attribute, void *value)
{
    TRY(device_check(device));
    REQUIRE(value && *(const cuuint64_t *)value == 0 && figure_of(attribute) != &reserved_bytes);
    pthread_mutex_lock(&lock);
    *figure_of(attribute) = 0;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}
