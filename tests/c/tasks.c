#include "driver.h"

static void *end_span(void *span) {
    OK(ppaml_span_end(span));
    return NULL;
}

/* 0 to 100 ms and 50 to 350 ms, of one phase: as tasks, or as spans that another thread ends. */
SCENARIO(overlapping) {
    ppaml_span_t spans[2];
    const int as_spans = arguments[0], pauses_ms[] = {50, 50, 250, 0};
    open_tracer();
    for (int step = 0; step < 4; step++) {
        int which = step % 2;
        if (step < 2)
            OK(as_spans ? ppaml_span_begin(&a, &spans[which]) : ppaml_task_start(&a, which));
        else
            OK(as_spans ? pthread_join(spawn(end_span, (long)&spans[which]), NULL) : ppaml_task_stop(&a, which));
        sleep_ms(pauses_ms[step]);
    }
    close_tracer();
}

static pthread_barrier_t turn;

/* Each step of each task runs on another thread. */
static void *carry_tasks(void *thread) {
    for (int step = 0; step < 4; step++) {
        for (long task = ((long)thread + step) % 4; task < 1000; task += 4)
            OK(step < 2 ? ppaml_task_start(step ? &b : &a, task) : ppaml_task_stop(step == 2 ? &b : &a, task));
        pthread_barrier_wait(&turn);
        sleep_ms(step == 1 ? 10 : 0);
    }
    return NULL;
}

SCENARIO(migrating_tasks) {
    open_tracer();
    pthread_barrier_init(&turn, NULL, 4);
    on_threads(4, carry_tasks);
    close_tracer();
}

SCENARIO(short_tasks) {
    open_tracer();
    for (long task = 0; task < 100000; task++) {
        ppaml_span_t span;
        OK(ppaml_task_start(&a, task) | ppaml_span_begin(&b, &span));
        OK(ppaml_task_stop(&a, task) | ppaml_span_end(&span));
    }
    close_tracer();
}

SCENARIO(span_ended_twice) {
    ppaml_span_t first, second;
    open_tracer();
    OK(ppaml_span_begin(&a, &first));
    OK(ppaml_span_end(&first));
    OK(ppaml_span_begin(&b, &second));
    OK(ppaml_span_end(&first));
    close_tracer();
}

static void *run_chain(void *chain) {
    char name[32];
    snprintf(name, sizeof name, "chain %ld", (long)chain);
    OK(ppaml_tracer_name_lane(&tracer, name));
    calls(&a, (long)chain + 1);
    return NULL;
}

SCENARIO(named_lanes) {
    ppaml_span_t span;
    open_tracer();
    for (long chain = 0; chain < 3; chain++)
        OK(pthread_join(spawn(run_chain, chain), NULL));
    OK(ppaml_tracer_name_task(&tracer, 9, "green"));
    for (int i = 0; i < 5; i++) {
        OK(ppaml_task_start(&a, 9));
        OK(ppaml_task_stop(&a, 9));
        if (i == 3)
            OK(ppaml_tracer_name_task(&tracer, 9, NULL));
    }
    OK(ppaml_span_begin_with(&a, &span, "request", NULL, 0));
    OK(ppaml_span_end(&span));
    close_tracer();
}

static void call_with(ppaml_value_t value) {
    OK(ppaml_phase_start_with(&a, &value, 1));
    OK(ppaml_phase_stop(&a));
}

SCENARIO(values) {
    char text[258] = {0};
    ppaml_span_t span;
    ppaml_counter_t counter;
    open_tracer();
    call_with(ppaml_int(&key, INT64_MIN));
    call_with(ppaml_int(&key, INT64_MAX));
    const double floats[] = {-1.5, INFINITY, -INFINITY, NAN};
    for (int i = 0; i < 4; i++)
        call_with(ppaml_float(&key, floats[i]));
    call_with(ppaml_text(&key, ""));
    call_with(ppaml_text(&key, "say \"é\"\n"));
    call_with(ppaml_text(&key, memset(text, 'x', 256)));

    ppaml_value_t early = ppaml_int(&key, 1), late = ppaml_int(&key, 2), many[33];
    OK(ppaml_phase_start_with(&b, &early, 1) || ppaml_phase_stop_with(&b, &late, 1));
    OK(ppaml_task_start_with(&b, 5, &early, 1) || ppaml_task_stop_with(&b, 5, NULL, 0));
    OK(ppaml_span_begin_with(&b, &span, NULL, NULL, 0) || ppaml_span_end_with(&span, &late, 1));

    ppaml_value_t too_long = ppaml_text(&key, memset(text, 'x', 257));
    for (int i = 0; i < 33; i++)
        many[i] = early;
    EXPECT(ppaml_phase_start_with(&b, &too_long, 1) == 2 && strstr(ppaml_last_error(), "256"));
    OK(ppaml_phase_stop(&b));
    EXPECT(ppaml_phase_start_with(&b, many, 33) == 2 && strstr(ppaml_last_error(), "32"));
    EXPECT(ppaml_phase_stop_with(&b, &too_long, 1) == 2);

    OK(ppaml_counter_init(&tracer, &counter, "energy"));
    const double samples[] = {4, NAN, -1, 1.5};
    for (int i = 0; i < 4; i++)
        OK(ppaml_counter_sample(&counter, samples[i]));
    close_tracer();
}

/* Around a live call of c: b from 20 to 10 ms before it, inside a from 30 to 5 ms before it. */
SCENARIO(finished_calls) {
    const uint64_t ms = 1000000;
    open_tracer();
    uint64_t monotonic = clock_ns(CLOCK_MONOTONIC), epoch = clock_ns(CLOCK_REALTIME);
    calls(&c, 1);
    printf("%" PRIu64 "\n", clock_ns(CLOCK_MONOTONIC) - monotonic);
    ppaml_value_t value = ppaml_int(&key, 7);
    OK(ppaml_phase_record(&b, "by monotonic", PPAML_CLOCK_MONOTONIC, monotonic - 20 * ms, monotonic - 10 * ms, &value,
                          1));
    OK(ppaml_phase_record(&a, "by monotonic", PPAML_CLOCK_MONOTONIC, monotonic - 30 * ms, monotonic - 5 * ms, NULL, 0));
    OK(ppaml_phase_record(&a, "by epoch", PPAML_CLOCK_EPOCH, epoch - 30 * ms, epoch - 5 * ms, NULL, 0));
    EXPECT(ppaml_phase_record(&a, "x", PPAML_CLOCK_EPOCH, epoch, epoch - 1, NULL, 0) == 2);
    EXPECT(strstr(ppaml_last_error(), "ends before it starts"));
    EXPECT(ppaml_phase_record(&a, "x", PPAML_CLOCK_MONOTONIC, epoch, epoch, NULL, 0) == 2);
    fflush(stdout);
    if (arguments[0])
        raise(SIGKILL);
    close_tracer();
}

/* Calls of three phases that all overlap, and nest where they can; and whether to leave the trace unclosed. */
SCENARIO(finished_calls_at_once) {
    open_tracer();
    uint64_t now = clock_ns(CLOCK_MONOTONIC), count = arguments[0];
    for (uint64_t i = 0; i < count; i++) {
        ppaml_phase_t *phase = (ppaml_phase_t *[]){&a, &b, &c}[i % 3];
        OK(ppaml_phase_record(phase, "past", PPAML_CLOCK_MONOTONIC, now - 1000 * (count - i),
                              now + 1000 * (i * 7919 % count), NULL, 0));
    }
    if (arguments[1])
        _exit(0);
    close_tracer();
}

/* The latest first, each overlapping the next. */
SCENARIO(finished_calls_backwards) {
    open_tracer();
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    for (long i = 0; i < arguments[0]; i++)
        OK(ppaml_phase_record(&a, "past", PPAML_CLOCK_MONOTONIC, now - i * 2000 - 3000, now - i * 2000, NULL, 0));
    if (arguments[1])
        raise(SIGKILL);
    close_tracer();
    print_peak_kib();
}
