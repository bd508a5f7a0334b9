/* Links PTX into a cubin for sm_90 with at most 32 registers a thread. It needs nvJitLink, but no driver and no GPU. */
#include "save.h"

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: ptx_to_cubin INPUT.ptx... OUTPUT.cubin\n", stderr);
        return 2;
    }
    const char *const options[] = {"max_registers=32", NULL};
    gpulink_log *log = gpulink_log_create();
    gpulink_linker *linker;
    gpulink_image *cubin = NULL;

    /* An input without data is read from the file of its name. */
    gpulink_status status = gpulink_linker_create("sm_90", options, log, &linker);
    for (int i = 1; i < argc - 1 && status == GPULINK_OK; i++)
        status = gpulink_linker_add(linker, &(gpulink_input){.name = argv[i]});
    if (status == GPULINK_OK)
        gpulink_linker_link(linker, &cubin);
    gpulink_linker_free(linker);

    for (size_t i = 0; i < gpulink_image_kernel_count(cubin); i++) {
        const gpulink_kernel_info *kernel = gpulink_image_kernel(cubin, i);
        printf("%s: %u registers\n", kernel->name, kernel->registers);
    }
    return save(cubin, argv[argc - 1], log);
}
