/* consumer TARGET OPTION FILE FILE: links two files, and writes the result to standard output. */
#include <gpulink/gpulink.h>
#include <stdio.h>

int main(int count, char **arguments)
{
    if (count != 5)
        return 2;
    gpulink_input inputs[] = {{NULL, 0, arguments[3]}, {NULL, 0, arguments[4]}};
    const char *options[] = {arguments[2], NULL};
    gpulink_log *log = gpulink_log_create();
    gpulink_image *image = NULL;
    gpulink_status status = gpulink_link(inputs, 2, arguments[1], options, log, &image);
    if (status == GPULINK_OK)
        fwrite(gpulink_image_data(image), 1, gpulink_image_size(image), stdout);
    fputs(gpulink_log_text(log), stderr);
    gpulink_image_free(image);
    gpulink_log_free(log);
    return status != GPULINK_OK;
}
