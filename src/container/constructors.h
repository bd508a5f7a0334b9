/* The constructors and destructors of nvptx64 IR become two kernels without parameters. A device launches the first on
 * one thread when it has loaded a module, and the second before it unloads that. */
#ifndef GPULINK_CONTAINER_CONSTRUCTORS_H
#define GPULINK_CONTAINER_CONSTRUCTORS_H

#define OWN_KERNEL_PREFIX "gpulink$"
#define CONSTRUCTORS_KERNEL OWN_KERNEL_PREFIX "constructors"
#define DESTRUCTORS_KERNEL OWN_KERNEL_PREFIX "destructors"

#endif
