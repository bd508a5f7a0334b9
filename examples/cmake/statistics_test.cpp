#include "statistics.h"

#include <cstdio>
#include <numeric>

// The whole numbers below n have a variance of (n * n - 1) / 12.
int main()
{
    std::vector<double> values(1001);
    std::iota(values.begin(), values.end(), 0.0);
    double found = variance(values);
    std::printf("variance %g\n", found);
    return found == 83500 ? 0 : 1;
}
