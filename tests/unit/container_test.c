/* Containers: what is told apart, what is chosen for a target, and what damage does. */
#include "base/file.h"
#include "container/bundle.h"
#include "container/description.h"
#include "container/elf.h"

#include <gpulink/offload.h>
#include <stdarg.h>

#include <cmocka.h>

static Arena arena;
static jmp_buf no_way_out;

static Bytes keep(Buffer *buffer)
{
    Bytes copy = {arena_copy(&arena, buffer->data, buffer->size), buffer->size};
    buffer_free(buffer);
    return copy;
}

static Bytes stored_bundle(void)
{
    Buffer file = {0};
    assert_int_equal(file_read(GPULINK_SOURCE_DIR "/tests/formats/bundle-1", NULL, &file), GPULINK_OK);
    return keep(&file);
}

static Piece ptx_for(const char *target)
{
    const char *text = arena_printf(&arena, "// .target sm_1\n.version 8.0\n.target %s\n.address_size 64\n", target);
    return (Piece){CONTENT_PTX, "piece", target, bytes_of_string(text)};
}

/* No more than the header. */
static Piece elf_for(const char *target, uint16_t type)
{
    bool is_amd = string_starts_with(target, "gfx");
    Elf64_Ehdr header = {
        {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB}, type, is_amd ? EM_AMDGPU : EM_CUDA};
    Bytes bytes = {arena_copy(&arena, &header, sizeof header), sizeof header};
    return (Piece){container_identify(bytes), "piece", target, bytes};
}

static Bytes write_with(void (*write)(Arena *, const Pieces *, Buffer *), Piece *pieces, size_t count)
{
    Buffer container = {0};
    write(&arena, &(Pieces){pieces, count, count}, &container);
    return keep(&container);
}

#define WRITE(writer, ...) write_with(writer, (Piece[]){__VA_ARGS__}, sizeof((Piece[]){__VA_ARGS__}) / sizeof(Piece))

static Bytes joined(Bytes first, Bytes second)
{
    Buffer both = {0};
    buffer_append(&both, first.data, first.size);
    buffer_align(&both, 64);
    buffer_append(&both, second.data, second.size);
    return keep(&both);
}

static const char *chosen(Bytes container, const char *target, Purpose purpose)
{
    Pieces pieces = {0};
    if (container_select(&arena, "container", container, (Wish){target, purpose}, NULL, &pieces) != GPULINK_OK)
        return "nothing";
    const char *list = "";
    VECTOR_EACH (piece, pieces)
        list = arena_printf(&arena, "%s%s%s %s", list, *list ? ", " : "", content_name(piece->content), piece->target);
    return list;
}

static void test_text_is_told_apart(void **state)
{
    (void)state;
    const struct {
        const char *text;
        Content content;
    } cases[] = {{"\xef\xbb\xbf.version 8.0", CONTENT_PTX},
                 {"\r\n// \x01\xff\n.version 8.0", CONTENT_PTX},
                 {"nonsense", CONTENT_PTX},
                 {"; ModuleID = 'k'", CONTENT_LLVM_TEXT},
                 {"\n\ntarget triple = \"amdgcn\"", CONTENT_LLVM_TEXT},
                 {"\x89PNG\r\n\x1a\n", CONTENT_UNKNOWN}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(container_identify(bytes_of_string(cases[i].text)), cases[i].content);
    assert_string_equal(container_code_target(&arena, CONTENT_PTX, ptx_for("sm_90a").bytes), "sm_90a");
}

static void test_choice_for_nvidia(void **state)
{
    (void)state;
    Bytes fatbin = WRITE(fatbin_write, ptx_for("sm_75"), ptx_for("sm_80"), ptx_for("sm_90a"), ptx_for("sm_100f"),
                         elf_for("sm_80", ET_EXEC), elf_for("sm_89", ET_REL));
    assert_string_equal(chosen(fatbin, "sm_70", PURPOSE_LOAD), "nothing");
    assert_string_equal(chosen(fatbin, "sm_75", PURPOSE_LOAD), "ptx sm_75");
    assert_string_equal(chosen(fatbin, "sm_86", PURPOSE_LOAD), "cubin sm_80");
    assert_string_equal(chosen(fatbin, "sm_86", PURPOSE_LINK), "ptx sm_80");
    assert_string_equal(chosen(fatbin, "sm_89", PURPOSE_LINK), "relocatable-cubin sm_89");
    assert_string_equal(chosen(fatbin, "sm_90", PURPOSE_LOAD), "ptx sm_90a");
    assert_string_equal(chosen(fatbin, "sm_103", PURPOSE_LOAD), "ptx sm_100f");
    assert_string_equal(chosen(fatbin, "sm_120", PURPOSE_LOAD), "ptx sm_80");
}

static void test_choice_of_ptx_for_other_targets(void **state)
{
    (void)state;
    Bytes many = WRITE(fatbin_write, ptx_for("sm_120"), ptx_for("sm_90a"), ptx_for("sm_86"), ptx_for("sm_75"));
    assert_string_equal(chosen(many, "gfx1100", PURPOSE_LOAD), "ptx sm_86");
    assert_string_equal(chosen(many, NULL, PURPOSE_LINK), "ptx sm_86");
    Bytes late = WRITE(fatbin_write, ptx_for("sm_120"), ptx_for("sm_100"), elf_for("sm_80", ET_EXEC));
    assert_string_equal(chosen(late, "cpu:x86-64", PURPOSE_LOAD), "ptx sm_100");
    assert_string_equal(chosen(joined(many, late), "cpu:x86-64", PURPOSE_LINK), "ptx sm_86, ptx sm_100");
}

static void test_choice_for_amd(void **state)
{
    (void)state;
    Bytes bundle = WRITE(hip_bundle_write, elf_for("gfx11-generic", ET_DYN), elf_for("gfx1100", ET_DYN),
                         elf_for("gfx90a:xnack+", ET_DYN), elf_for("gfx90a", ET_DYN), elf_for("gfx942:xnack-", ET_DYN));
    assert_string_equal(chosen(bundle, "gfx1100", PURPOSE_LOAD), "hsaco gfx1100");
    assert_string_equal(chosen(bundle, "gfx1151", PURPOSE_LOAD), "hsaco gfx11-generic");
    assert_string_equal(chosen(bundle, "gfx90a:sramecc+:xnack+", PURPOSE_LOAD), "hsaco gfx90a:xnack+");
    assert_string_equal(chosen(bundle, "gfx90a:xnack-", PURPOSE_LOAD), "hsaco gfx90a");
    assert_string_equal(chosen(bundle, "gfx90a", PURPOSE_LOAD), "hsaco gfx90a");
    assert_string_equal(chosen(bundle, "gfx942:xnack+", PURPOSE_LOAD), "nothing");
    Bytes other = WRITE(hip_bundle_write, elf_for("gfx1200", ET_DYN));
    assert_string_equal(chosen(joined(bundle, other), "gfx1200", PURPOSE_LOAD), "hsaco gfx1200");
    assert_string_equal(chosen(joined(other, other), "gfx1200", PURPOSE_LOAD), "hsaco gfx1200, hsaco gfx1200");
}

static void test_size_from_an_address(void **state)
{
    (void)state;
    Pieces images = {0};
    assert_int_equal(container_list(&arena, "stored", stored_bundle(), NULL, &images), GPULINK_OK);
    Bytes fatbin = WRITE(fatbin_write, ptx_for("sm_80"));
    const Bytes cases[] = {stored_bundle(),
                           images.items[0].bytes,
                           images.items[1].bytes,
                           fatbin,
                           WRITE(hip_bundle_write, images.items[0]),
                           ptx_for("sm_80").bytes,
                           bytes_of_string("x")};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(container_measure(cases[i].data).size, cases[i].size);
    const struct {
        uint32_t magic, version;
        const void *fatbin, *unused;
    } wrapper = {0x466243b1, 1, fatbin.data};
    assert_ptr_equal(container_measure(&wrapper).data, fatbin.data);
    assert_int_equal(container_measure(&wrapper).size, fatbin.size);
}

static void test_a_claim_of_huge_size_is_refused(void **state)
{
    (void)state;
    Buffer bundle = {0};
    buffer_append(&bundle, "CCOB\3\0\1\0", 8);
    buffer_append_u64(&bundle, 40);
    buffer_append_u64(&bundle, 1ull << 40);
    buffer_pad_to(&bundle, 40);
    assert_int_equal(container_list(&arena, "huge", keep(&bundle), NULL, &(Pieces){0}), GPULINK_ERROR_LIMIT);
}

static void test_deep_nesting_is_refused(void **state)
{
    (void)state;
    Piece piece = elf_for("gfx1100", ET_DYN);
    for (int depth = 0; depth < 20; depth++)
        piece.bytes = WRITE(hip_bundle_write, piece);
    assert_int_equal(container_list(&arena, "deep", piece.bytes, NULL, &(Pieces){0}), GPULINK_ERROR_LIMIT);
}

/* Returns whether all of it could be read. */
static bool read_everything(const uint8_t *data, size_t size)
{
    gpulink_log *log = gpulink_log_create();
    gpulink_contents *contents;
    bool is_whole = gpulink_contents_open(&(gpulink_input){data, size}, NULL, log, &contents) == GPULINK_OK;
    for (size_t i = 0; i < gpulink_contents_count(contents); i++) {
        gpulink_image *image;
        is_whole &= gpulink_contents_extract(contents, i, log, &image) == GPULINK_OK;
        gpulink_image_free(image);
    }
    assert_true(is_whole || gpulink_log_count(log) > 0);
    gpulink_contents_free(contents);
    gpulink_log_free(log);
    return is_whole;
}

static void test_damage_is_reported(void **state)
{
    (void)state;
    Bytes fatbin = WRITE(fatbin_write, ptx_for("sm_80"), elf_for("sm_80", ET_EXEC));
    const Bytes cases[] = {fatbin, WRITE(hip_bundle_write, elf_for("gfx1100", ET_DYN)), stored_bundle()};
    for (size_t size = 0; size < fatbin.size; size++)
        assert_false(read_everything(fatbin.data, size));
    for (const Bytes *whole = cases; whole < cases + COUNT_OF(cases); whole++) {
        uint8_t *data = arena_copy(&arena, whole->data, whole->size);
        assert_true(read_everything(data, whole->size));
        assert_false(read_everything(data, whole->size - 1));
        for (size_t i = 0; i < whole->size; i++) {
            data[i] ^= 0xff;
            read_everything(data, whole->size);
            data[i] ^= 0xff;
        }
    }
}

static void test_a_later_format_is_named(void **state)
{
    (void)state;
    Buffer record = {0};
    description_write(&(Description){"gfx1100"}, &record);
    record.data[4] = 2;
    assert_non_null(strstr(description_read_records(&arena, keep(&record), &(Description){0}), "in format 2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_is_told_apart),
        cmocka_unit_test(test_choice_for_nvidia),
        cmocka_unit_test(test_choice_of_ptx_for_other_targets),
        cmocka_unit_test(test_choice_for_amd),
        cmocka_unit_test(test_size_from_an_address),
        cmocka_unit_test(test_a_claim_of_huge_size_is_refused),
        cmocka_unit_test(test_deep_nesting_is_refused),
        cmocka_unit_test(test_damage_is_reported),
        cmocka_unit_test(test_a_later_format_is_named),
    };
    if (setjmp(no_way_out))
        return 1;
    arena.exit = &no_way_out;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
