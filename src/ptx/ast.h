/* The syntax tree of a PTX module. It lives in an arena. Names are resolved as they are parsed, and constant
 * expressions are folded. */
#ifndef GPULINK_PTX_AST_H
#define GPULINK_PTX_AST_H

#include "base/map.h"
#include "base/reporter.h"
#include "ptx/types.h"

typedef enum Opcode {
    OP_UNKNOWN, /* valid only in PTX that is newer than gpulink */
#define LOWERED(id, spelling, function) OP_##id,
#define NVIDIA_ONLY(id, spelling) OP_##id,
#include "ptx/opcodes.def"
#undef LOWERED
#undef NVIDIA_ONLY
    OP_COUNT
} Opcode;

typedef enum Space {
    SPACE_GENERIC,
    SPACE_REG,
    SPACE_GLOBAL,
    SPACE_CONST,
    SPACE_SHARED,
    SPACE_LOCAL,
    SPACE_PARAM,
    SPACE_TEX
} Space;

typedef enum Linkage { LINKAGE_INTERNAL, LINKAGE_EXTERN, LINKAGE_VISIBLE, LINKAGE_WEAK, LINKAGE_COMMON } Linkage;

typedef struct Symbol Symbol;
typedef VECTOR(Symbol *) Symbols;

/* ---- Instructions ---- */

enum { MAX_MODIFIERS = 32 };

/* "ld.global.v4.f32". The instructions of a module that are spelled alike share one. */
typedef struct Mnemonic {
    const char *text;
    Opcode opcode;
    uint32_t index; /* from 0, within the module */
    uint32_t modifier_count;
    const char *const *modifiers; /* in order and without dots: "global", "v4", "f32"; "shared::cta" is one */
    const Type *modifier_types;   /* for each modifier the type that it names, or TYPE_NONE */
    bool is_matched;              /* ptx_check has found the rows of the table that it fits: */
    const struct Candidate *candidates;
} Mnemonic;

typedef enum OperandKind {
    OPERAND_NONE,
    OPERAND_REGISTER, /* symbol, and `number` picks from a range such as %r<8> */
    OPERAND_SPECIAL,  /* name: "%tid", with the selector "x" */
    OPERAND_SYMBOL,   /* symbol + offset: a variable in memory, function, label, prototype or target list */
    OPERAND_INTEGER,  /* bits; WARP_SZ is folded */
    OPERAND_F32,      /* bits, from 0f… */
    OPERAND_F64,      /* bits, from 0d… or a decimal literal */
    OPERAND_SINK,     /* _ */
    OPERAND_VECTOR,   /* {items} */
    OPERAND_ADDRESS,  /* [items]: one register, symbol or integer that carries the offset; textures have more */
    OPERAND_LIST,     /* (items), in a call */
    OPERAND_PAIR,     /* item|item */
} OperandKind;

typedef struct Operand {
    uint8_t kind;      /* OperandKind */
    bool inverted : 1; /* !%p */
    bool negated : 1;  /* -%r, in vmad */
    bool unified : 1;  /* [address].unified */
    char selector[6];  /* what follows a dot, "x" or "b3210", or "" */
    union {
        Symbol *symbol;
        const char *name;
        struct Operand *items;
        uint64_t bits;
    };
    union {
        uint32_t number; /* of a register */
        uint32_t count;  /* of items */
    };
    int64_t offset; /* in bytes, added to a register or symbol: %rd1+8, table+4, table[1] */
    Place place;
} Operand;

typedef struct Instruction {
    const Mnemonic *mnemonic;
    Operand *guard; /* the register of @%p or @!%p, or NULL */
    Operand *operands;
    uint32_t operand_count;
    bool is_quirk; /* ptx_check found that only ptxas may allow it */
} Instruction;

/* .loc */
typedef struct SourceLine {
    uint32_t file, line, column;
    uint32_t inlined_at[3]; /* the same of the call, for code that was inlined; or zeros */
} SourceLine;

typedef enum StatementKind {
    STATEMENT_INSTRUCTION,
    STATEMENT_LABEL,       /* symbol: a label, or a named .callprototype, .calltargets or .branchtargets */
    STATEMENT_DECLARATION, /* symbol: one variable or range of registers */
    STATEMENT_SCOPE_BEGIN,
    STATEMENT_SCOPE_END,
    STATEMENT_LOC,
    STATEMENT_PRAGMA, /* text: the strings with their quotes */
} StatementKind;

typedef struct Statement {
    StatementKind kind;
    Place place;
    union {
        Instruction instruction;
        Symbol *symbol;
        SourceLine loc;
        const char *text;
    };
} Statement;

/* ---- Symbols ---- */

/* An address within an initialiser. */
typedef struct Relocation {
    uint64_t offset; /* into the variable */
    Symbol *symbol;
    int64_t addend;
    bool generic;       /* generic(symbol) */
    uint8_t first_byte; /* 0xff00(symbol) takes one byte of the address, from byte 1 */
    uint8_t size;
    Place place;
} Relocation;

typedef struct Variable {
    Space space;
    Type type;
    uint8_t vector;  /* 1 for a scalar */
    bool is_array;   /* dimensions are multiplied out */
    bool is_unsized; /* name[] with no initialiser; `size` is 0 */
    bool is_managed;
    bool has_initializer;
    bool is_address_cell;           /* see link/detach.h */
    uint32_t register_count;        /* N of %r<N>, whose symbol is named "%r"; 0 for a single name */
    uint32_t alignment;             /* as declared, or else the natural one */
    uint64_t size;                  /* in bytes */
    Bytes initial;                  /* the first bytes; the rest, and those under relocations, are zero */
    VECTOR(Relocation) relocations; /* by rising offset */
    const char *attributes;         /* what only ptxas needs, as text: ".ptr .global .align 16"; or NULL */
    const char *opaque_fields;      /* the initialiser of a sampler, texture or surface, as text; or NULL */
} Variable;

/* A directive between a function's parameters and its body: .maxntid 256, 1, 1 */
typedef struct Tuning {
    const char *name; /* without its dot */
    uint32_t values[3];
    uint32_t value_count;
    const char *text; /* in place of values: the strings of a .pragma with their semicolon, or what is not understood */
} Tuning;

/* A kernel, a function, or the signature of a .callprototype. */
typedef struct Function {
    Symbols results, parameters; /* variables in .param or .reg */
    VECTOR(Tuning) tunings;
    VECTOR(Statement) body;
    uint32_t local_count;   /* of symbols within it, results and parameters too; bounds their `index` */
    Symbols references;     /* the module's symbols that the body names, each once, in order of first use */
    Symbol *alias_of;       /* set by .alias, which defines a function without a body */
    const char *attributes; /* ".attribute(...)" as text, or NULL */
} Function;

typedef enum SymbolKind {
    SYMBOL_VARIABLE,
    SYMBOL_FUNCTION,
    SYMBOL_KERNEL,
    SYMBOL_LABEL,
    SYMBOL_PROTOTYPE,      /* function */
    SYMBOL_CALL_TARGETS,   /* targets */
    SYMBOL_BRANCH_TARGETS, /* targets */
} SymbolKind;

/* A module has one symbol for a name, however often it declares it. */
struct Symbol {
    SymbolKind kind;
    Linkage linkage;
    bool is_defined;
    bool in_function;
    uint32_t index;   /* from 0, within its module or its function */
    const char *name; /* the linker may rename a symbol; the printer writes what is here */
    Place place;      /* of the definition, or else the first declaration */
    Place first_use;  /* or NULL */
    struct Module *module;
    Symbol *definition; /* itself until the linker resolves it to another module's */
    union {
        Variable *variable;
        Function *function;
        Symbols *targets;
    };
};

static inline bool symbol_is_code(const Symbol *symbol)
{
    return symbol->kind == SYMBOL_FUNCTION || symbol->kind == SYMBOL_KERNEL;
}

/* Old PTX may declare registers and .local variables outside any function. Each thread has its own. */
static inline bool symbol_is_thread_variable(const Symbol *symbol)
{
    return symbol->kind == SYMBOL_VARIABLE && !symbol->in_function &&
           (symbol->variable->space == SPACE_REG || symbol->variable->space == SPACE_LOCAL);
}

/* ---- Modules ---- */

typedef struct Header {
    uint32_t version;    /* 87 for 8.7 */
    uint32_t sm;         /* 90 for sm_90a */
    char sm_suffix;      /* 'a', 'f' or 0 */
    uint32_t written_sm; /* as the module said, while `sm` may be raised to suit code that is added or changed */
    bool texmode_independent, debug;
    uint32_t address_size;
    bool omits_address_size; /* it is 64 then, but ptxas also takes addresses in registers of 32 bits */
    Place version_place, target_place;
} Header;

/* .file */
typedef struct SourceFile {
    uint32_t number;
    const char *name; /* between the quotes */
} SourceFile;

typedef struct Module {
    const Source *source;
    Header header;
    Symbols symbols; /* at module scope, in order of first declaration */
    Map symbols_by_name;
    VECTOR(SourceFile) files;
    VECTOR(const char *) pragmas;
    VECTOR(Bytes) unknown_directives; /* of a newer PTX, as they stand in the source */
    uint32_t mnemonic_count;
} Module;

#endif
