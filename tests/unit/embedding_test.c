/* libgpulink.so inside someone else's process: many threads, cancelling, fork and dlclose. It is opened with dlopen.
 * `embedding_test 10000` makes the threads do that many links. */
#include "base/buffer.h"
#include "base/library.h"
#include "base/parallel.h"

#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "forking.h"

enum { THREADS = 16, PROGRAMS = 8, ALLOWED_GROWTH = 256 << 10 };

#define FUNCTIONS(X)                                                                                                   \
    X(link)                                                                                                            \
    X(image_data)                                                                                                      \
    X(image_size)                                                                                                      \
    X(image_free) X(linker_create) X(linker_add) X(linker_link) X(linker_cancel) X(linker_progress) X(linker_free)

static struct {
    void *handle;
    char path[4096];
#define X(name) __typeof__(gpulink_##name) *name;
    FUNCTIONS(X)
#undef X
} library;

static size_t link_count = 320;
static Buffer texts[PROGRAMS], images[PROGRAMS];

static int open_library(void **state)
{
    (void)state;
    snprintf(library.path, sizeof library.path, "%s/../lib/libgpulink.so", library_own_folder());
    library.handle = dlopen(library.path, RTLD_NOW);
#define X(name) library.name = (__typeof__(library.name))dlsym(library.handle, "gpulink_" #name);
    FUNCTIONS(X)
#undef X
    return !library.handle;
}

static int close_library(void **state)
{
    (void)state;
    return dlclose(library.handle);
}

static void write_program(Buffer *text, int kernel_count, int value)
{
    buffer_append_string(text, ".version 8.0\n.target sm_80\n.address_size 64\n");
    for (int i = 0; i < kernel_count; i++)
        buffer_printf(text,
                      ".visible .entry k%d(.param .u64 out) { .reg .b64 %%a; ld.param.u64 %%a, [out];\n"
                      "st.global.u32 [%%a], %d; ret; }\n",
                      i, value);
}

/* Whether the image is the one that the first link of this program gave. */
static bool links_right(size_t program)
{
    gpulink_input input = {texts[program].data, texts[program].size};
    gpulink_image *image;
    if (library.link(&input, 1, program % 2 ? "cpu" : "gfx1100", (const char *[]){"cache=off", NULL}, NULL, &image))
        return false;
    Buffer *first = &images[program];
    if (!first->size)
        buffer_append(first, library.image_data(image), library.image_size(image));
    bool is_same =
        first->size == library.image_size(image) && memcmp(first->data, library.image_data(image), first->size) == 0;
    library.image_free(image);
    return is_same;
}

static int make_first_images(void **state)
{
    bool failed = open_library(state);
    for (int i = 0; i < PROGRAMS && !failed; i++) {
        write_program(&texts[i], 1 + (i > 5), i);
        failed = !links_right((size_t)i);
    }
    return failed || close_library(state);
}

static size_t count_entries(const char *path)
{
    size_t count = 0;
    DIR *folder = opendir(path);
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

/* ---- Threads ---- */

static void link_one(void *context, size_t index)
{
    *(atomic_size_t *)context += !links_right(index % PROGRAMS);
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void many_threads_link_with_flat_memory(void **state)
{
    (void)state;
    atomic_size_t wrong = 0;
    parallel_for(4 * THREADS, THREADS, link_one, &wrong);
    size_t before = heap_in_use();
    parallel_for(link_count, THREADS, link_one, &wrong);
    print_message("%zu links; heap before %zu bytes, after %zu\n", link_count, before, heap_in_use());
    assert_int_equal(wrong, 0);
    assert_in_range(heap_in_use(), 0, before + ALLOWED_GROWTH);
}

/* ---- Cancelling ---- */

static void *cancel_after_first_slice(void *linker)
{
    for (size_t done = 0, total; !done; usleep(1000))
        library.linker_progress(linker, &done, &total);
    library.linker_cancel(linker);
    return NULL;
}

static void a_link_can_be_cancelled(void **state)
{
    (void)state;
    Buffer text = {0};
    write_program(&text, 20000, 0); /* a minute's work */
    gpulink_linker *linker;
    assert_int_equal(library.linker_create("gfx1100", (const char *[]){"cache=off", NULL}, NULL, &linker), GPULINK_OK);
    assert_int_equal(library.linker_add(linker, &(gpulink_input){text.data, text.size}), GPULINK_OK);
    pthread_t canceller;
    assert_true(thread_start(&canceller, cancel_after_first_slice, linker));
    gpulink_image *image;
    assert_int_equal(library.linker_link(linker, &image), GPULINK_ERROR_CANCELLED);
    pthread_join(canceller, NULL);
    assert_null(image);
    assert_int_equal(library.linker_link(linker, &image), GPULINK_ERROR_CANCELLED);
    library.linker_free(linker);
    buffer_free(&text);
    assert_true(links_right(0));
}

/* ---- fork and dlclose ---- */

static void *link_until_told(void *stop)
{
    while (!*(atomic_bool *)stop && links_right(0))
        continue;
    return NULL;
}

static void a_child_links_though_forked_in_the_middle_of_a_link(void **state)
{
    skip_unless_children_can_start_threads();
    (void)state;
    atomic_bool stop = false;
    pthread_t busy;
    assert_true(thread_start(&busy, link_until_told, &stop));
    for (size_t i = 0; i < PROGRAMS; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(!links_right(i));
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    stop = true;
    pthread_join(busy, NULL);
    assert_true(links_right(1));
}

static void dlclose_leaves_nothing_behind(void **state)
{
    size_t descriptors = count_entries("/proc/self/fd");
    for (size_t i = 0; i < PROGRAMS; i++) {
        assert_int_equal(open_library(state), 0);
        assert_true(links_right(i));
        assert_int_equal(close_library(state), 0);
        assert_null(dlopen(library.path, RTLD_NOW | RTLD_NOLOAD));
        assert_int_equal(count_entries("/proc/self/fd"), descriptors);
        assert_int_equal(waitpid(-1, NULL, WNOHANG | __WALL), -1);
    }
}

static void sigchld_may_be_ignored(void **state)
{
    signal(SIGCHLD, SIG_IGN);
    assert_int_equal(open_library(state), 0);
    assert_true(links_right(0));
    assert_int_equal(close_library(state), 0);
    signal(SIGCHLD, SIG_DFL);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        link_count = strtoul(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(many_threads_link_with_flat_memory, open_library, close_library),
        cmocka_unit_test_setup_teardown(a_link_can_be_cancelled, open_library, close_library),
        cmocka_unit_test_setup_teardown(a_child_links_though_forked_in_the_middle_of_a_link, open_library,
                                        close_library),
        cmocka_unit_test(dlclose_leaves_nothing_behind),
        cmocka_unit_test(sigchld_may_be_ignored),
    };
    return cmocka_run_group_tests(tests, make_first_images, NULL);
}
