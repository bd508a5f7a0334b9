#ifndef GPULINK_BASE_JSON_H
#define GPULINK_BASE_JSON_H

#include "base/buffer.h"

/* Appends a JSON string, with its quotes. A byte that is not UTF-8 becomes the character of that number. */
void json_append_string(Buffer *json, const char *text);

#endif
