#include "harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

long calls;
uint64_t *pauses;
static uint64_t started;

void begin_case(const char *count) {
    calls = atol(count);
    if (getenv("PAUSES"))
        pauses = memset(malloc(calls * sizeof *pauses), 1, calls * sizeof *pauses);
    started = monotonic_ns();
}

/* getrusage would include the process that forked this one. */
static long peak_kib(void) {
    char line[256];
    long peak = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        sscanf(line, "VmHWM: %ld", &peak);
    return peak;
}

static int ascending(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

void end_case(void) {
    uint64_t elapsed = monotonic_ns() - started;
    if (!pauses) {
        printf("%" PRIu64 " %ld\n", elapsed, peak_kib());
        return;
    }
    qsort(pauses, calls, sizeof *pauses, ascending);
    printf("%" PRIu64 " %" PRIu64 "\n", pauses[calls - calls / 1000 - 1], pauses[calls - 1]);
}
