/* Takes a device module and a host module of LLVM IR through map, bundle, embed and wrap, in memory. The object that
 * comes out, linked with -lomptarget, is a program that runs its kernels. examples/offload/ has a pair of sources. */
#include "save.h"

#include <gpulink/offload.h>

static gpulink_input as_input(const gpulink_image *image, const char *name)
{
    return (gpulink_input){gpulink_image_data(image), gpulink_image_size(image), name};
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: offload_chain DEVICE.bc HOST.bc OUTPUT.o\n", stderr);
        return 2;
    }
    const gpulink_input device = {.name = argv[1]}, host = {.name = argv[2]};
    const char *const wrap_options[] = {"runtime=openmp", "handles=kernel_", NULL};
    gpulink_log *log = gpulink_log_create();
    gpulink_image *mapped = NULL, *bundle = NULL, *embedded = NULL, *object = NULL;
    gpulink_input step;

    if (gpulink_map(&device, NULL, log, &mapped) == GPULINK_OK) {
        step = as_input(mapped, device.name);
        gpulink_bundle(&step, 1, NULL, NULL, log, &bundle);
    }
    if (bundle) {
        step = as_input(bundle, device.name);
        gpulink_embed(&host, &step, NULL, log, &embedded);
    }
    if (embedded) {
        step = as_input(embedded, host.name);
        gpulink_wrap(&step, 1, NULL, wrap_options, log, &object);
    }
    gpulink_image_free(mapped);
    gpulink_image_free(bundle);
    gpulink_image_free(embedded);
    return save(object, argv[3], log);
}
