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

extern long calls;
/* If it is not null, the time of each call goes here. */
extern uint64_t *pauses;

/* The time between these is the case's. The second prints what cases.py reads. */
void begin_case(const char *count);
void end_case(void);

/* The barrier keeps the compiler from hoisting anything out of the loop. */
#define REPEAT(statements)                                                                                             \
    if (pauses) {                                                                                                      \
        uint64_t last = monotonic_ns();                                                                                \
        for (long i = 0; i < calls; i++) {                                                                             \
            statements;                                                                                                \
            last += pauses[i] = monotonic_ns() - last;                                                                 \
        }                                                                                                              \
    } else {                                                                                                           \
        for (long i = 0, count = calls; i < count; i++) {                                                              \
            __asm__ volatile("" ::: "memory");                                                                         \
            statements;                                                                                                \
        }                                                                                                              \
    }

enum { PHASES = 300, BLOCK = 1200 };
/* From SHAPE: one phase in a loop, PHASES in turn, or those with a microsecond of work after each event. */
extern enum shape { ONE, MANY, SPACED } shape;

void work(void);
/* Starts the case's time again, once the phases are made. */
void restart_case(void);
/* Does a block's work without its calls, and takes that time off the case's twice. */
void discount_block(void);

/* As REPEAT, in the chosen shape. The statements may use `phase`. */
#define CALLS(start, stop)                                                                                             \
    if (shape == ONE) {                                                                                                \
        const int phase = 0;                                                                                           \
        REPEAT((void)phase; start; stop)                                                                               \
    } else if (pauses) {                                                                                               \
        REPEAT(const int phase = i % PHASES; (void)phase; start; stop)                                                 \
    } else if (shape == MANY) {                                                                                        \
        restart_case();                                                                                                \
        for (long left = calls; left > 0; left -= PHASES)                                                              \
            for (int phase = 0; phase < PHASES; phase++) {                                                             \
                __asm__ volatile("" ::: "memory");                                                                     \
                start;                                                                                                 \
                stop;                                                                                                  \
            }                                                                                                          \
    } else {                                                                                                           \
        restart_case();                                                                                                \
        for (long left = calls; left > 0; left -= BLOCK, discount_block())                                             \
            for (int round = 0; round < BLOCK / PHASES; round++)                                                       \
                for (int phase = 0; phase < PHASES; phase++) {                                                         \
                    start;                                                                                             \
                    work();                                                                                            \
                    stop;                                                                                              \
                    work();                                                                                            \
                }                                                                                                      \
    }

/* Each makes the calls, from opening its trace in the current folder to closing it. */
void libotf_calls(void);
void otf2_calls(void);

#endif
