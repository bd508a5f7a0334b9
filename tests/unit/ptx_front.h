/* Takes text through the PTX front end, for its tests. */
#ifndef GPULINK_TESTS_PTX_FRONT_H
#define GPULINK_TESTS_PTX_FRONT_H

#include "ptx/ptx.h"

#include <cmocka.h>

#define HEADER ".version 8.7\n.target sm_90a\n.address_size 64\n"
#define REGISTERS ".reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .f32 %f<9>; .reg .pred %p<9>; .reg .b16 %h<9>;"
/* `body` starts on line 5, and `before` on line 4. */
#define KERNEL_AFTER(before, body) HEADER before ".entry k(.param .u64 out) {" REGISTERS "\n" body "\n}\n"
#define KERNEL(body) KERNEL_AFTER("", body)

typedef struct Front {
    Arena arena;
    Reporter reporter;
    Printed printed;
    const SecondOpinion *second_opinion;
} Front;

static inline int front_begin(void **state)
{
    Front *front = *state = test_calloc(1, sizeof *front);
    front->reporter.log = gpulink_log_create();
    return 0;
}

static inline int front_end(void **state)
{
    Front *front = *state;
    gpulink_log_free(front->reporter.log);
    buffer_free(&front->printed.text);
    arena_free(&front->arena);
    test_free(front);
    return 0;
}

#define FRONT_TEST(name) cmocka_unit_test_setup_teardown(name, front_begin, front_end)

/* NULL after an error. */
static inline Module *front_read_bytes(Front *front, Bytes text)
{
    gpulink_log_clear(front->reporter.log);
    front->reporter.error_count = 0;
    const Source *source = reporter_add_source(&front->reporter, &front->arena, "test.ptx", text);
    Module *module = ptx_parse(&front->arena, &front->reporter, source);
    if (module)
        ptx_check(&front->arena, &front->reporter, module, front->second_opinion);
    return front->reporter.error_count ? NULL : module;
}

static inline Module *front_accept(Front *front, const char *text)
{
    Module *module = front_read_bytes(front, bytes_of_string(text));
    if (!module)
        fail_msg("%s", gpulink_log_text(front->reporter.log));
    return module;
}

static inline void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("no \"%s\" in:\n%s", part, text);
}

/* Text, and a part of the one error that it must give. */
typedef struct Refusal {
    const char *text, *error;
} Refusal;

static inline void front_refuse(Front *front, const Refusal *refusals, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        front_read_bytes(front, bytes_of_string(refusals[i].text));
        assert_holds(gpulink_log_text(front->reporter.log), refusals[i].error);
        if (front->reporter.error_count != 1)
            fail_msg("more than one error:\n%s", gpulink_log_text(front->reporter.log));
    }
}

static inline const char *front_print(Front *front, const Module *module)
{
    buffer_free(&front->printed.text);
    front->printed = (Printed){0};
    ptx_print(&front->arena, &module->header, &module->symbols, true, &front->printed);
    return arena_string(&front->arena, buffer_text(&front->printed.text));
}

static inline Symbol *symbol_named(const Module *module, const char *name)
{
    Symbol *symbol = map_get_string(&module->symbols_by_name, name);
    assert_non_null(symbol);
    return symbol;
}

/* Of the kernel k, from 0. */
static inline Instruction *nth_instruction(const Module *module, size_t index)
{
    VECTOR_EACH (statement, symbol_named(module, "k")->function->body) {
        if (statement->kind == STATEMENT_INSTRUCTION && index-- == 0)
            return &statement->instruction;
    }
    fail_msg("too few instructions");
    return NULL;
}

#endif
