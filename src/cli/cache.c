/* gpulink cache: shows or clears the cache. */
#include "cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] = "usage: gpulink cache [show|clear]\n\n"
                           "Shows where the cache is and how full, or removes its entries.\n\n"
                           "  GPULINK_CACHE        its folder, or off (default: $XDG_CACHE_HOME/gpulink)\n"
                           "  GPULINK_CACHE_SIZE   its limit, such as 500M (default: 2G)\n"
                           "  GPULINK_CACHE_BASE   a read-only folder that is searched after it\n";

static void print_size(const char *label, uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 1024 && unit < 4; unit++)
        size /= 1024;
    printf("%-8s %.*f %s\n", label, unit > 0, size, units[unit]);
}

static int show(gpulink_log *log)
{
    gpulink_cache_info info;
    gpulink_status status = gpulink_cache_query(log, &info);
    if (status != GPULINK_OK)
        return exit_status(status);
    if (!*info.folder)
        return puts("the cache is off") < 0;
    printf("folder   %s\nentries  %" PRIu64 "\n", info.folder, info.entries);
    print_size("size", info.bytes);
    print_size("limit", info.limit);
    const char *base = getenv("GPULINK_CACHE_BASE");
    if (base && *base)
        printf("base     %s\n", base);
    return EXIT_DONE;
}

int command_cache(int argc, char **argv, gpulink_log *log)
{
    static const struct option flags[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int flag = getopt_long(argc, argv, "h", flags, NULL);
    if (flag != -1)
        return flag == 'h' ? fputs(help, stdout) < 0 : usage_error(argv[0], NULL);
    const char *action = optind < argc ? argv[optind] : "show";
    if (argc - optind <= 1 && strcmp(action, "show") == 0)
        return show(log);
    if (argc - optind <= 1 && strcmp(action, "clear") == 0)
        return exit_status(gpulink_cache_clear(log));
    return usage_error(argv[0], "give one action: show or clear");
}
