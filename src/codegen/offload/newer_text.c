/* LLVM's text changes between releases even where the IR does not. Since release 22 it has new spellings for
 * floating-point literals, for the handling of subnormals and for AMD's triple. One pass over the words of the text
 * puts the old spellings back. A literal has the type that was named last before it, as in `fmul float %x, 0.1`. */
#include "codegen/offload/newer_text.h"

#include <ctype.h>
#include <stdlib.h>

enum { FIRST_MAJOR_WITH_NEW_SPELLINGS = 23, LONGEST_LITERAL = 800 };

static const struct FloatType {
    const char *name;
    unsigned bits;
    LLVMTypeRef (*get)(LLVMContextRef context);
} float_types[] = {{"half", 16, LLVMHalfTypeInContext},    {"bfloat", 16, LLVMBFloatTypeInContext},
                   {"float", 32, LLVMFloatTypeInContext},  {"double", 64, LLVMDoubleTypeInContext},
                   {"fp128", 128, LLVMFP128TypeInContext}, {"x86_fp80", 80, LLVMX86FP80TypeInContext}};

typedef struct Scan {
    Codegen *codegen;
    const char *next;
    const char *copied; /* the text before this is in `output` */
    Buffer *output;
    const struct FloatType *type;
    unsigned newer_major;
    const char *processor;
} Scan;

/* Replaces the text from `start` to the scan's place. */
static void replace(Scan *scan, const char *start, const char *text)
{
    buffer_append(scan->output, scan->copied, (size_t)(start - scan->copied));
    buffer_append_string(scan->output, text);
    scan->copied = scan->next;
    scan->newer_major = MAX(scan->newer_major, FIRST_MAJOR_WITH_NEW_SPELLINGS);
}

/* ---- Literals ---- */

static void replace_with_constant(Scan *scan, const char *start, LLVMValueRef constant)
{
    char *typed = LLVMPrintValueToString(constant);
    replace(scan, start, strchr(typed, ' ') + 1);
    LLVMDisposeMessage(typed);
}

/* f0x3F800000 gives the bits themselves. */
static void respell_bits(Scan *scan, const char *start, const char *digits)
{
    LLVMContextRef context = scan->codegen->context;
    size_t count = strlen(digits);
    if (count * 4 != scan->type->bits || strspn(digits, "0123456789abcdefABCDEF") != count)
        return;
    LLVMValueRef bits = LLVMConstIntOfString(LLVMIntTypeInContext(context, scan->type->bits), digits, 16);
    replace_with_constant(scan, start, LLVMConstBitCast(bits, scan->type->get(context)));
}

/* +inf, -qnan, +nan(0x1) and +snan(0x1). */
static void respell_special(Scan *scan, const char *start, const char *word)
{
    int payload = *scan->next == '(' ? (int)strspn(scan->next, "(0123456789abcdefABCDEFx") + 1 : 0;
    if (payload && scan->next[payload - 1] != ')')
        return;
    const char *text = arena_printf(scan->codegen->arena, "%s%s%.*s", *word == '-' ? "-" : "",
                                    word + 1 + (word[1] == 'q'), payload, scan->next);
    scan->next += payload;
    replace_with_constant(scan, start, LLVMConstRealOfString(scan->type->get(scan->codegen->context), text));
}

/* Release 22 takes a decimal only if the type holds it exactly, and no hexadecimal fraction. Later ones round. */
static void respell_fraction(Scan *scan, const char *start, const char *word)
{
    LLVMContextRef context = scan->codegen->context;
    LLVMValueRef rounded = LLVMConstRealOfString(scan->type->get(context), word);
    LLVMValueRef wide = LLVMConstRealOfString(LLVMDoubleTypeInContext(context), word);
    LLVMBool is_inexact;
    if (strchr(word, 'x') || scan->type->bits > 64 ||
        LLVMConstRealGetDouble(rounded, &is_inexact) != LLVMConstRealGetDouble(wide, &is_inexact))
        replace_with_constant(scan, start, rounded);
}

static bool is_fraction(const char *word)
{
    word += *word == '+' || *word == '-';
    bool is_hexadecimal = string_starts_with(word, "0x");
    const char *digits = is_hexadecimal ? "0123456789abcdefABCDEF" : "0123456789";
    word += is_hexadecimal ? strlen("0x") : 0;
    size_t whole = strspn(word, digits);
    if (!whole || word[whole] != '.')
        return false;
    word += whole + 1;
    word += strspn(word, digits);
    if (!*word)
        return !is_hexadecimal;
    if (tolower((unsigned char)*word) != (is_hexadecimal ? 'p' : 'e'))
        return false;
    word += word[1] == '+' || word[1] == '-' ? 2 : 1;
    return *word && !word[strspn(word, "0123456789")];
}

static bool is_special(const char *word)
{
    return (*word == '+' || *word == '-') && (string_equal(word + 1, "inf") || string_equal(word + 1, "qnan") ||
                                              string_equal(word + 1, "nan") || string_equal(word + 1, "snan"));
}

/* ---- Attributes and triples ---- */

static const char *old_mode_name(const char *mode)
{
    return string_equal(mode, "preservesign")   ? "preserve-sign"
           : string_equal(mode, "positivezero") ? "positive-zero"
                                                : mode;
}

/* denormal_fpenv(ieee, float: preservesign|dynamic) was two attributes, each with modes for outputs and inputs. */
static void respell_subnormal_modes(Scan *scan, const char *start)
{
    Arena *arena = scan->codegen->arena;
    size_t length = strcspn(scan->next, ")\n");
    if (*scan->next != '(' || scan->next[length] != ')')
        return;
    char *rest = arena_copy(arena, scan->next + 1, length - 1);
    const char *attributes = "";
    for (char *entry; (entry = strsep(&rest, ","));) {
        char *colon = strchr(entry, ':'), *place;
        const char *output = strtok_r(colon ? colon + 1 : entry, " |", &place);
        if (!output)
            return;
        const char *input = strtok_r(NULL, " |", &place);
        attributes = arena_printf(arena, "%s \"denormal-fp-math%s\"=\"%s,%s\"", attributes, colon ? "-f32" : "",
                                  old_mode_name(output), old_mode_name(input ? input : output));
    }
    scan->next += length + 1;
    replace(scan, start, attributes);
}

/* "amdgpu9.42-amd-amdhsa" names its processor too, gfx942. A shorter version names a family. */
static void respell_triple(Scan *scan)
{
    const char *start = scan->next + strspn(scan->next, " =");
    if (!string_starts_with(start, "\"amdgpu"))
        return;
    const char *major = start + strlen("\"amdgpu"), *dot = major + strspn(major, "0123456789");
    const char *system = major + strcspn(major, "-\"\n"), *end = system + strcspn(system, "\"\n");
    if (*dot == '.' && (size_t)(system - dot) == strlen(".42"))
        scan->processor = arena_printf(scan->codegen->arena, "gfx%.*s%.2s", (int)(dot - major), major, dot + 1);
    scan->next = end + (*end == '"');
    replace(scan, start, arena_printf(scan->codegen->arena, "\"amdgcn%.*s", (int)(scan->next - system), system));
}

/* ---- The scan ---- */

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("_.$+-%@!#", character));
}

static void read_word(Scan *scan)
{
    const char *start = scan->next;
    while (is_word_character(*scan->next))
        scan->next++;
    size_t length = (size_t)(scan->next - start);
    char word[LONGEST_LITERAL];
    if (length >= sizeof word || strchr("%@!#$", *start))
        return;
    *(char *)mempcpy(word, start, length) = 0;
    if (*scan->next == ':') { /* a label, or the name of a field */
        if (string_equal(word, "target_mem") && scan->next[1] == ' ' && islower((unsigned char)scan->next[2]))
            replace(scan, start, "target_mem0"); /* memory that no GPU has */
        return;
    }
    for (size_t i = 0; i < COUNT_OF(float_types); i++)
        scan->type = string_equal(word, float_types[i].name) ? &float_types[i] : scan->type;
    if (string_equal(word, "triple"))
        respell_triple(scan);
    else if (string_equal(word, "denormal_fpenv"))
        respell_subnormal_modes(scan, start);
    else if (scan->type && string_starts_with(word, "f0x"))
        respell_bits(scan, start, word + strlen("f0x"));
    else if (scan->type && is_special(word))
        respell_special(scan, start, word);
    else if (scan->type && is_fraction(word))
        respell_fraction(scan, start, word);
}

/* clang names itself in a string, as "Debian clang version 22.1.8". One attribute has lost its value. */
static void read_string(Scan *scan)
{
    static const char mark[] = "clang version ";
    const char *start = scan->next + 1, *end = strchrnul(start, '"');
    const char *found = memmem(start, (size_t)(end - start), mark, strlen(mark));
    if (found)
        scan->newer_major = MAX(scan->newer_major, (unsigned)strtoul(found + strlen(mark), NULL, 10));
    scan->next = end + (*end != 0);
    if (string_starts_with(start, "uniform-work-group-size\"") && *scan->next != '=')
        replace(scan, scan->next, "=\"true\"");
}

Respelled respell_newer_text(Codegen *codegen, Bytes text)
{
    const char *start = arena_copy(codegen->arena, text.data, text.size);
    Scan scan = {codegen, start, start, codegen_buffer(codegen)};
    while (*scan.next) {
        if (*scan.next == ';')
            scan.next = strchrnul(scan.next, '\n');
        else if (*scan.next == '"')
            read_string(&scan);
        else if (is_word_character(*scan.next))
            read_word(&scan);
        else
            scan.next++;
    }
    if (scan.copied != start) {
        buffer_append(scan.output, scan.copied, text.size - (size_t)(scan.copied - start));
        text = codegen_buffer_bytes(codegen, scan.output);
    }
    return (Respelled){text, scan.newer_major > GPULINK_LLVM_MAJOR ? scan.newer_major : 0, scan.processor};
}
