/* Variables in global and constant memory, with their initial values. */
#include "codegen/lower/symbols.h"
#include "codegen/lower/texture.h"
#include "container/address_cells.h"

enum { ADDRESS_BYTES = 8 };

/* The fields of a packed struct under construction. */
typedef struct Image {
    Lowering *lowering;
    bool has_addresses; /* false while only the type is wanted, since no global exists yet */
    VECTOR(Value) fields;
    uint64_t size;
} Image;

static void add_field(Image *image, Value field, uint64_t size)
{
    VECTOR_PUSH(image->lowering->arena, image->fields, field);
    image->size += size;
}

static void add_zeros_until(Image *image, uint64_t end)
{
    if (end > image->size)
        add_field(image, LLVMConstNull(LLVMArrayType2(image->lowering->ir->i8, end - image->size)), end - image->size);
}

/* `start` is where the variable begins in the image. */
static void add_bytes_until(Image *image, const Variable *variable, uint64_t start, uint64_t end)
{
    uint64_t from = image->size - start, to = MIN(end, variable->initial.size);
    if (from < to) {
        const char *bytes = (const char *)variable->initial.data + from;
        add_field(image, LLVMConstStringInContext2(image->lowering->ir->context, bytes, to - from, true), to - from);
    }
    add_zeros_until(image, start + end);
}

static bool is_in_space(const Symbol *symbol, Space space)
{
    return symbol->kind == SYMBOL_VARIABLE && symbol->variable->space == space;
}

static Value pointer_into(Lowering *lowering, Value global, int64_t offset)
{
    Value index = ir_i64(lowering->ir, offset);
    return LLVMConstGEP2(lowering->ir->i8, global, &index, 1);
}

static Value generic_address(Lowering *lowering, const Relocation *relocation)
{
    const Storage *storage = storage_of(lowering, relocation->symbol);
    Value global = storage->global ? storage->global : lowering->globals->constant_window;
    return LLVMConstPtrToInt(pointer_into(lowering, global, storage->offset + relocation->addend), lowering->ir->i64);
}

/* How many relocations from `first` on spell one whole address, or 0. Compilers write the pointers in a packed struct
 * byte by byte, and no object format can relocate a byte. */
static size_t whole_address_length(const Relocation *first, const Relocation *end)
{
    unsigned bytes = 0;
    const Relocation *next = first;
    for (; next != end && bytes < ADDRESS_BYTES; bytes += next->size, next++) {
        if (next->symbol != first->symbol || next->addend != first->addend || next->generic != first->generic ||
            next->first_byte != bytes || next->offset != first->offset + bytes)
            return 0;
    }
    return bytes == ADDRESS_BYTES ? (size_t)(next - first) : 0;
}

/* Returns how many relocations it has used. */
static size_t add_address(Image *image, const Relocation *relocation, const Relocation *end)
{
    Lowering *lowering = image->lowering;
    const Symbol *target = relocation->symbol;
    if (is_in_space(target, SPACE_CONST) && !relocation->generic) {
        uint64_t offset = storage_of(lowering, target)->offset + (uint64_t)relocation->addend;
        LLVMTypeRef type = ir_integer_type(lowering->ir, 8 * relocation->size);
        add_field(image, ir_constant(type, (int64_t)(offset >> 8 * relocation->first_byte)), relocation->size);
        return 1;
    }
    size_t length = whole_address_length(relocation, end);
    bool has_address = target->kind == SYMBOL_FUNCTION ||
                       (target->is_defined && (is_in_space(target, SPACE_GLOBAL) || is_in_space(target, SPACE_CONST)));
    if (length && has_address) {
        add_field(image, image->has_addresses ? generic_address(lowering, relocation) : ir_i64(lowering->ir, 0),
                  ADDRESS_BYTES);
    } else if (image->has_addresses) {
        report_error(lowering->reporter, GPULINK_ERROR_UNSUPPORTED, relocation->place,
                     "on %s an initialiser cannot hold %s of '%s'", lowering->machine->name,
                     has_address ? "only a part of the address" : "the address", target->name);
    }
    return MAX(length, 1);
}

static void add_variable(Image *image, const Variable *variable)
{
    uint64_t start = image->size;
    for (size_t i = 0; i < variable->relocations.count;) {
        const Relocation *relocations = variable->relocations.items;
        add_bytes_until(image, variable, start, relocations[i].offset);
        i += add_address(image, relocations + i, relocations + variable->relocations.count);
    }
    add_bytes_until(image, variable, start, variable->size);
}

/* The value of one .global variable, or for NULL of the constant window. */
static Value initial_value(Lowering *lowering, const Symbol *symbol, bool has_addresses)
{
    Image image = {lowering, has_addresses};
    if (symbol && is_texture_reference(symbol)) {
        Variable descriptor = texture_reference_variable(lowering, symbol);
        add_variable(&image, &descriptor);
    } else if (symbol) {
        add_variable(&image, symbol->variable);
    } else {
        VECTOR_EACH (each, lowering->globals->variables) {
            if (!is_in_space(*each, SPACE_CONST))
                continue;
            add_zeros_until(&image, storage_of(lowering, *each)->offset);
            add_variable(&image, (*each)->variable);
        }
    }
    add_zeros_until(&image, 1);
    return LLVMConstStructInContext(lowering->ir->context, image.fields.items, (unsigned)image.fields.count, true);
}

static Value add_global(Lowering *lowering, const Symbol *symbol, AddressSpace space, uint32_t alignment)
{
    LLVMTypeRef type = LLVMTypeOf(initial_value(lowering, symbol, false));
    Value global = LLVMAddGlobalInAddressSpace(lowering->ir->module, type, "gpulink.variable", space);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, alignment);
    LLVMSetExternallyInitialized(global, true); /* the host may write it, so its initial value says nothing */
    return global;
}

static void export_variable(Lowering *lowering, const Symbol *symbol, Value global, Description *description)
{
    const char *name = is_texture_reference(symbol) ? texture_reference_name(lowering, symbol) : symbol->name;
    LLVMSetValueName2(global, name, strlen(name));
    LLVMSetLinkage(global, symbol->linkage == LINKAGE_WEAK ? LLVMWeakODRLinkage : LLVMExternalLinkage);
    LLVMSetVisibility(global, LLVMProtectedVisibility);
    VECTOR_PUSH(lowering->arena, description->variables,
                (VariableInfo){symbol->name, symbol->variable->size, symbol->variable->is_managed});
}

static void lay_out_constants(Lowering *lowering)
{
    Globals *globals = lowering->globals;
    uint32_t alignment = 16;
    VECTOR_EACH (symbol, globals->variables) {
        if (!is_in_space(*symbol, SPACE_CONST))
            continue;
        const Variable *variable = (*symbol)->variable;
        uint64_t offset = align_up(globals->constant_bytes, variable->alignment);
        storage_of(lowering, *symbol)->offset = (uint32_t)offset;
        globals->constant_bytes = (uint32_t)(offset + variable->size);
        alignment = MAX(alignment, variable->alignment);
    }
    globals->constant_window = add_global(lowering, NULL, ADDRESS_CONSTANT, alignment);
}

/* It lies among the data that never changes once an image is loaded. */
static Value add_address_cell(Lowering *lowering, const char *name)
{
    const Ir *ir = lowering->ir;
    Value cell = LLVMAddGlobalInAddressSpace(ir->module, ir->i64, name, ADDRESS_GLOBAL);
    LLVMSetInitializer(cell, ir_i64(ir, 1));
    LLVMSetExternallyInitialized(cell, true);
    LLVMSetVisibility(cell, LLVMProtectedVisibility);
    LLVMSetAlignment(cell, ADDRESS_BYTES);
    LLVMSetSection(cell, ".data.rel.ro");
    return cell;
}

/* Gives cells to what the device allocates, and leaves the module's own variables in the list. */
static void take_out_detached_variables(Lowering *lowering)
{
    Globals *globals = lowering->globals;
    size_t kept = 0;
    VECTOR_EACH (each, globals->variables) {
        const Symbol *symbol = *each;
        if (string_equal(symbol->name, CONSTANT_WINDOW_NAME)) {
            globals->constant_cell = add_address_cell(lowering, CONSTANT_WINDOW_NAME ADDRESS_CELL_SUFFIX);
            globals->constant_bytes = (uint32_t)symbol->variable->size;
        } else if (is_address_cell_name(symbol->name)) {
            storage_of(lowering, symbol)->global = add_address_cell(lowering, symbol->name);
        } else {
            globals->variables.items[kept++] = *each;
        }
    }
    globals->variables.count = kept;
}

static void declare_variable(Lowering *lowering, const Symbol *symbol, Description *description)
{
    const Variable *variable = symbol->variable;
    Storage *storage = storage_of(lowering, symbol);
    if (!symbol->is_defined)
        report_error(lowering->reporter, GPULINK_ERROR_LINK, symbol->place, "'%s' is not defined", symbol->name);
    if (variable->space == SPACE_GLOBAL)
        storage->global = add_global(lowering, symbol, ADDRESS_GLOBAL, variable->alignment);
    if (symbol->in_function)
        return;
    Value global = storage->global;
    if (!global)
        global = LLVMAddAlias2(lowering->ir->module, LLVMArrayType2(lowering->ir->i8, variable->size), ADDRESS_CONSTANT,
                               pointer_into(lowering, lowering->globals->constant_window, storage->offset), "");
    export_variable(lowering, symbol, global, description);
}

void define_variables(Lowering *lowering, Description *description)
{
    Globals *globals = lowering->globals;
    take_out_detached_variables(lowering);
    if (!globals->constant_cell)
        lay_out_constants(lowering);
    VECTOR_EACH (symbol, globals->variables) {
        if (!is_in_space(*symbol, SPACE_SHARED))
            declare_variable(lowering, *symbol, description);
    }
    if (globals->constant_window)
        LLVMSetInitializer(globals->constant_window, initial_value(lowering, NULL, true));
    VECTOR_EACH (symbol, globals->variables) {
        if (is_in_space(*symbol, SPACE_GLOBAL))
            LLVMSetInitializer(storage_of(lowering, *symbol)->global, initial_value(lowering, *symbol, true));
    }
}
