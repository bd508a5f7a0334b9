/* Turns a relocatable AMDGPU object into a code object that hipModuleLoadData takes: one call, with no ROCm, no ld.lld
 * and no temporary file. A compiler would pass the object's bytes in `data` and `size`. */
#include "save.h"

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: amdgpu_to_hsaco TARGET INPUT.o OUTPUT.hsaco\n", stderr);
        return 2;
    }
    gpulink_log *log = gpulink_log_create();
    gpulink_input object = {.name = argv[2]};
    gpulink_image *hsaco;
    gpulink_link(&object, 1, argv[1], NULL, log, &hsaco);

    for (size_t i = 0; i < gpulink_image_kernel_count(hsaco); i++)
        puts(gpulink_image_kernel(hsaco, i)->name);
    return save(hsaco, argv[3], log);
}
