/* cuGraphDebugDotPrint: a graph in Graphviz's language. */
#include "cuda/driver/graph.h"
#include "cuda/driver/module.h"

#include <errno.h>
#include <stdio.h>

static void print_label(FILE *file, const Work *work)
{
    static const char *const type_names[] = {"KERNEL",     "MEMCPY",       "MEMSET",
                                             "HOST",       "GRAPH",        "EMPTY",
                                             "EVENT_WAIT", "EVENT_RECORD", [CU_GRAPH_NODE_TYPE_MEM_ALLOC] = "MEM_ALLOC",
                                             "MEM_FREE",   "BATCH_MEM_OP", "CONDITIONAL"};
    static const char *const conditional_names[] = {"IF", "WHILE", "SWITCH"};
    fputs(type_names[work->type], file);
    if (work->type == CU_GRAPH_NODE_TYPE_KERNEL && handle_lives(work->kernel.function, work->kernel.function_id)) {
        const uint32_t *grid = work->kernel.launch.grid, *block = work->kernel.launch.block;
        fputs("\\n", file);
        for (const char *letter = work->kernel.function->name; *letter; letter++)
            fprintf(file, *letter == '"' || *letter == '\\' ? "\\%c" : "%c", *letter);
        fprintf(file, "\\ngrid %u,%u,%u block %u,%u,%u", grid[0], grid[1], grid[2], block[0], block[1], block[2]);
    } else if (work->type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        fprintf(file, "\\n%zu bytes", work->copy.width * work->copy.height * work->copy.depth);
    } else if (work->type == CU_GRAPH_NODE_TYPE_MEMSET) {
        fprintf(file, "\\n%zu bytes", work->fill.width * work->fill.height * work->fill.element_size);
    } else if (work->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
        fprintf(file, "\\n%zu bytes", work->memory.size);
    } else if (work->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
        fprintf(file, "\\n%s", conditional_names[work->memory.conditional]);
    }
}

static void print_graph(FILE *file, const Graph *graph)
{
    for (size_t i = 0; i < node_count(&graph->nodes); i++) {
        const GraphNode *node = node_list(&graph->nodes)[i];
        fprintf(file, "node%llu [label=\"%llu: ", node->handle.id, node->handle.id);
        print_label(file, &node->work);
        fputs("\"];\n", file);
        for (size_t k = 0; k < node_count(&node->predecessors); k++)
            fprintf(file, "node%llu -> node%llu;\n", node_list(&node->predecessors)[k]->handle.id, node->handle.id);
        for (size_t k = 0; k < node->body_count; k++) {
            fprintf(file, "subgraph cluster%llu {\nlabel=\"body %zu of %llu\";\n", node->bodies[k]->handle.id, k,
                    node->handle.id);
            print_graph(file, node->bodies[k]);
            fputs("}\n", file);
        }
    }
}

/* The flags ask for more detail, which is the same here for all. */
CUresult graph_print_dot(CUgraph graph, const char *path, unsigned flags)
{
    (void)flags;
    TRY(graph_check(graph));
    REQUIRE(path);
    FILE *file = fopen(path, "we");
    if (file) {
        fputs("digraph dot {\nnode [shape=box];\n", file);
        print_graph(file, graph);
        fputs("}\n", file);
        bool failed = ferror(file);
        if (fclose(file) == 0 && !failed)
            return CUDA_SUCCESS;
    }
    call_explain("cannot write '%s': %s", path, strerror(errno));
    return CUDA_ERROR_OPERATING_SYSTEM;
}
