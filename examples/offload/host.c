/* Launches the kernel of device.c through libomptarget, with the call that a compiler would generate. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* libomptarget's KernelArgsTy. */
typedef struct KernelArguments {
    uint32_t version, count;
    void **bases, **pointers;
    int64_t *sizes, *kinds;
    void **names, **mappers;
    uint64_t trip_count, flags;
    uint32_t teams[3], threads[3], dynamic_shared_bytes;
} KernelArguments;

enum { MAP_TO = 0x1, MAP_FROM = 0x2, MAP_ARGUMENT = 0x20, MAP_LITERAL = 0x100, DEFAULT_DEVICE = -1 };

int __tgt_target_kernel(void *location, int64_t device, int32_t teams, int32_t threads, const void *kernel,
                        KernelArguments *arguments);

/* wrap defines it, given the prefix "kernel_" for handles. */
extern const char kernel_scale;

int main(void)
{
    float values[] = {1, 2, 3, 4}, factor = 2.5f;
    void *words[] = {values, NULL, (void *)4};
    memcpy(&words[1], &factor, sizeof factor);
    int64_t sizes[] = {sizeof values, sizeof factor, sizeof(int)};
    int64_t kinds[] = {MAP_ARGUMENT | MAP_TO | MAP_FROM, MAP_ARGUMENT | MAP_LITERAL, MAP_ARGUMENT | MAP_LITERAL};
    KernelArguments arguments = {3, 3, words, words, sizes, kinds, .teams = {1}, .threads = {1}};
    if (__tgt_target_kernel(NULL, DEFAULT_DEVICE, 1, 1, &kernel_scale, &arguments) != 0) {
        fputs("the kernel did not run\n", stderr);
        return 1;
    }
    printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
    return 0;
}
