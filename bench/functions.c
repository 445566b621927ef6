/* Prints the nanoseconds for each call of a small function. It is built with and without -finstrument-functions. */
#include <stdio.h>
#include <time.h>

enum { CALLS = 2000000 };

static volatile unsigned sink;

__attribute__((noinline)) static void step(unsigned i) { sink = i; }

int main(void) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (unsigned i = 0; i < CALLS; i++)
        step(i);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) / CALLS);
    return 0;
}
