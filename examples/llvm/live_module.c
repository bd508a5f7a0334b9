/* The offloading of a compiler that holds a device module and a host module: map, bundle, embed and wrap, on the live
 * modules. Here they are read from bitcode, and the host module is written out for clang to compile. Build it with
 *     cc live_module.c $(llvm-config-22 --cflags --ldflags --libs) -lgpulink */
#include <gpulink/llvm.h>
#include <stdio.h>

static LLVMModuleRef read_module(LLVMContextRef context, const char *path)
{
    LLVMMemoryBufferRef bytes;
    LLVMModuleRef module = NULL;
    char *problem;
    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &bytes, &problem)) {
        fprintf(stderr, "%s: %s\n", path, problem);
        exit(1);
    }
    LLVMParseBitcodeInContext2(context, bytes, &module);
    LLVMDisposeMemoryBuffer(bytes);
    return module;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: live_module DEVICE.bc HOST.bc OUTPUT.bc\n", stderr);
        return 2;
    }
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef device = read_module(context, argv[1]), host = read_module(context, argv[2]);
    const char *const wrap_options[] = {"runtime=openmp", "handles=kernel_", NULL};
    gpulink_log *log = gpulink_log_create();
    gpulink_image *bundle = NULL;
    LLVMModuleRef mapped, embedded, wrapped;

    int failed =
        gpulink_llvm_map(device, NULL, log, &mapped) || gpulink_llvm_bundle(mapped, NULL, NULL, log, &bundle) ||
        gpulink_llvm_embed(host, bundle, NULL, log, &embedded) ||
        gpulink_llvm_wrap(embedded, NULL, wrap_options, log, &wrapped) || LLVMWriteBitcodeToFile(wrapped, argv[3]);
    fputs(gpulink_log_text(log), stderr);

    gpulink_image_free(bundle);
    gpulink_log_free(log);
    LLVMContextDispose(context); /* and with it every module */
    return failed;
}
