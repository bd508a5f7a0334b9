/* The time from launching an empty kernel to knowing that it has ended, on gpulink's CPU device and on PoCL. */
#define CL_TARGET_OPENCL_VERSION 300

#include <CL/cl.h>
#include <gpulink/device.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 1001 };

typedef struct Row {
    const char *name;
    unsigned blocks, threads;
    unsigned launches;          /* before each wait */
    unsigned idle_microseconds; /* before each sample, so that the device's threads fall asleep */
} Row;

static const Row rows[] = {
    {"1 thread", 1, 1, 1},
    {"64 blocks of 256", 64, 256, 1},
    {"64 blocks of 256, after 1 ms idle", 64, 256, 1, 1000},
    {"1 thread, 100 launches to a wait", 1, 1, 100},
};

static gpulink_log *messages;
static gpulink_device *device;
static gpulink_kernel *our_kernel;
static cl_command_queue queue;
static cl_kernel their_kernel;

static void require(bool succeeded, const char *what)
{
    if (succeeded)
        return;
    fprintf(stderr, "%s failed\n%s", what, gpulink_log_text(messages));
    exit(1);
}

static void open_gpulink(void)
{
    static const char ptx[] = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }\n";
    gpulink_module *module;
    require(!gpulink_device_open("cpu", NULL, messages, &device) &&
                !gpulink_module_load(device, &(gpulink_input){ptx, strlen(ptx)}, 1, NULL, messages, &module) &&
                !gpulink_module_kernel(module, "empty", messages, &our_kernel),
            "opening gpulink");
}

static bool open_pocl(char *version, size_t size)
{
    const char *source = "kernel void empty() {}";
    cl_platform_id platform;
    cl_device_id processor;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &processor, NULL))
        return false;
    clGetDeviceInfo(processor, CL_DRIVER_VERSION, size, version, NULL);
    cl_context context = clCreateContext(NULL, 1, &processor, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &processor, "", NULL, NULL);
    queue = clCreateCommandQueueWithProperties(context, processor, NULL, NULL);
    their_kernel = clCreateKernel(program, "empty", NULL);
    require(queue && their_kernel, "opening PoCL");
    return true;
}

static void run_on_gpulink(const Row *row)
{
    gpulink_launch launch = {.grid = {row->blocks}, .block = {row->threads}};
    for (unsigned i = 0; i < row->launches; i++)
        require(!gpulink_kernel_launch(our_kernel, &launch, messages), "gpulink's launch");
    require(!gpulink_stream_wait(device, NULL, messages), "gpulink's wait");
}

static void run_on_pocl(const Row *row)
{
    size_t local = row->threads, global = local * row->blocks;
    for (unsigned i = 0; i < row->launches; i++)
        require(!clEnqueueNDRangeKernel(queue, their_kernel, 1, NULL, &global, &local, 0, NULL, NULL), "PoCL's launch");
    require(!clFinish(queue), "PoCL's wait");
}

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median, for each launch. */
static double measure(void (*run)(const Row *row), const Row *row)
{
    double times[SAMPLES];
    run(row);
    for (int i = 0; i < SAMPLES; i++) {
        if (row->idle_microseconds)
            usleep(row->idle_microseconds);
        double start = microseconds();
        run(row);
        times[i] = (microseconds() - start) / row->launches;
    }
    qsort(times, SAMPLES, sizeof *times, compare_times);
    return times[SAMPLES / 2];
}

int main(void)
{
    char version[64] = "";
    messages = gpulink_log_create();
    open_gpulink();
    bool has_pocl = open_pocl(version, sizeof version);
    const gpulink_device_info *info = gpulink_device_describe(device);
    printf("Microseconds for each launch of an empty kernel, with its wait; %s, %u threads\n", info->name,
           info->processors);
    if (has_pocl)
        printf("%-36s %8s %6s %-4s %s\n", "", "gpulink", "PoCL", version, "times faster");
    else
        printf("PoCL was skipped: set POCL to the prefix that it is installed under\n");
    for (const Row *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
        double ours = measure(run_on_gpulink, row);
        printf("%-36s %8.2f", row->name, ours);
        if (has_pocl) {
            double theirs = measure(run_on_pocl, row);
            printf(" %10.2f %13.1f", theirs, theirs / ours);
        }
        printf("\n");
    }
    gpulink_device_free(device);
    gpulink_log_free(messages);
    return 0;
}
