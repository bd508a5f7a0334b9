/* A kernel for libomptarget's host device, which calls it once. */
void scale(float *values, float factor, int count)
{
    for (int i = 0; i < count; i++)
        values[i] *= factor;
}
