/* gpulink exec: runs a CUDA program, or the build of one, on gpulink's libraries. It only sets the environment. */
#include "cli.h"

#include <dlfcn.h>
#include <errno.h>
#include <gpulink/device.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_CAPABILITY = 80 };

static const char help[] =
    "usage: gpulink exec [OPTION]... [--] PROGRAM [ARGUMENT]...\n\n"
    "Runs a CUDA program, with or without a GPU. The exit status is the program's.\n"
    "Build a CUDA C++ program under it too: gpulink exec -- nvcc x.cu -o x, or make, or cmake.\n\n"
    "  -d, --device NAME             cpu, hip or cuda (default: GPULINK_DEVICE, or a GPU if there is one)\n"
    "      --check                   check every access of every kernel, on the CPU\n"
    "      --suppress FILE           the same, but for the findings that FILE lists\n"
    "      --report FILE             the same, and write the findings to FILE too\n"
    "      --trace                   print every call of the driver API and the runtime\n"
    "      --profile[=FILE]          at exit, print a table of the kernels; and write a trace for Perfetto to FILE\n"
    "      --timeout SECONDS         end a kernel that runs longer, on the CPU\n"
    "      --one-arch                in a build, compile only the PTX that the device will run\n"
    "      --compute-capability X.Y  what the device reports (default: 8.0, or an NVIDIA GPU's own)\n";

static void prepend(const char *variable, const char *item)
{
    const char *old = getenv(variable);
    char *list = old && *old ? format_string("%s:%s", item, old) : format_string("%s", item);
    setenv(variable, list, true);
    free(list);
}

/* Beside libgpulink.so. NULL, having said why, if it will not do. */
static char *find_private_folder(void)
{
    Dl_info library;
    char *path = dladdr(gpulink_version(), &library) ? realpath(library.dli_fname, NULL) : NULL;
    char *folder = format_string("%s/gpulink", path ? dirname(path) : ".");
    char *driver = format_string("%s/libcuda.so.1", folder);
    bool is_usable = false;
    if (access(driver, R_OK) != 0)
        fail("%s: %s", driver, strerror(errno));
    else if (strpbrk(folder, ":;"))
        fail("%s cannot be on the library path, as its name holds ':' or ';'", folder);
    else
        is_usable = true;
    free(path);
    free(driver);
    if (is_usable)
        return folder;
    free(folder);
    return NULL;
}

/* LD_PRELOAD cannot hold a space, but takes names from the library path too. What the user preloads stays first, as a
 * sanitizer's runtime must. */
static void preload(const char *folder, const char *name)
{
    char *path = format_string("%s/%s", folder, name);
    const char *old = getenv("LD_PRELOAD"), *item = strchr(path, ' ') ? name : path;
    char *list = old && *old ? format_string("%s:%s", old, item) : format_string("%s", item);
    setenv("LD_PRELOAD", list, true);
    free(list);
    free(path);
}

/* NVIDIA's Python packages open their own nvJitLink by its full path, unless one of its name is loaded already. */
static void steer_to_ptx(const char *stand_ins)
{
    char *ptxas = format_string("%s/ptxas", stand_ins);
    preload(stand_ins, "libnvJitLink.so.12");
    preload(stand_ins, "libnvJitLink.so.13");
    preload(stand_ins, "libgpulink-nvrtc.so");
    setenv("TRITON_PTXAS_PATH", ptxas, true);
    setenv("TRITON_PTXAS_BLACKWELL_PATH", ptxas, true);
    free(ptxas);
}

static void steer_tools(const char *folder, bool is_nvidia)
{
    char *stand_ins = format_string("%s/stand-in", folder);
    if (strchr(stand_ins, ' '))
        prepend("LD_LIBRARY_PATH", stand_ins);
    if (!is_nvidia)
        steer_to_ptx(stand_ins);
    preload(stand_ins, "libgpulink-curand.so");
    preload(stand_ins, "libgpulink-tools.so");
    /* gcc's ASan refuses to start behind any preloaded library, although these replace nothing that it does. */
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
    free(stand_ins);
}

/* What -arch=native means: the capability that the driver will report, as 80 for 8.0. */
static void set_native_architecture(const gpulink_device_info *device, bool is_nvidia)
{
    const char *chosen = getenv("GPULINK_COMPUTE_CAPABILITY"), *dot = chosen ? strchr(chosen, '.') : NULL;
    char *number = dot ? format_string("%.*s%s", (int)(dot - chosen), chosen, dot + 1)
                       : format_string("%u", is_nvidia ? device->compute_capability : DEFAULT_CAPABILITY);
    setenv("GPULINK_NATIVE_ARCH", number, true);
    free(number);
}

/* Opens the device here, so that a wrong setting is reported by gpulink, and the program's processes agree on it. */
static int choose_device(gpulink_log *log, bool *is_nvidia)
{
    gpulink_device *device;
    gpulink_status status = gpulink_device_open(NULL, NULL, log, &device);
    if (status != GPULINK_OK)
        return exit_status(status);
    const char *kind = gpulink_device_describe(device)->kind, *chosen = getenv("GPULINK_DEVICE");
    if (!chosen || !*chosen)
        setenv("GPULINK_DEVICE", kind, true);
    *is_nvidia = strcmp(kind, "cuda") == 0;
    set_native_architecture(gpulink_device_describe(device), *is_nvidia);
    gpulink_device_free(device);
    return EXIT_DONE;
}

static int start(char **program, gpulink_log *log)
{
    bool is_nvidia = false;
    int status = choose_device(log, &is_nvidia);
    if (status != EXIT_DONE)
        return status;
    char *folder = find_private_folder();
    if (!folder)
        return EXIT_FAULT;
    prepend("LD_LIBRARY_PATH", folder);
    char *python = format_string("%s/python", folder);
    prepend("PYTHONPATH", python);
    free(python);
    setenv("GPULINK_TRACE", "errors", false);
    setenv("TRITON_LIBCUDA_PATH", folder, true);
    setenv("DEV", "CUDA:PTX", false); /* tinygrad's, for which it then needs no library of NVIDIA's */
    steer_tools(folder, is_nvidia);
    free(folder);
    flush_log(log);
    execvp(program[0], program);
    return fail("cannot run %s: %s", program[0], strerror(errno));
}

static bool is_capability(const char *text)
{
    size_t major = strspn(text, "0123456789");
    return major >= 1 && major <= 2 && text[major] == '.' && strspn(text + major + 1, "0123456789") == 1 &&
           !text[major + 2];
}

/* The program's processes may change their folders. */
static void set_path(const char *variable, const char *path)
{
    char *folder = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = folder ? format_string("%s/%s", folder, path) : format_string("%s", path);
    setenv(variable, absolute, true);
    free(absolute);
    free(folder);
}

static void set_check_file(const char *variable, const char *path)
{
    set_path(variable, path);
    setenv("GPULINK_CHECK", "1", true);
}

/* The trace starts empty, since each process of the program adds to it. */
static bool set_profile(const char *trace)
{
    setenv("GPULINK_PROFILE", "1", true);
    if (trace)
        set_path("GPULINK_PROFILE_TRACE", trace);
    return !trace || write_file(getenv("GPULINK_PROFILE_TRACE"), "", 0);
}

int command_exec(int argc, char **argv, gpulink_log *log)
{
    static const struct option flags[] = {{"device", required_argument, NULL, 'd'},
                                          {"check", no_argument, NULL, 'c'},
                                          {"trace", no_argument, NULL, 't'},
                                          {"compute-capability", required_argument, NULL, 'C'},
                                          {"suppress", required_argument, NULL, 's'},
                                          {"report", required_argument, NULL, 'r'},
                                          {"profile", optional_argument, NULL, 'p'},
                                          {"timeout", required_argument, NULL, 'T'},
                                          {"one-arch", no_argument, NULL, 'o'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    for (int flag; (flag = getopt_long(argc, argv, "+d:h", flags, NULL)) != -1;) {
        switch (flag) {
        case 'd': setenv("GPULINK_DEVICE", optarg, true); break;
        case 'c': setenv("GPULINK_CHECK", "1", true); break;
        case 's': set_check_file("GPULINK_CHECK_SUPPRESS", optarg); break;
        case 'r': set_check_file("GPULINK_CHECK_REPORT", optarg); break;
        case 'p':
            if (!set_profile(optarg))
                return EXIT_FAULT;
            break;
        case 'T': setenv("GPULINK_TIMEOUT", optarg, true); break;
        case 't': setenv("GPULINK_TRACE", "calls", true); break;
        case 'o': setenv("GPULINK_ONE_ARCH", "1", true); break;
        case 'C':
            if (!is_capability(optarg))
                return usage_error(argv[0], "a compute capability is like 8.0, not '%s'", optarg);
            setenv("GPULINK_COMPUTE_CAPABILITY", optarg, true);
            break;
        case 'h': return fputs(help, stdout) < 0;
        default: return usage_error(argv[0], NULL);
        }
    }
    return optind < argc ? start(argv + optind, log) : usage_error(argv[0], "give a program to run");
}
