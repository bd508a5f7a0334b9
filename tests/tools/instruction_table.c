/* Writes out the instruction table.
 *     instruction_table page            docs/instructions.md
 *     instruction_table instances N     up to N instructions of each form, a line each: version, target, where it runs,
 *                                       text. tests/compiler/instances.py declares the names in them. */
#include "ptx/forms.h"
#include "ptx/ptx.h"

#include <stdio.h>
#include <stdlib.h>

static const char *target_suffix(Needs needs)
{
    return needs.flags & SPECIFIC ? "a" : "";
}

/* ---- Instances ---- */

static uint64_t random_state = 1;

static size_t random_below(size_t limit)
{
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(random_state >> 33) % limit;
}

static size_t choice_count(const OperandSlot *slot)
{
    size_t count = 0;
    for (Choices each = {slot->choices}; choices_next(&each);)
        count++;
    return count;
}

/* Spells combination `number` of a form's modifiers, and returns how many there are. */
static size_t spell(const Form *form, size_t number, Buffer *text)
{
    OperandSlot slots[MAX_SLOTS];
    size_t slot_count = form_slots(form, slots), combinations = 1;
    buffer_append(text, form->pattern, strcspn(form->pattern, ".{"));
    bool is_left_out = false;
    for (size_t i = 0; i < slot_count; i++) {
        bool opens_group = slots[i].group && (i == 0 || slots[i - 1].group != slots[i].group);
        size_t choices = choice_count(&slots[i]), options = choices + opens_group, pick = number % options;
        number /= options;
        combinations *= options;
        is_left_out = opens_group ? pick == choices : is_left_out && slots[i].group;
        Choices each = {slots[i].choices};
        for (size_t skipped = 0; skipped <= pick; skipped++)
            choices_next(&each);
        if (!is_left_out)
            buffer_printf(text, ".%.*s", each.length, each.word);
    }
    return combinations;
}

static void print_register(Type type, unsigned number)
{
    const TypeInfo *info = &type_info[type ? type : TYPE_B32];
    bool is_declarable = info->lanes == 1 && (info->kind != CLASS_FLOAT || type == TYPE_F32 || type == TYPE_F64);
    if (is_declarable)
        printf("%%%s_%u", info->name, number);
    else
        printf("%%b%u_%u", info->bits, number);
}

static void print_scalar(const Rule *rule, unsigned position)
{
    static const char *const selectors[] = {"", ".b1", ".h21", ".b7250", ".h1", ".b310"};
    if (rule->is_constant) {
        printf("%ld", rule->values ? strtol(rule->values, NULL, 10) : 8);
        return;
    }
    print_register(rule->type, position);
    if (random_below(2))
        printf("%s", selectors[rule->selector]);
}

static void print_operand(const Rule *rule, unsigned position)
{
    if (rule->kind == RULE_SCALAR) {
        print_scalar(rule, position);
    } else if (rule->kind == RULE_VECTOR) {
        for (unsigned i = 0; i < rule->count; i++) {
            printf(i > 0 ? ", " : "{");
            print_register(rule->type, position * 16 + i);
        }
        printf("}");
    } else if (rule->kind == RULE_ADDRESS || rule->kind == RULE_HANDLE) {
        printf(rule->space == SPACE_PARAM ? "[argument]" : "[%%b64_%u]", position);
    } else {
        static const char *const names[] = {[RULE_LABEL] = "label", "labels", "_", "function"};
        printf("%s", names[rule->kind]);
    }
    if (rule->needs_predicate || (rule->may_have_predicate && random_below(2)))
        printf("|%%pred_9");
}

/* A tensor map and the coordinates that go with it. */
static void print_tensor(const Mnemonic *mnemonic, unsigned position)
{
    int count = strstr(mnemonic->text, "er4") ? 5 : strpbrk(mnemonic->text, "12345")[0] - '0';
    printf("[%%b64_%u, ", position);
    for (int i = 0; i < count; i++)
        printf("%s%%s32_%d", i ? ", " : "{", i);
    printf("}]");
}

/* In braces, filled up to 1, 2 or 4 registers. The first `integer_count` are integers whatever the type. */
static void print_coordinates(const char *type, int count, int integer_count)
{
    for (int i = 0; i < (count > 2 ? 4 : count); i++)
        printf("%s%%%s_%d", i ? ", " : "{", i < integer_count ? "s32" : type, i);
    printf("}");
}

/* A handle with its coordinates, and the level or the gradients that follow. */
static void print_texel_address(const Mnemonic *mnemonic, unsigned position)
{
    int dimensions = mnemonic_has_any(mnemonic, "1d|a1d") ? 1 : mnemonic_has_any(mnemonic, "3d|cube|acube") ? 3 : 2;
    int indices = mnemonic_has_any(mnemonic, "a1d|a2d|acube|a2dms") + mnemonic_has_any(mnemonic, "2dms|a2dms");
    const char *type = mnemonic->modifier_types[mnemonic->modifier_count - 1] == TYPE_F32 ? "f32" : "s32";
    printf("[%%b64_%u, ", position);
    print_coordinates(type, indices + dimensions, indices);
    printf("]");
    if (mnemonic_has_any(mnemonic, "level"))
        printf(", %%%s_0", type);
    for (int i = 0; i < 2 && mnemonic_has_any(mnemonic, "grad"); i++) {
        printf(", ");
        print_coordinates("f32", dimensions, 0);
    }
}

static const char *reach(Needs needs)
{
    if (!runs_on(needs, PROCESSOR_AMD))
        return runs_on(needs, PROCESSOR_CPU) ? "not-amd" : "nvidia";
    return needs.flags & RETIRED ? "retired" : "all";
}

static void print_instance(const Form *form, const Mnemonic *mnemonic)
{
    Rule rules[MAX_RULES];
    uint32_t count = form_rules(form, mnemonic, rules);
    if (count > 1 && rules[count - 1].is_optional && (rules[count - 1].kind == RULE_REST || random_below(2)))
        count--;
    Needs needs = form_needs(form, mnemonic);
    printf("%u\t%u%s\t%s\t%s", needs.version, needs.sm, target_suffix(needs), reach(needs), mnemonic->text);
    for (uint32_t i = 0; i < count; i++) {
        printf(i > 0 ? ", " : " ");
        if (rules[i].kind == RULE_HANDLE && mnemonic->opcode == OP_CP)
            print_tensor(mnemonic, i);
        else if (rules[i].kind == RULE_HANDLE && mnemonic_has_any(mnemonic, "$texture"))
            print_texel_address(mnemonic, i);
        else
            print_operand(&rules[i], i);
    }
    printf(";\n");
}

typedef struct InstanceJob {
    Arena arena;
    size_t limit;
} InstanceJob;

static gpulink_status print_instances(void *context)
{
    InstanceJob *job = context;
    Buffer text = {0};
    for (const Form *form = ptx_forms; form->pattern; form++) {
        size_t combinations = spell(form, 0, &text);
        for (size_t i = 0; i < MIN(combinations, job->limit); i++) {
            buffer_truncate(&text, 0);
            spell(form, combinations <= job->limit ? i : random_below(combinations), &text);
            print_instance(form, ptx_new_mnemonic(&job->arena, buffer_text(&text), text.size));
        }
    }
    buffer_free(&text);
    return GPULINK_OK;
}

/* ---- The page ---- */

static const char introduction[] =
    "# Instructions\n\n"
    "Every form of the %d opcodes of PTX ISA %d.%d, with the oldest `.version` and `.target` that have it, and where "
    "it\n"
    "runs. NVIDIA GPUs run them all. `gpulink check -t TARGET` tells invalid PTX from valid PTX that a target cannot\n"
    "run. [Floating point](floating-point.md) says how exact the results are.\n\n"
    "Forms are written as in NVIDIA's manual: `.a|b` is one of two, `{.a}` is optional, and `$name` is one of a\n"
    "[set](#sets). Some [modifiers](#modifiers) need more than their form does. AMD GPUs have no clusters: there "
    "every\n"
    "block is a cluster of its own, and a launch that asks for larger ones is refused.\n\n"
    "This page is generated from `src/ptx/table/`, by `build/tests/instruction_table page`.\n\n"
    "## Forms\n\n"
    "| form | operands | PTX | target | AMD | CPU | why not |\n| --- | --- | --- | --- | --- | --- | --- |\n";

static void print_cell(const char *text, size_t length)
{
    printf(length ? "| `" : "| ");
    for (size_t i = 0; i < length; i++)
        printf(text[i] == '|' ? "\\%c" : "%c", text[i]);
    printf(length ? "` " : "");
}

/* Names and brackets, without the marks that only the checker needs. */
static void print_operand_names(const char *operands)
{
    Buffer text = {0};
    for (const char *cursor = operands; *cursor; cursor += strspn(cursor, ", ")) {
        size_t length = strcspn(cursor, ",");
        bool is_optional = memchr(cursor, '?', length), is_vector = strchr("{<", *cursor), is_address = *cursor == '[';
        const char *name = cursor + is_vector + is_address;
        size_t name_length = strspn(name, *name == '.' ? "." : "abcdefghijklmnopqrstuvwxyz_");
        const char *predicate = memmem(cursor, length, "{|p}", 4) ? "{|p}"
                                : memmem(cursor, length, "|p", 2) ? "|p"
                                                                  : "";
        buffer_printf(&text, "%s%s%s%.*s%s%s%s", is_optional ? "{" : "", text.size ? ", " : "", is_address ? "[" : "",
                      (int)(name_length - (name_length > 1 && name[name_length - 1] == '_')), name,
                      is_address ? "]" : "", predicate, is_optional ? "}" : "");
        cursor += length;
    }
    print_cell(buffer_text(&text), text.size);
    buffer_free(&text);
}

static void print_needs(Needs needs)
{
    printf(needs.version ? "| %u.%u " : "| ", needs.version / 10, needs.version % 10);
    printf(needs.sm ? "| sm_%u%s " : needs.flags & RETIRED ? "| before sm_70 " : "| ", needs.sm, target_suffix(needs));
}

static void print_page(void)
{
    printf(introduction, OP_COUNT - 1, PTX_NEWEST_VERSION / 10, PTX_NEWEST_VERSION % 10);
    for (Opcode opcode = OP_UNKNOWN + 1; opcode < OP_COUNT; opcode++) {
        for (const Form *form = NULL; (form = form_next(opcode, form));) {
            print_cell(form->pattern, strlen(form->pattern));
            print_operand_names(form->operands);
            print_needs(form->needs);
            printf("| %s | %s |%s%s |\n", runs_on(form->needs, PROCESSOR_AMD) ? "yes" : "no",
                   runs_on(form->needs, PROCESSOR_CPU) ? "yes" : "no", form->obstacle ? " " : "",
                   form->obstacle ? form->obstacle : "");
        }
    }
    printf("\n## Modifiers\n\n| modifiers | of | PTX | target |\n| --- | --- | --- | --- |\n");
    for (const ModifierNeeds *row = ptx_modifier_needs; row->modifiers; row++) {
        print_cell(row->modifiers, strlen(row->modifiers));
        print_cell(row->opcodes, strlen(row->opcodes));
        print_needs(row->needs);
        printf("|\n");
    }
    printf("\n## Sets\n\n| set | modifiers |\n| --- | --- |\n");
    for (const ModifierSet *set = ptx_modifier_sets; set->name; set++) {
        printf("| `$%s` |", set->name);
        for (Choices each = {set->choices}; choices_next(&each);)
            printf(" `%.*s`", each.length, each.word);
        printf(" |\n");
    }
}

int main(int count, char **arguments)
{
    if (count == 2 && string_equal(arguments[1], "page")) {
        print_page();
        return 0;
    }
    if (count != 3 || !string_equal(arguments[1], "instances")) {
        fputs("usage: instruction_table page | instances N\n", stderr);
        return 2;
    }
    InstanceJob job = {.limit = strtoul(arguments[2], NULL, 10)};
    gpulink_status status = arena_guard(&job.arena, NULL, print_instances, &job);
    arena_free(&job.arena);
    return status != GPULINK_OK;
}
