/* What the benchmark of ppamltracer and its peers share. */
#ifndef HARNESS_H
#define HARNESS_H

#include <stdint.h>
#include <time.h>

static inline uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t cycles(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#else
#error "the benchmark needs a cycle counter"
#endif
}

/* Each makes `calls` calls, from opening its trace in the current folder to closing it. */
void libotf_calls(long calls);
void otf2_calls(long calls);

#endif
