/* gpulink inspect: the images in files and their kernels, as a table or as JSON. Names come from the input, and may
 * hold any bytes. */
#include "offload_command.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "usage: gpulink inspect FILE... [--json] [--disassemble]\n\n"
    "Lists the device code in images, bundles, fatbins, host modules, objects, executables, libraries\n"
    "and archives: each image's target and size, and each kernel's parameters, registers and memory.\n\n"
    "  --json         print one JSON object\n"
    "  --disassemble  show the instructions of code for AMD and the CPU\n";

static const struct option flags[] = {
    {"json", no_argument, NULL, 'j'}, {"disassemble", no_argument, NULL, 'd'}, {"help", no_argument, NULL, 'h'}, {0}};

/* The length of the well-formed UTF-8 character at `text`, or 0. */
static size_t character_length(const unsigned char *text)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    size_t length = *text < 0x80 ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : *text < 0xf8 ? 4 : 0;
    uint32_t code = *text & 0x7fu >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return length < 2 || (code >= smallest[length] && code <= 0x10ffff && code >> 11 != 0x1b) ? length : 0;
}

/* A byte that is a control or no UTF-8 is escaped, in JSON as the character of that number. */
static void print_text(const char *text, bool is_json)
{
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        size_t length = character_length(next);
        bool is_control = *next < ' ' || *next == 0x7f || (length == 2 && *next == 0xc2 && next[1] < 0xa0);
        if (is_json && (*next == '"' || *next == '\\'))
            putchar('\\');
        if (length && !is_control)
            next += fwrite(next, length, 1, stdout) ? length : strlen((const char *)next);
        else
            printf(is_json ? "\\u%04x" : "\\x%02x", *next++);
    }
}

/* ---- JSON ---- */

static void print_json_text(const char *before, const char *key, const char *value)
{
    printf("%s\"%s\": \"", before, key);
    print_text(value, true);
    putchar('"');
}

static void print_json_kernel(const gpulink_kernel_info *kernel)
{
    print_json_text("\n    {", "name", kernel->name);
    fputs(", \"parameters\": [", stdout);
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
        printf("%s{\"offset\": %u, \"size\": %u}", i ? ", " : "", kernel->parameters[i].offset,
               kernel->parameters[i].size);
    printf(
        "], \"parameter_bytes\": %u, \"registers\": %u, \"shared_bytes\": %u, \"local_bytes\": %u, \"max_threads\": %u",
        kernel->parameter_bytes, kernel->registers, kernel->shared_bytes, kernel->local_bytes, kernel->max_threads);
    const uint32_t *block = kernel->required_block, *cluster = kernel->required_cluster;
    printf(", \"required_block\": [%u, %u, %u], \"required_cluster\": [%u, %u, %u]}", block[0], block[1], block[2],
           cluster[0], cluster[1], cluster[2]);
}

static void print_json_image(size_t index, const gpulink_entry *entry, const gpulink_image *image, const char *code)
{
    print_json_text("\n  {", "source", entry->source);
    printf(", \"index\": %zu", index);
    print_json_text(", ", "kind", entry->kind);
    print_json_text(", ", "target", entry->target);
    print_json_text(", ", "triple", entry->triple);
    print_json_text(", ", "runtime", entry->runtime);
    print_json_text(", ", "compression", entry->compression);
    if (code)
        print_json_text(", ", "disassembly", code);
    printf(", \"size\": %zu, \"stored_size\": %" PRIu64 ", \"kernels\": [", gpulink_image_size(image),
           entry->stored_size);
    for (size_t i = 0; i < gpulink_image_kernel_count(image); i++) {
        fputs(i ? "," : "", stdout);
        print_json_kernel(gpulink_image_kernel(image, i));
    }
    fputs("]}", stdout);
}

/* ---- The table ---- */

static void print_kernel_row(const gpulink_kernel_info *kernel, bool is_compiled)
{
    if (kernel->registers)
        printf("    %9u", kernel->registers);
    else
        printf("    %9s", "-");
    if (is_compiled)
        printf(" %7u %7u  ", kernel->shared_bytes, kernel->local_bytes);
    else
        printf(" %7s %7s  ", "-", "-");
    print_text(kernel->name, false);
    putchar('(');
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
        printf("%s%u", i ? ", " : "", kernel->parameters[i].size);
    puts(")");
}

static void print_lines(const char *text)
{
    char *copy = format_string("%s", text), *rest = copy;
    for (const char *line; (line = strsep(&rest, "\n")); putchar('\n'))
        print_text(line, false);
    free(copy);
}

static void print_image_rows(size_t index, const gpulink_entry *entry, const gpulink_image *image, const char *code)
{
    print_text(entry->source, false);
    printf(": image %zu: %s for ", index, entry->kind);
    print_text(*entry->target ? entry->target : *entry->triple ? entry->triple : "any target", false);
    printf(", %zu bytes", gpulink_image_size(image));
    if (*entry->compression)
        printf(" (%" PRIu64 " under %s)", entry->stored_size, entry->compression);
    putchar('\n');
    bool is_compiled =
        strcmp(entry->kind, "ptx") != 0 && strcmp(entry->kind, "bitcode") != 0 && strcmp(entry->kind, "llvm-ir") != 0;
    if (gpulink_image_kernel_count(image))
        puts("    registers  shared   local  kernel(bytes of each parameter)");
    for (size_t i = 0; i < gpulink_image_kernel_count(image); i++)
        print_kernel_row(gpulink_image_kernel(image, i), is_compiled);
    if (code)
        print_lines(code);
}

/* ---- The command ---- */

typedef struct Inspection {
    bool is_json, disassembles;
    size_t images_printed;
    gpulink_log *log;
} Inspection;

/* Leaves `text` NULL for other kinds of image. */
static gpulink_status disassemble(const gpulink_entry *entry, const gpulink_image *image, gpulink_log *log,
                                  gpulink_image **text)
{
    static const char *const kinds[] = {"hsaco", "amdgpu-object", "cpu-image", "cpu-object"};
    gpulink_input code = {gpulink_image_data(image), gpulink_image_size(image), entry->source};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(entry->kind, kinds[i]) == 0)
            return gpulink_disassemble(&code, NULL, log, text);
    }
    return GPULINK_OK;
}

/* Goes on past a damaged image. */
static int inspect_file(Inspection *inspection, const char *path)
{
    gpulink_contents *contents;
    int status = open_contents(path, inspection->log, &contents);
    if (status == EXIT_DONE && !gpulink_contents_count(contents) && !inspection->is_json) {
        print_text(path, false);
        puts(": no device code");
    }
    for (size_t i = 0; i < gpulink_contents_count(contents); i++) {
        gpulink_image *image;
        if (gpulink_contents_extract(contents, i, inspection->log, &image) != GPULINK_OK) {
            status = EXIT_FAULT;
            continue;
        }
        if (inspection->is_json && inspection->images_printed++)
            putchar(',');
        const gpulink_entry *entry = gpulink_contents_entry(contents, i);
        gpulink_image *text = NULL;
        if (inspection->disassembles && disassemble(entry, image, inspection->log, &text) != GPULINK_OK)
            status = EXIT_FAULT;
        (inspection->is_json ? print_json_image : print_image_rows)(i, entry, image,
                                                                    text ? gpulink_image_data(text) : NULL);
        gpulink_image_free(text);
        gpulink_image_free(image);
    }
    gpulink_contents_free(contents);
    return status;
}

int command_inspect(int argc, char **argv, gpulink_log *log)
{
    Inspection inspection = {.log = log};
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        if (flag != 'j' && flag != 'd')
            return flag == 'h' ? fputs(help, stdout) < 0 : usage_error(argv[0], NULL);
        inspection.is_json |= flag == 'j';
        inspection.disassembles |= flag == 'd';
    }
    if (optind == argc)
        return usage_error(argv[0], "an input is missing");
    int worst = EXIT_DONE;
    fputs(inspection.is_json ? "{\"images\": [" : "", stdout);
    for (int i = optind; i < argc; i++) {
        int status = inspect_file(&inspection, argv[i]);
        worst = worst == EXIT_DONE ? status : worst;
    }
    fputs(inspection.is_json ? "\n]}\n" : "", stdout);
    return worst;
}
