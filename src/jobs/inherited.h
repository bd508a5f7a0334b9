#ifndef GPULINK_JOBS_INHERITED_H
#define GPULINK_JOBS_INHERITED_H

/* Closes every descriptor but the standard three, so that a worker keeps none of its host's pipes and locks open. */
void close_inherited_files(void);

#endif
