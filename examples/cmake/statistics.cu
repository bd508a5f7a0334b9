#include "statistics.h"

#include <thrust/device_vector.h>
#include <thrust/reduce.h>

__global__ void square_distances(double *values, size_t count, double mean)
{
    size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
    if (i < count)
        values[i] = (values[i] - mean) * (values[i] - mean);
}

double variance(const std::vector<double> &values)
{
    thrust::device_vector<double> on_device(values.begin(), values.end());
    size_t count = on_device.size();
    double mean = thrust::reduce(on_device.begin(), on_device.end()) / count;
    square_distances<<<(count + 255) / 256, 256>>>(thrust::raw_pointer_cast(on_device.data()), count, mean);
    return thrust::reduce(on_device.begin(), on_device.end()) / count;
}
