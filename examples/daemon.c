/* A service that turns PTX into cubins. It refuses to start unless its nvJitLink can compile for its GPU. Then it takes
 * a request a line, "INPUT.ptx OUTPUT.cubin", and answers each; a bad one costs nothing but its own answer. */
#include "save.h"

#include <gpulink/compiler.h>
#include <limits.h>

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: daemon TARGET NVJITLINK_FILE_OR_FOLDER\n", stderr);
        return 2;
    }
    char nvjitlink[sizeof "nvjitlink=" + PATH_MAX], input[1024], output[1024];
    snprintf(nvjitlink, sizeof nvjitlink, "nvjitlink=%s", argv[2]);
    const char *const options[] = {nvjitlink, "max_registers=0", "isolate=on", "time_limit_ms=60000", NULL};

    gpulink_log *log = gpulink_log_create();
    gpulink_compiler_info compiler;
    gpulink_status status = gpulink_compiler_open(argv[1], options, log, &compiler);
    fputs(gpulink_log_text(log), stderr);
    gpulink_log_free(log);
    if (status != GPULINK_OK)
        return 1;
    printf("ready: %s %s, in %s\n", compiler.name, compiler.version, compiler.path);

    while (fflush(stdout) == 0 && scanf("%1023s %1023s", input, output) == 2) {
        gpulink_image *cubin;
        log = gpulink_log_create();
        gpulink_link(&(gpulink_input){.name = input}, 1, argv[1], options, log, &cubin);
        printf("%s: %s\n", input, save(cubin, output, log) ? "failed" : "done");
    }
    return 0;
}
