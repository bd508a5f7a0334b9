/* GCC runs the serial parts of a region on all lanes of a warp, and counts on their being in lock step. */
#include <omp.h>
#include <stdio.h>

int main(void)
{
    int x = 5, on_host = 1, squares[1000];
    long sum = 0;
#pragma omp target map(tofrom : x, on_host)
    {
        x += 1;
        on_host = omp_is_initial_device();
    }
#pragma omp target parallel for map(from : squares)
    for (int i = 0; i < 1000; i++)
        squares[i] = i * i;
#pragma omp target teams distribute parallel for simd map(to : squares) reduction(+ : sum) num_teams(3)
    for (int i = 0; i < 1000; i++)
        sum += squares[i];
    printf("%d %d %d %ld\n", x, on_host, squares[999], sum);
}
