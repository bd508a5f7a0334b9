/* `gpulink exec` preloads this library into every process, so that builds make programs that gpulink can run: ones that
 * carry PTX and link to the shared CUDA runtime. No fixed flags suit every command, and builds name their tools by full
 * paths, so neither NVCC_APPEND_FLAGS nor a wrapper on the PATH would do.
 *
 * Before main, it looks at the name of the process. If that is nvcc, clang or a linker, and the command line must
 * change, it starts the tool again with the new one. The build system sees nothing of this, and stores no path of
 * gpulink's. It exports no symbol. */
#include "cuda/stand_in/tools/words.h"

#include <dlfcn.h>
#include <err.h>
#include <fnmatch.h>
#include <libgen.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

static const struct {
    const char *pattern;
    Words (*steer)(Words given);
} tools[] = {
    {"nvcc", steer_nvcc},
    {"?(*-)clang?(++)?(-+([0-9.]))", steer_clang},
    {"?(*-)@(ld|ld.bfd|ld.gold|ld.lld|ld.mold|mold)?(-+([0-9]))", steer_linker},
};

static void start_again(char *const *arguments)
{
    execv((const char *)getauxval(AT_EXECFN), arguments);
    warn("gpulink cannot start this program again");
}

/* An old-style DT_RPATH that names the toolkit beats the library path, and only a preloaded library beats that. */
static int preload_own_copy(struct dl_phdr_info *library, size_t size, void *changed)
{
    static const char *const replaced[] = {"libcudart.so.12", "libcudart.so.13", "libcublas.so.12", "libcublas.so.13",
                                           NULL};
    (void)size;
    Dl_info self;
    const char *slash = strrchr(library->dlpi_name, '/'), *preloaded = getenv("LD_PRELOAD");
    if (!slash || !word_is_any(slash + 1, replaced) || !preloaded || strstr(preloaded, slash) || !dladdr(tools, &self))
        return 0;
    char *folder = words_format("%s", self.dli_fname), *own = words_format("%s%s", dirname(dirname(folder)), slash);
    if (!string_equal(own, library->dlpi_name) && !strchr(own, ' ') && access(own, R_OK) == 0) {
        setenv("LD_PRELOAD", words_format("%s:%s", preloaded, own), true);
        *(bool *)changed = true;
    }
    free(own);
    free(folder);
    return 0;
}

/* glibc passes a constructor the arguments of main. */
__attribute__((constructor)) static void steer(int count, char **arguments)
{
    if (count < 1)
        return;
    const char *slash = strrchr(arguments[0], '/'), *name = slash ? slash + 1 : arguments[0];
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (fnmatch(tools[i].pattern, name, FNM_EXTMATCH) != 0)
            continue;
        Words changed = tools[i].steer((Words){(const char **)arguments, (size_t)count});
        if (changed.count)
            start_again((char *const *)changed.items);
        return;
    }
    bool changed = false;
    dl_iterate_phdr(preload_own_copy, &changed);
    if (changed)
        start_again(arguments);
}
