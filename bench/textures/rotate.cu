// Rotates an image about its centre. rotate.ptx is `nvcc -ptx -arch=sm_80 rotate.cu`.
template <class Texel> __device__ Texel rotated(cudaTextureObject_t image, int x, int y, float half, float c, float s)
{
    float u = x - half, v = y - half;
    return tex2D<Texel>(image, fmaf(u, c, fmaf(v, -s, half)), fmaf(u, s, fmaf(v, c, half)));
}

extern "C" __global__ void rotate_floats(cudaTextureObject_t image, float *out, int side, float c, float s)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[y * side + x] = rotated<float>(image, x, y, side / 2, c, s);
}

extern "C" __global__ void rotate_colors(cudaTextureObject_t image, uchar4 *out, int side, float c, float s)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float4 color = rotated<float4>(image, x, y, side / 2, c, s);
    out[y * side + x] = make_uchar4(color.x * 255, color.y * 255, color.z * 255, color.w * 255);
}
