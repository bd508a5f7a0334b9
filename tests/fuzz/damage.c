/* Stands in for libFuzzer: `fuzz_NAME ROUNDS FILE...` gives the target each file whole, then ROUNDS damaged copies. The
 * damage is seeded, and the input of a failing round is left in the file "damaged". */
#include "fuzz.h"

#include "base/file.h"

#include <fcntl.h>
#include <unistd.h>

static size_t random_below(size_t limit)
{
    static unsigned short state[3] = {1};
    return (size_t)nrand48(state) % limit;
}

static void damage(Buffer *input)
{
    static const uint64_t extremes[] = {0, 1, INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX, UINT64_MAX - 7};
    size_t place = random_below(input->size), room = input->size - place;
    size_t length = 1 + random_below(MIN(room, 24));
    switch (random_below(6)) {
    case 0: input->data[place] ^= (uint8_t)(1 << random_below(8)); break;
    case 1: input->data[place] = input->data[random_below(input->size)]; break;
    case 2: memmove(input->data + place, input->data + random_below(input->size - length + 1), length); break;
    case 3:
        length = 4u << random_below(2);
        memcpy(input->data + place / 4 * 4, &extremes[random_below(COUNT_OF(extremes))], MIN(room, length));
        break;
    case 4:
        memmove(input->data + place, input->data + place + length, room - length);
        buffer_truncate(input, input->size - length);
        break;
    default: buffer_truncate(input, place);
    }
}

/* The copy has no spare byte, so that a sanitizer sees a read past its end. */
static void try_input(Bytes input, int record)
{
    uint8_t *copy = malloc(MAX(input.size, 1));
    require(copy && pwrite(record, input.data, input.size, 0) >= 0 && ftruncate(record, (off_t)input.size) == 0,
            "the input can be kept", NULL);
    LLVMFuzzerTestOneInput(input.size ? memcpy(copy, input.data, input.size) : copy, input.size);
    free(copy);
}

int main(int count, char **arguments)
{
    int record = open("damaged", O_WRONLY | O_CREAT, 0666);
    for (int i = 2; i < count; i++) {
        Buffer whole = {0}, input = {0};
        require(file_read(arguments[i], NULL, &whole) == GPULINK_OK, "the file can be read", NULL);
        try_input(buffer_bytes(&whole), record);
        for (long round = strtol(arguments[1], NULL, 10); round > 0; round--) {
            buffer_truncate(&input, 0);
            buffer_append(&input, whole.data, whole.size);
            for (size_t harms = 1 + random_below(3); harms > 0 && input.size > 0; harms--)
                damage(&input);
            try_input(buffer_bytes(&input), record);
        }
        buffer_free(&whole);
        buffer_free(&input);
    }
    printf("%d files\n", MAX(count - 2, 0));
    return unlink("damaged") != 0;
}
