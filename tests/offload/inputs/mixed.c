/* A kernel in C that calls libdevice and a function of twice.ptx. */
float __nv_sqrtf(float x);
float __nv_sinf(float x);
double __nv_pow(double x, double y);
float twice(float x);

__attribute__((device_kernel)) void mixed(float *values)
{
    int thread = __nvvm_read_ptx_sreg_tid_x();
    float x = values[thread];
    values[thread] = twice(__nv_sqrtf(x));
    values[thread + 4] = __nv_sinf(x);
    values[thread + 8] = (float)__nv_pow(x, 1.5);
}
