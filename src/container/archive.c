/* Reads the members of `ar` archives, with GNU's or BSD's long names. */
#include "base/log.h"
#include "container/formats.h"

#include <ar.h>

/* A decimal number, padded with spaces. */
static bool read_number(const char *field, size_t width, uint64_t *number)
{
    size_t i = 0;
    for (*number = 0; i < width && field[i] >= '0' && field[i] <= '9'; i++)
        *number = *number * 10 + (uint64_t)(field[i] - '0');
    bool has_digits = i > 0;
    while (i < width && field[i] == ' ')
        i++;
    return has_digits && i == width;
}

static Bytes trim_name(Bytes name)
{
    const uint8_t *end = name.size ? memchr(name.data, '\n', name.size) : NULL;
    if (end)
        name.size = (size_t)(end - name.data);
    while (name.size && strchr(" /", name.data[name.size - 1]))
        name.size--;
    return name;
}

/* A BSD name is taken off the front of `contents`. The archive's own tables have no name. */
static Bytes member_name(const struct ar_hdr *header, Bytes long_names, Reader *contents)
{
    const char *field = header->ar_name;
    size_t width = sizeof header->ar_name;
    uint64_t number;
    if (memcmp(field, "#1/", 3) == 0 && read_number(field + 3, width - 3, &number))
        return trim_name(reader_bytes(contents, number));
    if (field[0] != '/')
        return trim_name((Bytes){(const uint8_t *)field, width});
    if (!read_number(field + 1, width - 1, &number))
        return bytes_of_string("");
    contents->failed = number >= long_names.size;
    return trim_name(reader_at(long_names, number).rest);
}

gpulink_status archive_members(Arena *arena, const char *name, Bytes archive, gpulink_log *log, Members *members)
{
    if (bytes_start_with(archive, THIN_ARCHIVE_MAGIC))
        return log_file_error(log, GPULINK_ERROR_FORMAT, name,
                              "a thin archive only names its members; give those files instead");
    Reader reader = reader_at(archive, SARMAG);
    Bytes long_names = {0};
    while (reader.rest.size) {
        size_t offset = archive.size - reader.rest.size;
        struct ar_hdr header;
        uint64_t size = 0;
        reader_copy(&reader, &header, sizeof header);
        reader.failed |= memcmp(header.ar_fmag, ARFMAG, sizeof header.ar_fmag) != 0 ||
                         !read_number(header.ar_size, sizeof header.ar_size, &size);
        Reader contents = {reader_bytes(&reader, size)};
        reader_bytes(&reader, MIN(size & 1, reader.rest.size));
        Bytes own_name = member_name(&header, long_names, &contents);
        if (reader.failed || contents.failed)
            return log_file_error(log, GPULINK_ERROR_FORMAT, name,
                                  "the archive's member at offset %zu is damaged or cut short", offset);
        if (memcmp(header.ar_name, "// ", 3) == 0)
            long_names = contents.rest;
        if (!own_name.size || bytes_start_with(own_name, "__.SYMDEF"))
            continue;
        const char *full_name = arena_printf(arena, "%s(%.*s)", name ? name : "archive",
                                             (int)MIN(own_name.size, PATH_MAX), (const char *)own_name.data);
        VECTOR_PUSH(arena, *members, (Member){full_name, contents.rest});
    }
    return GPULINK_OK;
}
