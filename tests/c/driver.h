/* A program of named scenarios: `driver NAME [NUMBER...]`. It takes its base from the environment. */
#ifndef DRIVER_H
#define DRIVER_H

#define _GNU_SOURCE
#include <errno.h>
#include <math.h>
#include <ppaml/tracer.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
#define OK(call) EXPECT((call) == 0)

#define SCENARIO(name)                                                                                                 \
    static void name(void);                                                                                            \
    __attribute__((constructor)) static void register_##name(void) { add_scenario(#name, name); }                      \
    static void name(void)

extern ppaml_tracer_t tracer;
extern ppaml_phase_t a, b, c;
extern ppaml_key_t key;
extern long arguments[4];

void fail(const char *what, const char *file, int line);
void add_scenario(const char *name, void (*run)(void));

/* Opens `tracer`, and defines the phases "a", "b" and "c" and the key "n". */
void open_tracer(void);
void close_tracer(void);
void calls(ppaml_phase_t *phase, long count);

uint64_t clock_ns(clockid_t clock);
void sleep_ms(double ms);
pthread_t spawn(void *(*run)(void *), long argument);
void on_threads(int count, void *(*run)(void *));
/* The child's exit code, or 128 plus its signal. */
int wait_for(pid_t child);

/* Tells the test that we have got here, and waits for its answer. */
void checkpoint(void);
/* Zeroed counters in the file $PROGRESS, which outlive the process. */
atomic_long *progress(int count);
void print_peak_kib(void);

#endif
