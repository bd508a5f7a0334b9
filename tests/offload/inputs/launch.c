/* Launches `fill` through the handles that wrap defines, with CUDA's runtime or, given -DHIP, with HIP's. */
#include <stddef.h>
#include <stdio.h>

#ifdef HIP
#define RUNTIME(name) hip##name
#else
#define RUNTIME(name) cuda##name
#endif

typedef struct Shape {
    unsigned x, y, z;
} Shape;

enum { TO_DEVICE = 1, TO_HOST = 2 };

int RUNTIME(Malloc)(void **memory, size_t size);
int RUNTIME(Memcpy)(void *to, const void *from, size_t size, int direction);
int RUNTIME(GetSymbolAddress)(void **address, const void *handle);
int RUNTIME(LaunchKernel)(const void *handle, Shape grid, Shape block, void **arguments, size_t shared, void *stream);

extern const char on_device_fill, on_device_step;

int main(void)
{
    int first = 100, step = 7, result[4];
    void *out, *step_address, *arguments[] = {&out, &first};
    int error = RUNTIME(Malloc)(&out, sizeof result);
    error = error ? error : RUNTIME(GetSymbolAddress)(&step_address, &on_device_step);
    error = error ? error : RUNTIME(Memcpy)(step_address, &step, sizeof step, TO_DEVICE);
    error =
        error ? error : RUNTIME(LaunchKernel)(&on_device_fill, (Shape){1, 1, 1}, (Shape){4, 1, 1}, arguments, 0, NULL);
    error = error ? error : RUNTIME(Memcpy)(result, out, sizeof result, TO_HOST);
    if (error)
        printf("error %d\n", error);
    else
        printf("%d %d %d %d\n", result[0], result[1], result[2], result[3]);
    return error != 0;
}
