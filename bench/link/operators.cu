/* The functions that kernels.cu calls. */

__device__ float3 add_pull(float4 self, float4 other, float3 sum)
{
    float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
    float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
    float pull = other.w * inverse * inverse * inverse;
    return {sum.x + dx * pull, sum.y + dy * pull, sum.z + dz * pull};
}

__device__ float combine(float a, float b)
{
    return fmaxf(a, b);
}

__device__ float scale(float x)
{
    return 2.5f * x + 1.0f;
}

__device__ double series(double x)
{
    return exp(-x) * log(2.0 + x) + atan(x) / sqrt(1.0 + x * x);
}
