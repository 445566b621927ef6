#include "driver.h"

#include <sys/time.h>

static atomic_long *returned;

/* The exit hook closes the tracer while the other thread still runs. */
static void unless_closed(int code) {
    while (code != 0 && arguments[0] == -2 && strstr(ppaml_last_error(), "closed"))
        pause();
    OK(code);
}

/* Numbered calls without end, counting each event once it has returned. */
static void *record_numbered(void *thread) {
    ppaml_phase_t *phase = thread ? &b : &a;
    atomic_long *events = &returned[(long)thread];
    for (long i = 0;; i++) {
        ppaml_value_t number = ppaml_int(&key, i);
        unless_closed(ppaml_phase_start_with(phase, &number, 1));
        atomic_store_explicit(events, 2 * i + 1, memory_order_release);
        unless_closed(ppaml_phase_stop(phase));
        atomic_store_explicit(events, 2 * i + 2, memory_order_release);
        if (i % 1000 == 999 && arguments[2])
            OK(ppaml_tracer_flush(&tracer));
    }
    return NULL;
}

static void die_now(int unused) {
    (void)unused;
    if (arguments[0] == -1)
        _exit(3);
    if (arguments[0] == -2)
        exit(4);
    if (arguments[0] == SIGABRT)
        abort();
    kill(getpid(), arguments[0]);
}

static void every(long microseconds, int repeat, void (*handler)(int)) {
    struct timeval period = {0, microseconds};
    struct itimerval timer = {repeat ? period : (struct timeval){0, 0}, period};
    signal(SIGALRM, handler);
    OK(setitimer(ITIMER_REAL, &timer, NULL));
}

/* A signal (or -1 for _exit, -2 for exit), the microseconds until then, and whether to flush often. */
SCENARIO(die) {
    returned = progress(2);
    open_tracer();
    spawn(record_numbered, 1);
    every(arguments[1], 0, die_now);
    record_numbered(0);
}

SCENARIO(record_until_killed) {
    returned = progress(2);
    open_tracer();
    record_numbered(0);
}

SCENARIO(pause_midway) {
    open_tracer();
    OK(ppaml_phase_start(&b));
    calls(&a, arguments[0]);
    if (arguments[1])
        OK(ppaml_tracer_flush(&tracer));
    checkpoint();
    calls(&a, arguments[0]);
    OK(ppaml_phase_stop(&b));
    close_tracer();
}

static atomic_long made_so_far, is_told;

static void *call_until_told(void *unused) {
    for (; !is_told; made_so_far += 50000) {
        calls(&a, 50000);
        sleep_ms(10);
    }
    return unused;
}

SCENARIO(threads_until_told) {
    open_tracer();
    pthread_t threads[] = {spawn(call_until_told, 0), spawn(call_until_told, 0)};
    checkpoint();
    is_told = 1;
    OK(pthread_join(threads[0], NULL) || pthread_join(threads[1], NULL));
    close_tracer();
    printf("%ld\n", made_so_far);
}

SCENARIO(pause_twice) {
    open_tracer();
    for (int i = 0; i < 2; i++) {
        calls(&a, arguments[i]);
        checkpoint();
    }
}

SCENARIO(record_around_a_pause) {
    open_tracer();
    for (long i = 0; i < arguments[0] + arguments[1]; i++) {
        if (i == arguments[0])
            checkpoint();
        uint64_t start = clock_ns(CLOCK_MONOTONIC);
        OK(ppaml_phase_record(&a, "past", PPAML_CLOCK_MONOTONIC, start, start, NULL, 0));
    }
    close_tracer();
}

SCENARIO(abort_in_a_long_call) {
    open_tracer();
    OK(ppaml_phase_start(&a));
    sleep_ms(100);
    abort();
}

/* Carries on whatever fails. Prints the codes of init and done, the events that failed, and the message. */
SCENARIO(carry_on) {
    long failures = 0;
    int opened = ppaml_tracer_init_from_env(&tracer);
    char *why = strdup(ppaml_last_error());
    ppaml_phase_init(&tracer, &a, "a");
    for (long i = 0; i < arguments[0]; i++) {
        failures += ppaml_phase_start(&a) != 0;
        failures += ppaml_phase_stop(&a) != 0;
    }
    int closed = ppaml_tracer_done(&tracer);
    printf("%d %d %ld\n%s\n", opened, closed, failures, opened ? why : ppaml_last_error());
    print_peak_kib();
    free(why);
}

static atomic_long handled, refused;

static void record_in_handler(int unused) {
    (void)unused;
    refused += ppaml_phase_start(&b) != 0;
    refused += ppaml_phase_stop(&b) != 0;
    handled++;
}

SCENARIO(record_in_signal_handler) {
    long made = 0;
    open_tracer();
    calls(&b, 1);
    every(200, 1, record_in_handler);
    for (; handled < 300; made++)
        calls(&a, 1);
    signal(SIGALRM, SIG_IGN);
    EXPECT(ppaml_tracer_done(&tracer) == (refused > 0));
    printf("%ld %ld %ld\n", made, handled + 1, refused);
}
