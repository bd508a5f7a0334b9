/* An entry is written under a random name and renamed into place, so a reader sees all of it or none. It ends with a
 * checksum of its key and value, which catches whatever a crash or a bad disk leaves, so nothing waits for fsync. */
#include "cache/cache.h"

#include "base/bounds.h"
#include "base/file.h"
#include "base/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_LIMIT (2ull << 30)
#define ENTRY_SUFFIX ".gpulink"

enum {
    KEY_DIGITS = 32,
    NAME_BYTES = 80,
    REFRESH_SECONDS = 60,     /* a hit marks an entry as used, but no more often than this */
    ABANDONED_SECONDS = 3600, /* the writer of an older temporary file is dead */
    TRIMS_PER_LIMIT = 128
};

typedef struct Trailer {
    char magic[8]; /* holds the format's version */
    CacheKey checksum;
} Trailer;

/* ---- Settings ---- */

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void set_path(char *path, const char *root, const char *rest)
{
    if (snprintf(path, PATH_MAX, "%s%s", root, rest) >= PATH_MAX)
        *path = '\0';
}

static bool parse_size(const char *text, uint64_t *size)
{
    static const char units[] = "KMGT";
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    uint64_t scale = unit ? 1ull << (10 * (unit - units + 1)) : 1;
    return *text >= '0' && *text <= '9' && !end[unit != NULL] && !__builtin_mul_overflow(number, scale, size);
}

gpulink_status cache_configure(const char *choice, gpulink_log *log, Cache *cache)
{
    const char *size = setting("GPULINK_CACHE_SIZE"), *base = setting("GPULINK_CACHE_BASE");
    const char *cache_home = setting("XDG_CACHE_HOME"), *home = setting("HOME");
    choice = choice ? choice : setting("GPULINK_CACHE");
    *cache->folder = *cache->base_folder = '\0';
    cache->is_default = !choice;
    cache->limit = DEFAULT_LIMIT;
    if (size && !parse_size(size, &cache->limit))
        return log_error(log, GPULINK_ERROR_USAGE, "GPULINK_CACHE_SIZE is '%s'; it must be a size such as 500M or 4G",
                         size);
    if (choice && string_equal(choice, "off"))
        return GPULINK_OK;
    if (base)
        set_path(cache->base_folder, base, "");
    if (choice)
        set_path(cache->folder, choice, "");
    else if (cache_home && *cache_home == '/')
        set_path(cache->folder, cache_home, "/gpulink");
    else if (home)
        set_path(cache->folder, home, "/.cache/gpulink");
    return GPULINK_OK;
}

/* ---- Folders ---- */

typedef struct Folder {
    int descriptor;
    struct stat status;
} Folder;

static bool open_folder(const char *path, bool must_be_private, Folder *folder)
{
    folder->descriptor = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder->descriptor < 0)
        return false;
    const struct stat *status = &folder->status;
    if (fstat(folder->descriptor, &folder->status) == 0 &&
        (!must_be_private || (status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH)))))
        return true;
    close(folder->descriptor);
    errno = EPERM;
    return false;
}

static void make_folders(const char *path)
{
    char prefix[PATH_MAX];
    set_path(prefix, path, "");
    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(prefix, S_IRWXU);
        *slash = '/';
    }
    mkdir(path, S_IRWXU);
}

static bool open_for_writing(const Cache *cache, Folder *folder)
{
    if (open_folder(cache->folder, cache->is_default, folder))
        return true;
    make_folders(cache->folder);
    return open_folder(cache->folder, cache->is_default, folder);
}

bool cache_can_write(const Cache *cache)
{
    Folder folder;
    if (!open_for_writing(cache, &folder))
        return false;
    close(folder.descriptor);
    return eaccess(cache->folder, W_OK) == 0;
}

/* ---- Entries ---- */

static void name_entry(CacheKey key, char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "%016" PRIx64 "%016" PRIx64 ENTRY_SUFFIX, key.high, key.low);
}

static Trailer trailer_of(CacheKey key, Bytes value)
{
    return (Trailer){"gplkc01", key_add(key, value)};
}

static bool read_all(int descriptor, uint8_t *bytes, size_t size)
{
    while (size) {
        ssize_t count = read(descriptor, bytes, size);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return false;
        bytes += count;
        size -= (size_t)count;
    }
    return true;
}

static bool read_entry(const Folder *folder, int file, CacheKey key, Buffer *value)
{
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size < (off_t)sizeof(Trailer) ||
        (uint64_t)status.st_size > LIMIT_INPUT_BYTES)
        return false;
    /* Entries are code that will run, and anyone can plant a file in a folder such as /tmp. */
    if ((folder->status.st_mode & S_IWOTH) && status.st_uid != geteuid())
        return false;
    size_t size = (size_t)status.st_size - sizeof(Trailer);
    uint8_t *bytes = buffer_extend(value, size + sizeof(Trailer));
    if (!bytes || !read_all(file, bytes, size + sizeof(Trailer)))
        return false;
    Trailer expected = trailer_of(key, (Bytes){bytes, size});
    if (memcmp(bytes + size, &expected, sizeof expected) != 0)
        return false;
    buffer_truncate(value, size);
    return true;
}

static void mark_used(int file)
{
    struct stat status;
    if (fstat(file, &status) == 0 && time(NULL) - status.st_mtime > REFRESH_SECONDS)
        futimens(file, NULL);
}

static bool get_from(const Cache *cache, bool of_base, CacheKey key, Buffer *value)
{
    Folder folder;
    if (!open_folder(of_base ? cache->base_folder : cache->folder, !of_base && cache->is_default, &folder))
        return false;
    char name[NAME_BYTES];
    name_entry(key, name);
    int file = openat(folder.descriptor, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool found = file >= 0 && read_entry(&folder, file, key, value);
    if (found && !of_base)
        mark_used(file);
    if (!found)
        buffer_free(value);
    if (file >= 0)
        close(file);
    close(folder.descriptor);
    return found;
}

bool cache_get(const Cache *cache, CacheKey key, Buffer *value)
{
    return (*cache->folder && get_from(cache, false, key, value)) ||
           (*cache->base_folder && get_from(cache, true, key, value));
}

static bool write_entry(const Folder *folder, CacheKey key, Bytes value)
{
    uint64_t nonce;
    if (getrandom(&nonce, sizeof nonce, GRND_NONBLOCK) != sizeof nonce)
        return false;
    char name[NAME_BYTES], temporary[2 * NAME_BYTES];
    name_entry(key, name);
    snprintf(temporary, sizeof temporary, "%s.%016" PRIx64, name, nonce);
    /* Whoever may read the folder may read its entries. */
    mode_t mode = S_IRUSR | S_IWUSR | (folder->status.st_mode & (S_IRGRP | S_IROTH));
    int file = openat(folder->descriptor, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0)
        return false;
    Trailer trailer = trailer_of(key, value);
    bool written = file_write_all(file, value) && file_write_all(file, (Bytes){(uint8_t *)&trailer, sizeof trailer});
    if (close(file) == 0 && written && renameat(folder->descriptor, temporary, folder->descriptor, name) == 0)
        return true;
    int cause = errno;
    unlinkat(folder->descriptor, temporary, 0);
    errno = cause;
    return false;
}

/* Writing past the process's limit on file size would raise SIGXFSZ in the host. */
static bool has_room(const Cache *cache, uint64_t size)
{
    struct rlimit file_limit;
    return size <= cache->limit / 2 && (getrlimit(RLIMIT_FSIZE, &file_limit) != 0 || size <= file_limit.rlim_cur);
}

bool cache_put(const Cache *cache, CacheKey key, Bytes value)
{
    uint64_t size = value.size + sizeof(Trailer);
    errno = EFBIG;
    if (!*cache->folder || !has_room(cache, size))
        return false;
    Folder folder;
    if (!open_for_writing(cache, &folder))
        return false;
    bool stored = write_entry(&folder, key, value);
    close(folder.descriptor);
    /* A shared count of bytes would need a lock. Keys are random, so let each byte written have a small chance of
     * starting a trim: that the free eighth fills up without one has odds of e^-16. */
    CacheUsage usage;
    if (stored && key.low % (cache->limit / TRIMS_PER_LIMIT + 1) < size)
        cache_trim(cache, cache->limit - cache->limit / 8, &usage);
    return stored;
}

/* ---- Trimming ---- */

typedef struct Listed {
    char name[NAME_BYTES];
    struct timespec used;
    uint64_t size;
} Listed;

static int compare_age(const void *left, const void *right)
{
    const struct timespec *a = &((const Listed *)left)->used, *b = &((const Listed *)right)->used;
    return a->tv_sec != b->tv_sec ? (a->tv_sec > b->tv_sec) - (a->tv_sec < b->tv_sec) : (int)(a->tv_nsec - b->tv_nsec);
}

/* Also removes temporary files: abandoned ones, or all. */
static void list_entries(DIR *folder, bool removes_all, Buffer *list, CacheUsage *usage)
{
    time_t now = time(NULL);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        struct stat status;
        if (strspn(name, "0123456789abcdef") != KEY_DIGITS || !string_starts_with(name + KEY_DIGITS, ENTRY_SUFFIX) ||
            fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0 || S_ISDIR(status.st_mode))
            continue;
        if (!string_equal(name + KEY_DIGITS, ENTRY_SUFFIX)) {
            if (removes_all || now - status.st_mtime > ABANDONED_SECONDS)
                unlinkat(dirfd(folder), name, 0);
            continue;
        }
        Listed listed = {.used = status.st_mtim, .size = (uint64_t)status.st_size};
        memcpy(listed.name, name, KEY_DIGITS + sizeof ENTRY_SUFFIX);
        buffer_append(list, &listed, sizeof listed);
        usage->entries++;
        usage->bytes += listed.size;
    }
}

bool cache_trim(const Cache *cache, uint64_t bytes, CacheUsage *usage)
{
    *usage = (CacheUsage){0};
    DIR *folder = opendir(cache->folder);
    if (!folder)
        return errno == ENOENT;
    Buffer list = {0};
    list_entries(folder, bytes == 0, &list, usage);
    Listed *entries = (Listed *)list.data;
    size_t count = list.size / sizeof *entries;
    int cause = list.failed ? ENOMEM : 0;
    if (count && usage->bytes > bytes)
        qsort(entries, count, sizeof *entries, compare_age);
    for (size_t i = 0; i < count && (usage->bytes > bytes || bytes == 0); i++) {
        if (unlinkat(dirfd(folder), entries[i].name, 0) != 0 && errno != ENOENT) {
            cause = errno;
            continue;
        }
        usage->entries--;
        usage->bytes -= entries[i].size;
    }
    buffer_free(&list);
    closedir(folder);
    errno = cause;
    return !cause;
}
