/* Graphs, and their capture from streams. As in CUDA, one thread uses a graph at a time. */
#ifndef GPULINK_CUDA_DRIVER_GRAPH_H
#define GPULINK_CUDA_DRIVER_GRAPH_H

#include "cuda/driver/work.h"

typedef struct GraphNode {
    Handle handle;
    struct Graph *graph;
    size_t index;
    Work work;
    struct Graph **bodies; /* a child graph, or those of a conditional node */
    size_t body_count;

    Buffer predecessors, successors; /* of GraphNode pointers, in the order in which the edges were added */
    Buffer edge_data;                /* of each predecessor */

    CUDA_MEMCPY3D *given_copy; /* NULL unless the program described the copy so */
    Buffer hints;
    unsigned long long original_id; /* of the node that it is a clone of */
    bool is_captured;               /* by the capture that is going on */
    bool is_reused;                 /* it frees memory that a later node allocates again */
    unsigned long long search;      /* the last that came here */
} GraphNode;

/* What cuGraphConditionalHandleCreate made. The handle is the address of the value. */
typedef struct Condition {
    struct GraphMemory *cell;
    unsigned initial_value;
    bool has_initial_value, is_used;
} Condition;

typedef struct Graph {
    Handle handle;
    Buffer nodes;      /* of GraphNode pointers */
    Buffer holds;      /* on user objects */
    Buffer conditions; /* of Condition */
    GraphNode *parent; /* that owns it, or NULL */
    bool has_memory_nodes;
    const void *executable; /* that was last made from it, and may be gone */
    unsigned long long executable_id;

    unsigned long long capture_id; /* 0 unless streams are capturing into it, under their context's lock */
    LIST_ENTRY(Graph) capture_link;
    Stream *origin;   /* the stream that began that, */
    pthread_t thread; /* and the thread */
    CUstreamCaptureMode mode;
    bool is_borrowed; /* the capture did not create it */
    atomic_bool invalidated;
} Graph;

static inline GraphNode **node_list(const Buffer *nodes)
{
    return (GraphNode **)nodes->data;
}

static inline size_t node_count(const Buffer *nodes)
{
    return nodes->size / sizeof(GraphNode *);
}

#define EACH_CONDITION(condition, conditions)                                                                          \
    for (Condition *condition = (Condition *)(conditions)->data;                                                       \
         condition && condition != (Condition *)((conditions)->data + (conditions)->size); condition++)

CUresult nodes_append(Buffer *nodes, GraphNode *node);
bool nodes_hold(const Buffer *nodes, const GraphNode *node);

/* Where a new node goes. */
typedef struct Placement {
    Graph *graph;
    const CUgraphNode *dependencies;
    size_t count;
    const CUgraphEdgeData *edge_data; /* may be NULL */
} Placement;

CUresult graph_check(const Graph *graph);
CUresult graph_check_placement(Placement placement);
CUresult graph_add(CUgraphNode *added, Placement placement, const Work *work);

/* Takes a node out of its graph, and frees it with its bodies. */
void graph_remove(GraphNode *node);

/* Gives a new node its bodies: empty graphs or, for one, `body` itself. On failure the node is removed. */
CUresult graph_give_bodies(GraphNode *node, size_t count, Graph *body);

/* Whether it, or a graph within it, has memory of its own: nodes that allocate, free or decide. Such a graph has no
 * clones, and one executable at a time. */
bool graph_has_state(const Graph *graph);

/* ---- Edges (graph_edges.c) ---- */

/* All or none. */
CUresult edges_add_to(GraphNode *node, Placement placement);
void edges_remove_all(GraphNode *node);

/* ---- Memory that graphs own (graph_memory.c) ---- */

/* It has its address from the time that its node is added. Launches and cuMemFree change only whether it counts as
 * allocated, and it lasts while it does or while a graph refers to it. */
typedef struct GraphMemory GraphMemory;

/* The caller gets one reference. */
CUresult graph_memory_create(Context *context, size_t size, GraphMemory **created);
void graph_memory_retain(GraphMemory *block);
void graph_memory_release(GraphMemory *block);
CUdeviceptr graph_memory_address(const GraphMemory *block);

/* Whether it counts as allocated. The second fails if that is no change. */
bool graph_memory_is_live(const GraphMemory *block);
CUresult graph_memory_set_live(GraphMemory *block, bool is_live);

CUresult graph_add_allocation_at(CUgraphNode *added, Placement placement, Context *context, size_t size,
                                 CUdeviceptr *address);
CUresult graph_add_free_at(CUgraphNode *added, Placement placement, CUdeviceptr address);

/* ---- References to user objects (user_object.c) ---- */

CUresult holds_copy(Buffer *copy, const Buffer *holds);
void holds_free(Buffer *holds);

/* Keeps the objects until the work that the stream has now is done. */
CUresult holds_extend(const Buffer *holds, Stream *stream);

/* ---- Capture (capture.c) ---- */

CUresult capture_add(Stream *stream, const Work *work);
CUresult capture_allocation(Stream *stream, size_t size, CUdeviceptr *address);
CUresult capture_free(Stream *stream, CUdeviceptr address);

/* What an event stands for that was recorded in a capture. */
typedef struct CapturePoint {
    atomic_ullong capture_id; /* 0 for an event that was last recorded outside one */
    Buffer nodes;
} CapturePoint;

CUresult capture_record(Stream *stream, CapturePoint *point);

/* Makes the stream take part in the point's capture, and follow its nodes. */
CUresult capture_join(Stream *stream, const CapturePoint *point);

/* These fail, and spoil the captures concerned: if the context has any, for what they hold cannot be waited for; if
 * the point lies in one; and if the mode of one forbids this thread a call that no stream orders, such as cuMemAlloc.
 */
CUresult capture_refuse_wait(Context *context);
CUresult capture_refuse_query(const CapturePoint *point);
CUresult capture_refuse_unordered(void);

/* Spoils the stream's capture, and returns `result`. */
CUresult capture_fail(Stream *stream, CUresult result);

/* For a stream that is being destroyed, capturing or not. */
void capture_leave(Stream *stream);

#endif
