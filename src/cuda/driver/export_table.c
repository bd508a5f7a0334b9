/* cuGetExportTable, by which NVIDIA's own libraries reach undocumented parts of their driver. gpulink has no such
 * tables, so the asker is about to fail with an error that says little. This tells who it is, and what to do. */
#include "cuda/driver/driver.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fnmatch.h>

enum { MAX_FRAMES = 64 };

static bool is_named(const char *path, const char *pattern)
{
    return fnmatch(pattern, basename(path), FNM_EXTMATCH) == 0;
}

/* The exported function through which the program entered the library. */
static const char *entered_call(const void *library)
{
    void *frames[MAX_FRAMES];
    const char *name = NULL;
    Dl_info place;
    for (int i = 0, count = backtrace(frames, MAX_FRAMES); i < count; i++) {
        if (dladdr(frames[i], &place) && place.dli_fbase == library && place.dli_sname)
            name = place.dli_sname;
    }
    return name ? name : "a call";
}

static void explain(const Dl_info *asker)
{
    const char *file = asker->dli_fname;
    if (is_named(file, "lib@(cudart|cublas|cublasLt).so*"))
        call_explain("%s in %s needs undocumented tables of NVIDIA's driver. gpulink has a library of its own in that "
                     "one's place; start the program with 'gpulink exec', and have it open the library by name",
                     entered_call(asker->dli_fbase), file);
    else if (is_named(file, "lib@(cufft|curand|cusparse|cusolver|cudnn|cutensor|cufile|cupti|nccl|npp|nvjpeg)*.so*"))
        call_explain("%s in %s cannot run on gpulink: that library needs undocumented tables of NVIDIA's driver",
                     entered_call(asker->dli_fbase), basename(file));
    else
        call_explain("%s holds NVIDIA's static CUDA runtime (cudart), which needs undocumented tables of NVIDIA's "
                     "driver. Build it again, from clean, under gpulink: 'gpulink exec -- make', or the same with "
                     "nvcc or cmake",
                     *file ? file : "this program");
}

CUresult driver_export_table(const void **table, const CUuuid *id)
{
    static _Atomic(void *) last_told;
    Dl_info asker = {.dli_fname = "", .dli_fbase = &last_told};
    REQUIRE(table && id);
    *table = NULL;
    dladdr(this_call->caller, &asker);
    /* These go on without a table. */
    bool is_needed = !is_named(asker.dli_fname, "lib@(nvrtc|nvvm|nvJitLink|nvfatbin|nvidia-)*");
    if (is_needed && atomic_exchange(&last_told, asker.dli_fbase) != asker.dli_fbase) {
        this_call->must_tell = true;
        explain(&asker);
    }
    return CUDA_ERROR_NOT_SUPPORTED;
}
