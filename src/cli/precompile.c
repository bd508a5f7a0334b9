/* gpulink precompile: fills the cache from files, folders and binaries. */
#include "link_options.h"

#include <errno.h>
#include <fts.h>
#include <gpulink/device.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 30, REDRAW_NANOSECONDS = 100000000 };

static const char help[] =
    "usage: gpulink precompile FILE|FOLDER... [-t TARGET[,TARGET...]] [OPTION...]\n\n"
    "Compiles every kernel into the cache, so that programs which load these files start at once.\n"
    "Each file is a program of its own. In folders, files without device code are passed over.\n\n"
    "  -t, --target TARGET  as for 'gpulink link' (default: that of this machine's device)\n"
    "  --link               link the files together as one program\n"
    "  --quiet              print only problems\n";

static const struct option flags[] = {{"target", required_argument, NULL, 't'},
                                      {"link", no_argument, NULL, 'l'},
                                      {"quiet", no_argument, NULL, 'q'},
                                      {"help", no_argument, NULL, 'h'},
                                      LINK_FLAGS,
                                      {0}};

typedef struct Run {
    const char *target;
    gpulink_device *device; /* opened only to learn its target */
    LinkOptions options;
    bool links, is_quiet;
    gpulink_log *log;
    size_t programs, slices, failures;
    int status;
} Run;

/* ---- The progress bar ---- */

typedef struct Task {
    gpulink_linker *linker;
    gpulink_status status;
} Task;

static void *work(void *context)
{
    Task *task = context;
    task->status = gpulink_linker_precompile(task->linker);
    return NULL;
}

static void draw_bar(const gpulink_linker *linker, const char *name)
{
    size_t done, total, length = strlen(name);
    gpulink_linker_progress(linker, &done, &total);
    fputs("\r[", stderr);
    for (size_t i = 0; i < BAR_WIDTH; i++)
        fputc(i * total < done * BAR_WIDTH ? '#' : '.', stderr);
    fprintf(stderr, "] %zu/%zu %s\033[K", done, total, name + (length > BAR_WIDTH ? length - BAR_WIDTH : 0));
}

static gpulink_status precompile_with_bar(gpulink_linker *linker, const char *name)
{
    Task task = {linker};
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, &task) != 0)
        return gpulink_linker_precompile(linker);
    for (struct timespec deadline;; draw_bar(linker, name)) {
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += (deadline.tv_nsec + REDRAW_NANOSECONDS) / 1000000000;
        deadline.tv_nsec = (deadline.tv_nsec + REDRAW_NANOSECONDS) % 1000000000;
        if (pthread_timedjoin_np(thread, NULL, &deadline) != ETIMEDOUT)
            break;
    }
    fputs("\r\033[K", stderr);
    return task.status;
}

/* ---- Files and folders ---- */

static void count_failure(Run *run, int status)
{
    run->failures++;
    run->status = run->status == EXIT_USAGE ? EXIT_USAGE : status;
}

static void precompile_files(Run *run, char **paths, int count, bool was_named)
{
    gpulink_linker *linker;
    gpulink_status result = GPULINK_OK;
    int status = open_linker(run->target, &run->options, paths, count, run->log, &linker);
    if (status == EXIT_DONE) {
        bool shows_bar = !run->is_quiet && isatty(STDERR_FILENO);
        result = shows_bar ? precompile_with_bar(linker, paths[0]) : gpulink_linker_precompile(linker);
        status = exit_status(result);
    }
    size_t done, total;
    gpulink_linker_progress(linker, &done, &total);
    gpulink_linker_free(linker);
    if (!was_named && !total && (result == GPULINK_ERROR_NO_CODE || result == GPULINK_ERROR_FORMAT)) {
        gpulink_log_clear(run->log);
        return;
    }
    flush_log(run->log);
    run->programs++;
    run->slices += done;
    if (status != EXIT_DONE)
        count_failure(run, status);
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void precompile_trees(Run *run, char **paths)
{
    FTS *walk = fts_open(paths, FTS_COMFOLLOW | FTS_PHYSICAL | FTS_NOCHDIR, compare_names);
    if (!walk) {
        count_failure(run, fail("cannot read %s: %s", paths[0], strerror(errno)));
        return;
    }
    for (FTSENT *entry; run->status != EXIT_USAGE && (entry = fts_read(walk));) {
        bool was_named = entry->fts_level == FTS_ROOTLEVEL,
             is_folder = entry->fts_info == FTS_D || entry->fts_info == FTS_DP;
        if (entry->fts_info == FTS_DNR)
            count_failure(run, fail("cannot read %s: %s", entry->fts_path, strerror(entry->fts_errno)));
        else if (was_named ? !is_folder : entry->fts_info == FTS_F && entry->fts_statp->st_size > 0)
            precompile_files(run, &entry->fts_path, 1, was_named);
    }
    fts_close(walk);
}

static int precompile(int argc, char **argv, Run *run)
{
    for (int flag, index; (flag = getopt_long(argc, argv, "t:h", flags, &index)) != -1;) {
        switch (flag) {
        case 't': run->target = optarg; break;
        case 'l': run->links = true; break;
        case 'q': run->is_quiet = true; break;
        case LINK_FLAG: link_options_add(&run->options, flags[index].name, optarg); break;
        case 'h': return printf("%s%s", help, link_flags_help) < 0;
        default: return usage_error(argv[0], NULL);
        }
    }
    if (optind == argc)
        return usage_error(argv[0], "an input is missing");
    if (!run->target) {
        gpulink_status status = gpulink_device_open(NULL, NULL, run->log, &run->device);
        if (status != GPULINK_OK)
            return exit_status(status);
        run->target = gpulink_device_describe(run->device)->target;
    }
    if (run->links)
        precompile_files(run, argv + optind, argc - optind, true);
    else
        precompile_trees(run, argv + optind);
    if (!run->is_quiet && run->status != EXIT_USAGE)
        printf("programs: %zu, slices: %zu, programs with errors: %zu\n", run->programs, run->slices, run->failures);
    return run->status;
}

int command_precompile(int argc, char **argv, gpulink_log *log)
{
    Run run = {.log = log};
    int status = precompile(argc, argv, &run);
    link_options_free(&run.options);
    gpulink_device_free(run.device);
    return status;
}
