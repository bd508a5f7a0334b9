/* Prints symbols as a PTX module: the header, the declarations of functions, variables in an order that suits their
 * initialisers, then bodies and aliases. */
#include "ptx/ptx.h"

#include "ptx/local_names.h"

#include <inttypes.h>

typedef struct FileKey {
    const Module *module;
    uint64_t number;
} FileKey;

typedef struct Printer {
    Arena *arena;
    Printed *printed;
    Buffer *text;
    bool line_info;
    LocalNames names;
    Map visits; /* of variables */
    Map seen;   /* modules, and kernels whose address is taken */
    Map pragmas;
    VECTOR(const Module *) modules;
    VECTOR(const char *) files;
    Map file_names;   /* by FileKey */
    Map file_numbers; /* by name */
} Printer;

/* ---- Text ---- */

/* Most strings are so short that a loop beats strlen and memcpy. The closing NUL is left to ptx_print. */
static inline void put(Printer *printer, const char *string)
{
    Buffer *text = printer->text;
    size_t size = text->size, capacity = text->capacity;
    for (uint8_t *data = text->data; *string && size + 1 < capacity;)
        data[size++] = (uint8_t)*string++;
    text->size = size;
    if (*string)
        buffer_append_string(text, string);
}

/* A word and a space, or nothing for no word. */
static void put_word(Printer *printer, const char *word)
{
    if (word && *word) {
        put(printer, word);
        put(printer, " ");
    }
}

/* printf would take most of the printer's time. */
static void put_unsigned(Printer *printer, uint64_t value)
{
    char digits[21], *first = &digits[20];
    *first = 0;
    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    put(printer, first);
}

static void put_signed(Printer *printer, int64_t value)
{
    if (value < 0 && value != INT64_MIN) {
        put(printer, "-");
        value = -value;
    }
    put_unsigned(printer, (uint64_t)value);
}

static void put_offset(Printer *printer, int64_t offset)
{
    if (offset != 0) {
        put(printer, "+");
        put_signed(printer, offset);
    }
}

static void put_float(Printer *printer, uint64_t bits, bool is_double)
{
    buffer_printf(printer->text, is_double ? "0d%016" PRIX64 : "0f%08" PRIX64, bits);
}

static void put_name(Printer *printer, const Symbol *symbol)
{
    put(printer, local_names_get(&printer->names, symbol));
}

static void end_line(Printer *printer, Place place)
{
    put(printer, "\n");
    VECTOR_PUSH(printer->arena, printer->printed->places, place);
}

static void print_line(Printer *printer, const char *line, Place place)
{
    put(printer, line);
    end_line(printer, place);
}

/* ---- Variables ---- */

static void print_address(Printer *printer, const Relocation *relocation)
{
    if (relocation->size == 1)
        buffer_printf(printer->text, "0x%" PRIX64 "(", (uint64_t)0xff << 8 * relocation->first_byte);
    put(printer, relocation->generic ? "generic(" : "");
    put_name(printer, relocation->symbol);
    put(printer, relocation->generic ? ")" : "");
    put_offset(printer, relocation->addend);
    put(printer, relocation->size == 1 ? ")" : "");
}

static void print_element(Printer *printer, const Variable *variable, uint64_t offset, uint64_t size)
{
    uint64_t bits = 0;
    if (offset < variable->initial.size)
        memcpy(&bits, variable->initial.data + offset, MIN(MIN(size, sizeof bits), variable->initial.size - offset));
    if (type_is_float(variable->type))
        put_float(printer, bits, size == 8);
    else
        put_unsigned(printer, bits);
}

static void print_initializer(Printer *printer, const Variable *variable)
{
    size_t next = 0, relocation_count = variable->relocations.count;
    uint64_t size = type_bits(variable->type) / 8, row = size * variable->vector;
    uint64_t used = relocation_count ? variable->relocations.items[relocation_count - 1].offset + 1 : 1;
    used = align_up(MAX(used, variable->initial.size), row);
    put(printer, variable->is_array ? " = {" : " = ");
    for (uint64_t offset = 0; offset < used; offset += size) {
        put(printer, offset > 0 ? ", " : "");
        put(printer, variable->vector > 1 && offset % row == 0 ? "{" : "");
        if (next < relocation_count && variable->relocations.items[next].offset == offset)
            print_address(printer, &variable->relocations.items[next++]);
        else
            print_element(printer, variable, offset, size);
        put(printer, variable->vector > 1 && (offset + size) % row == 0 ? "}" : "");
    }
    put(printer, variable->is_array ? "}" : "");
}

static void print_declarator(Printer *printer, const Variable *variable, const char *name)
{
    uint64_t element_size = (uint64_t)MAX(type_bits(variable->type) / 8, 1) * variable->vector;
    bool is_pointer = variable->space == SPACE_PARAM;
    put_word(printer, ptx_space_name(variable->space));
    put_word(printer, is_pointer ? NULL : variable->attributes);
    if (variable->space != SPACE_REG && (variable->alignment != element_size || variable->is_array)) {
        put(printer, ".align ");
        put_unsigned(printer, variable->alignment);
        put(printer, " ");
    }
    put(printer, variable->vector == 4 ? ".v4 ." : variable->vector == 2 ? ".v2 ." : ".");
    put_word(printer, type_info[variable->type].name);
    put_word(printer, is_pointer ? variable->attributes : NULL);
    put(printer, name);
    if (variable->register_count > 0)
        buffer_printf(printer->text, "<%u>", variable->register_count);
    else if (variable->is_unsized)
        put(printer, "[]");
    else if (variable->is_array)
        buffer_printf(printer->text, "[%" PRIu64 "]", variable->size / element_size);
}

static void print_variable(Printer *printer, const Symbol *symbol, Linkage linkage)
{
    const Variable *variable = symbol->variable;
    put_word(printer, ptx_linkage_name(linkage));
    print_declarator(printer, variable, local_names_get(&printer->names, symbol));
    if (variable->opaque_fields && linkage != LINKAGE_EXTERN)
        buffer_printf(printer->text, " = %s", variable->opaque_fields);
    else if (variable->has_initializer && linkage != LINKAGE_EXTERN)
        print_initializer(printer, variable);
    print_line(printer, ";", symbol->place);
}

static Linkage linkage_of(const Symbol *symbol)
{
    return !symbol->is_defined ? LINKAGE_EXTERN : symbol->linkage == LINKAGE_EXTERN ? LINKAGE_VISIBLE : symbol->linkage;
}

/* A variable on the path of the search for what its initialiser needs. */
typedef struct Visit {
    const Symbol *symbol;
    size_t next_relocation;
    bool is_declared;
    struct Visit *waiting;
} Visit;

/* Returns the visit that goes on: a new one, or else `current`. */
static Visit *visit_variable(Printer *printer, const Symbol *symbol, Visit *current)
{
    if (symbol->kind != SYMBOL_VARIABLE)
        return current;
    Visit *visit = map_get_pointer(&printer->visits, symbol);
    if (!visit) {
        visit = ARENA_NEW(printer->arena, Visit);
        *visit = (Visit){symbol, .waiting = current};
        map_put_pointer(&printer->visits, printer->arena, symbol, visit);
        return visit;
    }
    if (!visit->is_declared) /* a cycle */
        print_variable(printer, symbol, LINKAGE_EXTERN);
    visit->is_declared = true;
    return current;
}

/* Prints a variable after those whose addresses it holds. Only .extern can declare one ahead, and that needs a
 * definition which other modules can see. */
static void print_variable_in_order(Printer *printer, const Symbol *symbol)
{
    for (Visit *visit = visit_variable(printer, symbol, NULL); visit;) {
        const Variable *variable = visit->symbol->variable;
        if (visit->next_relocation < variable->relocations.count) {
            const Symbol *needed = variable->relocations.items[visit->next_relocation++].symbol;
            visit = visit_variable(printer, needed->definition, visit);
            continue;
        }
        print_variable(printer, visit->symbol, visit->is_declared ? LINKAGE_VISIBLE : linkage_of(visit->symbol));
        visit->is_declared = true;
        visit = visit->waiting;
    }
}

/* ---- Instructions ---- */

static void print_operand(Printer *printer, const Operand *operand);

static void print_operands(Printer *printer, const Operand *operands, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (i > 0)
            put(printer, ", ");
        print_operand(printer, &operands[i]);
    }
}

static void print_group(Printer *printer, const Operand *operand, const char *open, const char *close)
{
    put(printer, open);
    print_operands(printer, operand->items, operand->count);
    put(printer, close);
}

static void print_operand(Printer *printer, const Operand *operand)
{
    if (operand->inverted || operand->negated)
        put(printer, operand->inverted ? "!" : "-");
    switch (operand->kind) {
    case OPERAND_REGISTER:
        put_name(printer, operand->symbol);
        if (operand->symbol->variable->register_count > 0)
            put_unsigned(printer, operand->number);
        break;
    case OPERAND_SPECIAL: put(printer, operand->name); break;
    case OPERAND_SYMBOL: put_name(printer, operand->symbol); break;
    case OPERAND_INTEGER: put_signed(printer, (int64_t)(operand->bits + (uint64_t)operand->offset)); return;
    case OPERAND_F32:
    case OPERAND_F64: put_float(printer, operand->bits, operand->kind == OPERAND_F64); return;
    case OPERAND_SINK: put(printer, "_"); return;
    case OPERAND_VECTOR: print_group(printer, operand, "{", "}"); return;
    case OPERAND_ADDRESS: print_group(printer, operand, "[", operand->unified ? "].unified" : "]"); return;
    case OPERAND_LIST: print_group(printer, operand, "(", ")"); return;
    case OPERAND_PAIR:
        print_operand(printer, &operand->items[0]);
        put(printer, "|");
        print_operand(printer, &operand->items[1]);
        return;
    }
    if (operand->selector[0]) {
        put(printer, ".");
        put(printer, operand->selector);
    }
    put_offset(printer, operand->offset);
}

static void print_instruction(Printer *printer, const Instruction *instruction)
{
    if (instruction->guard) {
        put(printer, "@");
        print_operand(printer, instruction->guard);
        put(printer, " ");
    }
    put(printer, instruction->mnemonic->text);
    if (instruction->operand_count > 0)
        put(printer, " ");
    print_operands(printer, instruction->operands, instruction->operand_count);
    put(printer, ";");
}

/* ---- Functions ---- */

/* Parameters have their own names only where a body follows. */
static void print_parameters(Printer *printer, const Symbols *parameters, const char *prefix)
{
    put(printer, "(");
    for (size_t i = 0; i < parameters->count; i++) {
        const Symbol *parameter = parameters->items[i];
        const char *name = !prefix   ? local_names_get(&printer->names, parameter)
                           : *prefix ? arena_printf(printer->arena, "%s%zu", prefix, i)
                                     : "_";
        put(printer, i > 0 ? ", " : "");
        print_declarator(printer, parameter->variable, name);
    }
    put(printer, ")");
}

typedef enum Heading { HEADING_DEFINITION, HEADING_DECLARATION, HEADING_PROTOTYPE } Heading;

static void print_tunings(Printer *printer, const Symbol *symbol, Heading heading)
{
    VECTOR_EACH (tuning, symbol->function->tunings) {
        if (heading != HEADING_DEFINITION && (tuning->text || symbol->kind == SYMBOL_KERNEL))
            continue;
        buffer_printf(printer->text, " .%s", tuning->name);
        for (uint32_t i = 0; i < tuning->value_count; i++)
            buffer_printf(printer->text, i > 0 ? ", %u" : " %u", tuning->values[i]);
        if (tuning->text)
            buffer_printf(printer->text, " %s", tuning->text);
    }
}

static void print_signature(Printer *printer, const Symbol *symbol, Heading heading)
{
    static const char *const result_prefixes[] = {NULL, "result", ""}, *const prefixes[] = {NULL, "parameter", ""};
    const Function *function = symbol->function;
    if (heading != HEADING_PROTOTYPE) {
        put_word(printer, ptx_linkage_name(linkage_of(symbol)));
        put(printer, symbol->kind == SYMBOL_KERNEL ? ".entry " : ".func ");
    }
    put_word(printer, function->attributes);
    if (function->results.count > 0) {
        print_parameters(printer, &function->results, result_prefixes[heading]);
        put(printer, " ");
    }
    put(printer, heading == HEADING_PROTOTYPE ? "_ " : symbol->name);
    print_parameters(printer, &function->parameters, prefixes[heading]);
    print_tunings(printer, symbol, heading);
}

static void print_label(Printer *printer, const Symbol *symbol)
{
    put_name(printer, symbol);
    put(printer, ":");
    if (symbol->kind == SYMBOL_LABEL)
        return;
    if (symbol->kind == SYMBOL_PROTOTYPE) {
        put(printer, " .callprototype ");
        print_signature(printer, symbol, HEADING_PROTOTYPE);
    } else {
        put(printer, symbol->kind == SYMBOL_CALL_TARGETS ? " .calltargets " : " .branchtargets ");
        VECTOR_EACH (target, *symbol->targets) {
            put(printer, target == symbol->targets->items ? "" : ", ");
            put_name(printer, *target);
        }
    }
    put(printer, ";");
}

/* A .loc counts the files of the module that it was written in, which after inlining is not its function's. */
static const char *file_name(const Printer *printer, const Statement *loc)
{
    VECTOR_EACH (module, printer->modules) {
        const Source *source = (*module)->source;
        if (source && (uintptr_t)loc->place - (uintptr_t)source->text <= source->size)
            return map_get(&printer->file_names, &(FileKey){*module, loc->loc.file}, sizeof(FileKey));
    }
    return NULL;
}

static void print_loc(Printer *printer, const Statement *statement)
{
    const char *name = printer->line_info ? file_name(printer, statement) : NULL;
    if (!name)
        return;
    void **number = map_slot(&printer->file_numbers, printer->arena, name, strlen(name));
    if (!*number) {
        VECTOR_PUSH(printer->arena, printer->files, name);
        *number = (void *)(uintptr_t)printer->files.count;
    }
    buffer_printf(printer->text, "\t.loc %zu %u %u", (size_t)(uintptr_t)*number, statement->loc.line,
                  statement->loc.column);
    end_line(printer, statement->place);
}

static void print_statement(Printer *printer, const Statement *statement)
{
    if (statement->kind != STATEMENT_LABEL && statement->kind != STATEMENT_LOC)
        put(printer, "\t");
    switch (statement->kind) {
    case STATEMENT_INSTRUCTION: print_instruction(printer, &statement->instruction); break;
    case STATEMENT_LABEL: print_label(printer, statement->symbol); break;
    case STATEMENT_DECLARATION:
        local_names_declare(&printer->names, statement->symbol);
        print_variable(printer, statement->symbol, LINKAGE_INTERNAL);
        return;
    case STATEMENT_SCOPE_BEGIN:
        local_names_begin_scope(&printer->names);
        put(printer, "{");
        break;
    case STATEMENT_SCOPE_END:
        local_names_end_scope(&printer->names);
        put(printer, "}");
        break;
    case STATEMENT_LOC: print_loc(printer, statement); return;
    case STATEMENT_PRAGMA: buffer_printf(printer->text, ".pragma %s;", statement->text); break;
    }
    end_line(printer, statement->place);
}

static void print_function(Printer *printer, const Symbol *symbol)
{
    local_names_begin_function(&printer->names, symbol->function);
    end_line(printer, NULL);
    print_signature(printer, symbol, HEADING_DEFINITION);
    end_line(printer, symbol->place);
    print_line(printer, "{", symbol->place);
    VECTOR_EACH (statement, symbol->function->body)
        print_statement(printer, statement);
    print_line(printer, "}", symbol->place);
    local_names_end_scope(&printer->names);
}

/* ---- The module ---- */

static void print_header(Printer *printer, const Header *header)
{
    buffer_printf(printer->text, ".version %u.%u", header->version / 10, header->version % 10);
    end_line(printer, header->version_place);
    /* ptxas refuses `debug` without the DWARF sections, which are not kept. */
    buffer_printf(printer->text, ".target sm_%u%.1s%s", header->sm, &header->sm_suffix,
                  header->texmode_independent ? ", texmode_independent" : "");
    end_line(printer, header->target_place);
    if (header->address_size == 64 && !header->omits_address_size)
        print_line(printer, ".address_size 64", NULL);
    end_line(printer, NULL);
}

static void add_module(Printer *printer, const Module *module)
{
    if (!module || map_get_pointer(&printer->seen, module))
        return;
    map_put_pointer(&printer->seen, printer->arena, module, printer);
    VECTOR_PUSH(printer->arena, printer->modules, module);
    VECTOR_EACH (file, module->files)
        *map_slot(&printer->file_names, printer->arena, &(FileKey){module, file->number}, sizeof(FileKey)) =
            (void *)file->name;
    VECTOR_EACH (directive, module->unknown_directives) {
        buffer_append(printer->text, directive->data, directive->size);
        for (size_t i = 0; i < directive->size; i++) {
            if (directive->data[i] == '\n')
                VECTOR_PUSH(printer->arena, printer->printed->places, (Place)directive->data);
        }
        end_line(printer, (Place)directive->data);
    }
    VECTOR_EACH (pragma, module->pragmas) {
        if (map_get_string(&printer->pragmas, *pragma))
            continue;
        map_put_string(&printer->pragmas, printer->arena, *pragma, printer);
        buffer_printf(printer->text, ".pragma %s;", *pragma);
        end_line(printer, NULL);
    }
}

/* Inlined code is found through the symbols that came with it. */
static void add_modules(Printer *printer, const Symbol *symbol)
{
    add_module(printer, symbol->module);
    if (symbol->kind == SYMBOL_VARIABLE || !printer->line_info)
        return;
    VECTOR_EACH (statement, symbol->function->body) {
        if (statement->kind == STATEMENT_DECLARATION)
            add_module(printer, statement->symbol->module);
    }
}

static void mark_used(Printer *printer, const Symbol *symbol)
{
    if (symbol->definition->kind == SYMBOL_KERNEL)
        map_put_pointer(&printer->seen, printer->arena, symbol->definition, printer);
}

/* Kernels are declared ahead only if something takes their address. */
static void mark_used_kernels(Printer *printer, const Symbol *symbol)
{
    if (symbol->kind == SYMBOL_VARIABLE) {
        VECTOR_EACH (relocation, symbol->variable->relocations)
            mark_used(printer, relocation->symbol);
    } else {
        VECTOR_EACH (reference, symbol->function->references)
            mark_used(printer, *reference);
    }
}

static bool is_declared_ahead(const Printer *printer, const Symbol *symbol)
{
    return symbol->kind == SYMBOL_FUNCTION ||
           (symbol->kind == SYMBOL_KERNEL && (!symbol->is_defined || map_get_pointer(&printer->seen, symbol)));
}

static void print_declaration(Printer *printer, const Symbol *symbol)
{
    if (is_declared_ahead(printer, symbol)) {
        print_signature(printer, symbol, HEADING_DECLARATION);
        print_line(printer, ";", symbol->place);
    }
}

static void print_declared_body(Printer *printer, const Symbol *symbol)
{
    if (is_declared_ahead(printer, symbol) && symbol->is_defined && !symbol->function->alias_of)
        print_function(printer, symbol);
}

static void print_other_kernel(Printer *printer, const Symbol *symbol)
{
    if (symbol->kind == SYMBOL_KERNEL && !is_declared_ahead(printer, symbol))
        print_function(printer, symbol);
}

static void print_alias(Printer *printer, const Symbol *symbol)
{
    if (symbol->kind == SYMBOL_FUNCTION && symbol->function->alias_of) {
        buffer_printf(printer->text, ".alias %s, %s;", symbol->name, symbol->function->alias_of->definition->name);
        end_line(printer, symbol->place);
    }
}

static void reserve_name(Printer *printer, const Symbol *symbol)
{
    local_names_reserve(&printer->names, symbol->name);
}

/* ptxas refuses a file name that is not ASCII. */
static void print_files(Printer *printer)
{
    for (size_t i = 0; i < printer->files.count; i++) {
        buffer_printf(printer->text, ".file %zu \"", i + 1);
        for (const char *name = printer->files.items[i]; *name; name++)
            put(printer, (char[]){(char)((uint8_t)*name < 0x80 ? *name : '?'), 0});
        print_line(printer, "\"", NULL);
    }
}

void ptx_print(Arena *arena, const Header *header, const Symbols *symbols, bool line_info, Printed *printed)
{
    static void (*const passes[])(Printer *, const Symbol *) = {
        reserve_name,        add_modules,        mark_used_kernels, print_declaration, print_variable_in_order,
        print_declared_body, print_other_kernel, print_alias,
    };
    Printer printer = {arena, printed, &printed->text, line_info, .names.arena = arena};
    print_header(&printer, header);
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++) {
        VECTOR_EACH (symbol, *symbols)
            passes[pass](&printer, *symbol);
    }
    print_files(&printer);
    buffer_extend(&printed->text, 0);
    if (printed->text.failed)
        arena_fail(arena, GPULINK_ERROR_OUT_OF_MEMORY);
}
