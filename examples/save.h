/* The ending that the examples share: show the log, and write the result to a file. */
#ifndef GPULINK_EXAMPLES_SAVE_H
#define GPULINK_EXAMPLES_SAVE_H

#include <gpulink/gpulink.h>
#include <stdio.h>

/* Frees the log and the image, which is NULL after a failure, and returns an exit status. */
static int save(gpulink_image *image, const char *path, gpulink_log *log)
{
    fputs(gpulink_log_text(log), stderr);
    FILE *file = image ? fopen(path, "wb") : NULL;
    int failed = !file || fwrite(gpulink_image_data(image), gpulink_image_size(image), 1, file) != 1;
    failed |= file && fclose(file) != 0;
    if (image && failed)
        perror(path);
    gpulink_image_free(image);
    gpulink_log_free(log);
    return failed;
}

#endif
