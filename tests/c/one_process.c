#include "driver.h"

SCENARIO(many_calls) {
    open_tracer();
    calls(&a, arguments[0]);
    close_tracer();
    print_peak_kib();
}

SCENARIO(no_events) {
    OK(ppaml_tracer_init_from_env(&tracer));
    close_tracer();
}

SCENARIO(recursion) {
    open_tracer();
    for (int level = 0; level < 5; level++) {
        OK(ppaml_phase_start(&a));
        sleep_ms(20);
    }
    for (int level = 0; level < 5; level++)
        OK(ppaml_phase_stop(&a));
    close_tracer();
}

SCENARIO(crossed) {
    open_tracer();
    OK(ppaml_phase_start(&a));
    sleep_ms(10);
    OK(ppaml_phase_start(&b));
    sleep_ms(20);
    OK(ppaml_phase_stop(&a));
    sleep_ms(30);
    OK(ppaml_phase_stop(&b));
    close_tracer();
}

SCENARIO(extra_stops) {
    open_tracer();
    OK(ppaml_phase_start(&b));
    OK(ppaml_phase_start(&a));
    for (int i = 0; i < 8; i++)
        OK(ppaml_phase_stop(&a));
    sleep_ms(10);
    OK(ppaml_phase_stop(&b));
    close_tracer();
}

static atomic_long started, stopped;

/* Thread 0 starts the calls and thread 1 stops them, at most a few behind. */
static void *relay(void *role) {
    for (long i = 0; i < arguments[0]; i++) {
        while (role ? started == i : i - stopped > 16)
            sched_yield();
        OK(role ? ppaml_phase_stop(&a) : ppaml_phase_start(&a));
        ++*(role ? &stopped : &started);
    }
    return NULL;
}

SCENARIO(stop_on_another_thread) {
    open_tracer();
    on_threads(2, relay);
    close_tracer();
    print_peak_kib();
}

static void *start_and_end(void *unused) {
    OK(ppaml_phase_start(&a));
    return unused;
}

SCENARIO(stop_after_the_thread_ended) {
    open_tracer();
    for (int i = 0; i < 1000; i++) {
        on_threads(1, start_and_end);
        OK(ppaml_phase_stop(&a));
    }
    close_tracer();
}

static void *make_calls(void *unused) {
    calls(&a, arguments[2]);
    return unused;
}

/* Rounds, threads in a round, calls on a thread. */
SCENARIO(threads) {
    open_tracer();
    for (long round = 0; round < arguments[0]; round++)
        on_threads(arguments[1], make_calls);
    close_tracer();
}

/* The library is then not told when a thread ends. */
SCENARIO(threads_with_no_keys_left) {
    for (pthread_key_t unused; pthread_key_create(&unused, NULL) == 0;) {
    }
    threads();
}

static pthread_barrier_t everyone;

static void *call_and_linger(void *unused) {
    calls(&a, 10);
    if (pthread_barrier_wait(&everyone) && arguments[1])
        checkpoint();
    return unused;
}

SCENARIO(live_threads) {
    open_tracer();
    pthread_barrier_init(&everyone, NULL, arguments[0]);
    on_threads(arguments[0], call_and_linger);
    close_tracer();
}

static void *record_until_closed(void *on_task) {
    long task = (long)on_task;
    while ((task ? ppaml_task_start(&a, task) : ppaml_phase_start(&a)) == 0) {
        started++;
        if ((task ? ppaml_task_stop(&a, task) : ppaml_phase_stop(&a)) != 0)
            break;
        stopped++;
    }
    return NULL;
}

SCENARIO(close_while_recording) {
    open_tracer();
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        threads[i] = spawn(record_until_closed, i == 3);
    while (stopped < arguments[0])
        sched_yield();
    close_tracer();
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    printf("%ld %ld\n", started, stopped);
}

static void *stop_until_closed(void *unused) {
    while (ppaml_phase_stop(&a) == 0)
        stopped++;
    return unused;
}

/* There are always calls left to stop. */
SCENARIO(close_while_others_stop) {
    pthread_t threads[4];
    open_tracer();
    for (int i = 0; i < 20000; i++)
        OK(ppaml_phase_start(&a));
    for (int i = 0; i < 4; i++)
        threads[i] = spawn(stop_until_closed, 0);
    while (stopped < 200)
        sched_yield();
    close_tracer();
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", stopped);
}

/* So many times: on this thread, or on as many tasks. */
SCENARIO(stop_the_wrong_phase) {
    open_tracer();
    for (long i = 0; i < arguments[0]; i++) {
        OK(arguments[1] ? ppaml_task_start(&a, i) : ppaml_phase_start(&a));
        OK(arguments[1] ? ppaml_task_stop(&b, i) : ppaml_phase_stop(&b));
    }
    close_tracer();
}

SCENARIO(misuse) {
    ppaml_span_t span;
    ppaml_counter_t counter;
    ppaml_phase_t garbage, moved;
    ppaml_tracer_t other;
    ppaml_options_t options = {.resolution = 7};
    EXPECT(strcmp(ppaml_last_error(), "") == 0);
    EXPECT(ppaml_tracer_init(NULL, "x") == 2 && ppaml_tracer_init(&other, NULL) == 2);
    EXPECT(ppaml_tracer_init_from_env(NULL) == 2 && ppaml_tracer_init_with(&other, NULL) == 2);
    EXPECT(ppaml_tracer_init_with(&other, &options) == 2 && strstr(ppaml_last_error(), "resolution"));
    EXPECT(ppaml_tracer_done(&other) == 1 && ppaml_tracer_done(NULL) == 1 && ppaml_tracer_flush(NULL) == 1);

    open_tracer();
    EXPECT(ppaml_phase_init(NULL, &moved, "x") == 1 && ppaml_phase_init(&tracer, NULL, "x") == 1);
    EXPECT(ppaml_phase_init(&tracer, &moved, NULL) == 1 && ppaml_phase_start(&moved) == 2);
    EXPECT(ppaml_phase_start(NULL) == 2 && ppaml_phase_stop(NULL) == 2 && ppaml_phase_done(NULL) == 1);
    EXPECT(ppaml_span_begin(&a, NULL) == 2 && ppaml_span_begin(NULL, &span) == 2 && ppaml_span_end(&span) == 2);
    EXPECT(ppaml_span_end(NULL) == 2 && ppaml_task_start(NULL, 1) == 2 && ppaml_task_stop(NULL, 1) == 2);
    EXPECT(ppaml_phase_start_with(&b, NULL, 1) == 2 && ppaml_phase_stop(&b) == 0);
    EXPECT(ppaml_tracer_name_lane(&tracer, NULL) == 1);
    EXPECT(ppaml_counter_init(&tracer, &counter, NULL) == 1 && ppaml_counter_sample(&counter, 1) == 2);
    memset(&garbage, 0xa5, sizeof garbage);
    EXPECT(ppaml_phase_start(&garbage) == 2);

    OK(ppaml_phase_start(&a));
    moved = a;
    OK(ppaml_phase_done(&a));
    EXPECT(ppaml_phase_stop(&a) == 2 && ppaml_phase_done(&a) == 1);
    OK(ppaml_phase_stop(&moved));
    other = tracer;
    OK(ppaml_tracer_done(&other));

    EXPECT(ppaml_tracer_done(&tracer) == 1 && strstr(ppaml_last_error(), "closed"));
    EXPECT(ppaml_phase_start(&b) == 2 && ppaml_phase_stop(&b) == 2 && ppaml_task_start(&b, 1) == 2);
    EXPECT(ppaml_phase_init(&tracer, &moved, "late") == 1 && ppaml_tracer_flush(&tracer) == 1);
    OK(ppaml_phase_done(&b));
}

SCENARIO(alternating_tracers) {
    enum { MOST = 16 };
    ppaml_tracer_t tracers[MOST];
    ppaml_phase_t phases[MOST];
    for (int t = 0; t < arguments[0]; t++) {
        char name[16];
        snprintf(name, sizeof name, "t%d", t);
        OK(ppaml_tracer_init(&tracers[t], name));
        OK(ppaml_phase_init(&tracers[t], &phases[t], name));
    }
    for (int i = 0; i < 1000; i++)
        for (int t = 0; t < arguments[0]; t++)
            calls(&phases[t], t + 1);
    for (int t = 0; t < arguments[0]; t++)
        OK(ppaml_tracer_done(&tracers[t]));
}

/* Reads NUL-terminated names, and makes i calls of the i-th on a lane of the same name. */
SCENARIO(names) {
    char *name = NULL;
    size_t room;
    open_tracer();
    for (int i = 1; getdelim(&name, &room, 0, stdin) > 0; i++) {
        OK(ppaml_phase_init(&tracer, &a, name));
        OK(ppaml_tracer_name_lane(&tracer, name));
        calls(&a, i);
    }
    free(name);
    close_tracer();
}

SCENARIO(empty_nests) {
    open_tracer();
    for (int i = 0; i < 10000; i++) {
        OK(ppaml_phase_start(&a) | ppaml_phase_start(&b));
        calls(&c, 1);
        OK(ppaml_phase_stop(&b) | ppaml_phase_stop(&a));
    }
    close_tracer();
}

SCENARIO(too_deep) {
    const long limit = 1 << 20;
    open_tracer();
    for (long i = 0; i < limit + 5; i++)
        EXPECT(ppaml_phase_start(&a) == (i < limit ? 0 : 2));
    for (long i = 0; i < limit + 5; i++)
        EXPECT(ppaml_phase_stop(&a) == (i < 5 ? 2 : 0));
    EXPECT(ppaml_tracer_done(&tracer) == 1);
    puts(ppaml_last_error());
}

SCENARIO(too_deep_and_never_stopped) {
    open_tracer();
    for (long i = 0; i < 1 << 20; i++)
        OK(ppaml_phase_start(&a));
    EXPECT(ppaml_phase_start(&b) == 2);
    for (long i = 0; i < 1 << 20; i++)
        OK(ppaml_phase_stop(&a));
    calls(&b, 1);
}

/* For the given milliseconds, prints bounds on each call's duration from the monotonic clock. */
SCENARIO(timed_calls) {
    unsigned short random[3] = {1, 2, 3};
    open_tracer();
    for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + arguments[0] * 1000000; clock_ns(CLOCK_MONOTONIC) < end;) {
        double length_ms = arguments[0] / 6.0 * pow(1e-7, erand48(random));
        uint64_t outer = clock_ns(CLOCK_MONOTONIC);
        OK(ppaml_phase_start(&a));
        uint64_t inner = clock_ns(CLOCK_MONOTONIC);
        if (length_ms > 3)
            sleep_ms(length_ms);
        while (clock_ns(CLOCK_MONOTONIC) < inner + length_ms * 1e6)
            ;
        inner = clock_ns(CLOCK_MONOTONIC) - inner;
        OK(ppaml_phase_stop(&a));
        outer = clock_ns(CLOCK_MONOTONIC) - outer;
        printf("%" PRIu64 " %" PRIu64 "\n", inner, outer);
        if (erand48(random) < 0.05)
            sleep_ms(erand48(random) * arguments[0] / 20);
    }
    close_tracer();
}

SCENARIO(change_folder) {
    open_tracer();
    OK(chdir("/"));
    arguments[2] = 100000;
    on_threads(2, make_calls);
    close_tracer();
}

static void close_late(void) {
    OK(ppaml_phase_stop(&a));
    close_tracer();
}

SCENARIO(close_in_atexit) {
    atexit(close_late);
    open_tracer();
    OK(ppaml_phase_start(&a));
}

SCENARIO(never_close) {
    open_tracer();
    calls(&b, 3);
    OK(ppaml_phase_start(&a));
}

static void *record_forever(void *unused) {
    for (;; pthread_testcancel()) {
        errno = EDOM;
        calls(&a, 100000);
        EXPECT(errno == EDOM);
        started++;
    }
    return unused;
}

SCENARIO(cancel_thread) {
    open_tracer();
    pthread_t thread = spawn(record_forever, 0);
    while (started == 0)
        sched_yield();
    OK(pthread_cancel(thread) | pthread_join(thread, NULL));
    close_tracer();
    printf("%ld\n", started * 100000);
}

static void *use_while_cancelled(void *unused) {
    ppaml_span_t span;
    OK(pthread_cancel(pthread_self()));
    if (arguments[0])
        open_tracer();
    calls(&a, 1);
    OK(ppaml_span_begin(&a, &span) || ppaml_span_end(&span) || ppaml_tracer_name_lane(&tracer, "lane"));
    OK(ppaml_phase_record(&a, "past", PPAML_CLOCK_EPOCH, clock_ns(CLOCK_REALTIME) - 9000, clock_ns(CLOCK_REALTIME),
                          NULL, 0));
    OK(ppaml_phase_stop(&b) || ppaml_tracer_flush(&tracer));
    close_tracer();
    started++;
    return unused;
}

SCENARIO(cancellation_pending) {
    if (!arguments[0])
        open_tracer();
    on_threads(1, use_while_cancelled);
    EXPECT(started == 1);
}

SCENARIO(print_with_stdout_closed) {
    close(STDOUT_FILENO);
    open_tracer();
    calls(&a, 100000);
    EXPECT(write(STDOUT_FILENO, "lost\n", 5) == -1);
    close_tracer();
}

SCENARIO(options_override_the_environment) {
    ppaml_options_t options = {.base = "chosen", .resolution = PPAML_RESOLUTION_NS, .enabled = PPAML_ENABLED};
    OK(ppaml_tracer_init_with(&tracer, &options));
    close_tracer();
    puts(ppaml_version());
}

static ppaml_phase_t generated[5000];

/* Creates phases in a row, uses the last in the way that the argument chooses, and is killed. */
SCENARIO(burst) {
    char name[16];
    open_tracer();
    calls(&a, 1);
    OK(ppaml_task_start(&a, 1) || ppaml_task_stop(&a, 1));
    OK(ppaml_phase_record(&a, "past", PPAML_CLOCK_MONOTONIC, 1000, 2000, NULL, 0));
    for (int i = 0; i < 10000; i++) {
        ppaml_phase_t again = generated[i % 5000];
        sprintf(name, "f%d", i % 5000);
        OK(ppaml_phase_init_at(&tracer, &generated[i % 5000], name, i % 1000 ? "a.c" : name, i + 1));
        EXPECT(i < 5000 || memcmp(&again, &generated[i % 5000], sizeof again) == 0);
    }
    ppaml_phase_t *last = &generated[4999];
    if (arguments[0] == 0)
        calls(last, 1);
    else if (arguments[0] == 1)
        OK(ppaml_task_start(last, 1) || ppaml_task_stop(last, 1));
    else if (arguments[0] == 2)
        OK(ppaml_phase_record(last, "past", PPAML_CLOCK_MONOTONIC, 3000, 4000, NULL, 0));
    else if (fork() == 0)
        calls(last, 1), exit(0);
    wait(NULL);
    raise(SIGKILL);
}
