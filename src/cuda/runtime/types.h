/* The types of the CUDA runtime API that the runtime looks into. The names are NVIDIA's, so that a test can hold each
 * value, size and offset against their headers. Handles, and structs that both APIs share, have the driver's names. */
#ifndef GPULINK_CUDA_RUNTIME_TYPES_H
#define GPULINK_CUDA_RUNTIME_TYPES_H

#include "cuda/driver/types/graphs.h"

/* Every CUresult is the cudaError_t of the same number. */
typedef unsigned cudaError_t;
enum {
#define ERROR(name, value, text) name = value,
#include "cuda/runtime/errors.def"
#undef ERROR
};

/* Its members depend on the release, so only properties.c knows them. */
typedef struct cudaDeviceProp cudaDeviceProp;

enum { cudaDeviceScheduleMask = 7, cudaDeviceMapHost = 8, cudaDeviceMask = 0xff, cudaInitDeviceFlagsAreValid = 1 };
enum { cudaEnableDefault = 0, cudaEnableLegacyStream = 1, cudaEnablePerThreadDefaultStream = 2 };

/* ---- Kernels ---- */

typedef struct dim3 {
    unsigned x, y, z;
} dim3;

typedef struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    CUstream stream;
    CUlaunchAttribute *attrs;
    unsigned numAttrs;
} cudaLaunchConfig_t;

typedef struct cudaFuncAttributes {
    size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
    int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, cacheModeCA, maxDynamicSharedSizeBytes;
    int preferredShmemCarveout, clusterDimMustBeSet, requiredClusterWidth, requiredClusterHeight, requiredClusterDepth;
    int clusterSchedulingPolicyPreference, nonPortableClusterSizeAllowed;
    int reserved[16];
} cudaFuncAttributes;

/* ---- Memory ---- */

enum { cudaMemoryTypeUnregistered = 0, cudaMemoryTypeManaged = 3, cudaInvalidDeviceId = -2 };

/* Release 13 has reserved words after these. */
typedef struct cudaPointerAttributes {
    unsigned type;
    int device;
    void *devicePointer, *hostPointer;
} cudaPointerAttributes;

typedef struct cudaIpcMemHandle_t {
    char reserved[64];
} cudaIpcMemHandle_t;

typedef enum cudaMemcpyKind {
    cudaMemcpyHostToHost = 0,
    cudaMemcpyHostToDevice = 1,
    cudaMemcpyDeviceToHost = 2,
    cudaMemcpyDeviceToDevice = 3,
    cudaMemcpyDefault = 4
} cudaMemcpyKind;

typedef struct cudaExtent {
    size_t width, height, depth;
} cudaExtent;

typedef struct cudaPos {
    size_t x, y, z;
} cudaPos;

typedef struct cudaPitchedPtr {
    void *ptr;
    size_t pitch, xsize, ysize;
} cudaPitchedPtr;

typedef struct cudaMemcpy3DParms {
    CUarray srcArray;
    cudaPos srcPos;
    cudaPitchedPtr srcPtr;
    CUarray dstArray;
    cudaPos dstPos;
    cudaPitchedPtr dstPtr;
    cudaExtent extent;
    cudaMemcpyKind kind;
} cudaMemcpy3DParms;

typedef struct cudaMemcpy3DPeerParms {
    CUarray srcArray;
    cudaPos srcPos;
    cudaPitchedPtr srcPtr;
    int srcDevice;
    CUarray dstArray;
    cudaPos dstPos;
    cudaPitchedPtr dstPtr;
    int dstDevice;
    cudaExtent extent;
} cudaMemcpy3DPeerParms;

enum { cudaMemcpySrcAccessOrderStream = 1, cudaMemcpySrcAccessOrderDuringApiCall = 2, cudaMemcpySrcAccessOrderAny = 3 };
enum { cudaMemcpyOperandTypePointer = 1, cudaMemcpyOperandTypeArray = 2 };

typedef struct cudaMemcpyAttributes {
    unsigned srcAccessOrder;
    CUmemLocation srcLocHint, dstLocHint;
    unsigned flags;
} cudaMemcpyAttributes;

typedef struct cudaMemcpy3DOperand {
    unsigned type;
    union {
        struct {
            void *ptr;
            size_t rowLength, layerHeight;
            CUmemLocation locHint;
        } ptr;
        struct {
            CUarray array;
            cudaPos offset;
        } array;
    } op;
} cudaMemcpy3DOperand;

typedef struct cudaMemcpy3DBatchOp {
    cudaMemcpy3DOperand src, dst;
    cudaExtent extent;
    unsigned srcAccessOrder, flags;
} cudaMemcpy3DBatchOp;

/* ---- Arrays and textures ---- */

enum { cudaChannelFormatKindSigned = 0, cudaChannelFormatKindUnsigned = 1, cudaChannelFormatKindFloat = 2 };
enum { cudaResourceTypeArray = 0, cudaResourceTypeMipmappedArray = 1, cudaResourceTypeLinear = 2 };
enum { cudaResourceTypePitch2D = 3, cudaFilterModeLinear = 1 };
enum { cudaReadModeElementType = 0, cudaReadModeNormalizedFloat = 1 };

typedef struct cudaChannelFormatDesc {
    int x, y, z, w;
    unsigned f;
} cudaChannelFormatDesc;

/* Release 13 has reserved words after each of the next two. */
typedef struct cudaResourceDesc {
    unsigned resType;
    union {
        struct {
            CUarray array;
        } array;
        struct {
            void *mipmap;
        } mipmap;
        struct {
            void *devPtr;
            cudaChannelFormatDesc desc;
            size_t sizeInBytes;
        } linear;
        struct {
            void *devPtr;
            cudaChannelFormatDesc desc;
            size_t width, height, pitchInBytes;
        } pitch2D;
    } res;
} cudaResourceDesc;

typedef struct cudaResourceViewDesc {
    unsigned format;
    size_t width, height, depth;
    unsigned firstMipmapLevel, lastMipmapLevel, firstLayer, lastLayer;
} cudaResourceViewDesc;

typedef struct cudaTextureDesc {
    unsigned addressMode[3], filterMode, readMode;
    int sRGB;
    float borderColor[4];
    int normalizedCoords;
    unsigned maxAnisotropy, mipmapFilterMode;
    float mipmapLevelBias, minMipmapLevelClamp, maxMipmapLevelClamp;
    int disableTrilinearOptimization, seamlessCubemap;
} cudaTextureDesc;

/* ---- Graphs ---- */

enum { cudaGraphNodeTypeKernel = 0, cudaGraphNodeTypeMemcpy = 1, cudaGraphNodeTypeMemset = 2 };
enum { cudaGraphNodeTypeMemAlloc = 10, cudaGraphNodeTypeConditional = 13 };

typedef unsigned long long cudaGraphConditionalHandle;

typedef struct cudaKernelNodeParams {
    void *func;
    dim3 gridDim, blockDim;
    unsigned sharedMemBytes;
    void **kernelParams, **extra;
} cudaKernelNodeParams;

typedef struct cudaMemcpyNodeParams {
    int flags, reserved[3];
    cudaMemcpy3DParms copyParams;
} cudaMemcpyNodeParams;

typedef struct cudaConditionalNodeParams {
    cudaGraphConditionalHandle handle;
    unsigned type, size;
    CUgraph *phGraph_out;
} cudaConditionalNodeParams;

/* The kinds of node that are not named here have the driver's parameters. */
typedef struct cudaGraphNodeParams {
    unsigned type;
    int reserved0[3];
    union {
        long long reserved1[29];
        cudaKernelNodeParams kernel;
        cudaMemcpyNodeParams memcpy;
        cudaConditionalNodeParams conditional;
    };
    long long reserved2;
} cudaGraphNodeParams;

#endif
