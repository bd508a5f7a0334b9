/* The cache when its writer is killed, when the disk is full, and when it must choose what to drop.
 * The program is linked with --wrap=write, and works in the current folder. */
#include "cache/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { VALUE_BYTES = 4096 };

static Cache cache;
static const CacheKey key = {UINT64_MAX / 3, 2};

/* After this many more bytes the disk is full, or the process is killed. */
static size_t bytes_left = SIZE_MAX;
static bool is_fatal;

ssize_t __real_write(int descriptor, const void *data, size_t size);
ssize_t __wrap_write(int descriptor, const void *data, size_t size)
{
    if (!bytes_left && is_fatal)
        raise(SIGKILL);
    if (!bytes_left) {
        errno = ENOSPC;
        return -1;
    }
    size = MIN(size, bytes_left);
    bytes_left -= size;
    return __real_write(descriptor, data, size);
}

static bool put(CacheKey where, char fill)
{
    uint8_t value[VALUE_BYTES];
    memset(value, fill, sizeof value);
    return cache_put(&cache, where, (Bytes){value, sizeof value});
}

/* The byte that the whole value is filled with, or 0 for a miss. */
static char get(CacheKey where)
{
    Buffer value = {0};
    if (!cache_get(&cache, where, &value))
        return 0;
    char fill = (char)value.data[0];
    assert_int_equal(strspn(buffer_text(&value), (char[]){fill, 0}), VALUE_BYTES);
    buffer_free(&value);
    return fill;
}

static size_t count_files(void)
{
    size_t count = 0;
    DIR *folder = opendir(cache.folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    return count;
}

static void path_of(CacheKey where, char *path, size_t size)
{
    snprintf(path, size, "%.100s/%016lx%016lx.gpulink", cache.folder, where.high, where.low);
}

static int make_cache(void **state)
{
    (void)state;
    char folder[] = "cache-XXXXXX";
    bytes_left = SIZE_MAX;
    return !mkdtemp(folder) || cache_configure(folder, NULL, &cache) != GPULINK_OK;
}

static int remove_cache(void **state)
{
    (void)state;
    CacheUsage usage;
    return !cache_trim(&cache, 0, &usage) || rmdir(cache.folder) != 0;
}

static const size_t cuts[] = {0, 1, VALUE_BYTES / 2, VALUE_BYTES, VALUE_BYTES + 23};

static void a_killed_writer_loses_nothing(void **state)
{
    (void)state;
    assert_true(put(key, 'a'));
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        pid_t child = fork();
        if (child == 0) {
            bytes_left = cuts[i];
            is_fatal = true;
            _exit(put(key, 'b'));
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        assert_int_equal(get(key), 'a');
    }
    assert_true(put(key, 'c'));
    assert_int_equal(get(key), 'c');
}

static void a_full_disk_loses_nothing_and_leaves_nothing(void **state)
{
    (void)state;
    assert_true(put(key, 'a'));
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        bytes_left = cuts[i];
        assert_false(put(key, 'b'));
        assert_int_equal(get(key), 'a');
        assert_int_equal(count_files(), 1);
    }
}

static void an_entry_under_another_name_is_refused(void **state)
{
    (void)state;
    CacheKey other = {key.low, 3};
    char from[200], to[200];
    assert_true(put(key, 'a'));
    path_of(key, from, sizeof from);
    path_of(other, to, sizeof to);
    assert_int_equal(rename(from, to), 0);
    assert_int_equal(get(other), 0);
}

static void trimming_keeps_what_was_used_last(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < 4; i++) {
        char path[200];
        CacheKey each = {key.low, i};
        assert_true(put(each, 'a'));
        path_of(each, path, sizeof path);
        struct timespec long_ago[] = {{(time_t)(1000 + i)}, {(time_t)(1000 + i)}};
        assert_int_equal(utimensat(AT_FDCWD, path, long_ago, 0), 0);
    }
    assert_int_equal(get((CacheKey){key.low, 0}), 'a');
    CacheUsage usage;
    assert_true(cache_trim(&cache, VALUE_BYTES * 5 / 2, &usage));
    assert_int_equal(usage.entries, 2);
    for (uint64_t i = 0; i < 4; i++)
        assert_int_equal(get((CacheKey){key.low, i}), i == 0 || i == 3 ? 'a' : 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_killed_writer_loses_nothing, make_cache, remove_cache),
        cmocka_unit_test_setup_teardown(a_full_disk_loses_nothing_and_leaves_nothing, make_cache, remove_cache),
        cmocka_unit_test_setup_teardown(an_entry_under_another_name_is_refused, make_cache, remove_cache),
        cmocka_unit_test_setup_teardown(trimming_keeps_what_was_used_last, make_cache, remove_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
