#pragma once

#include <vector>

// Of the whole population, worked out on the device. There is at least one value.
double variance(const std::vector<double> &values);
