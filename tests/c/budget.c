/* Runs that outgrow a size budget. */
#include "driver.h"

enum { FUNCTIONS = 300, ROUND = 10 * FUNCTIONS };

/* About so many calls of 300 phases, in rounds of "b" inside one "a". The last round but one has a call of 30 ms. */
SCENARIO(long_run) {
    static ppaml_phase_t functions[FUNCTIONS];
    ppaml_counter_t level;
    open_tracer();
    OK(ppaml_counter_init(&tracer, &level, "level"));
    for (int function = 0; function < FUNCTIONS; function++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", function);
        OK(ppaml_phase_init(&tracer, &functions[function], name));
    }
    OK(ppaml_phase_start(&a));
    for (long round = 0, rounds = (arguments[0] + ROUND - 1) / ROUND; round < rounds; round++) {
        ppaml_value_t parity = ppaml_int(&key, round % 2), number = ppaml_int(&key, round);
        OK(ppaml_phase_start_with(&b, &parity, 1));
        for (int call = 0; call < ROUND; call++) {
            ppaml_phase_t *function = &functions[call % FUNCTIONS];
            OK(ppaml_phase_start(function));
            if (call == 7 && round == rounds - 2) {
                sleep_ms(30);
                OK(ppaml_phase_stop_with(function, &number, 1));
            } else {
                OK(ppaml_phase_stop(function));
            }
        }
        OK(ppaml_phase_stop(&b));
        OK(ppaml_counter_sample(&level, round));
    }
    OK(ppaml_phase_stop(&a));
    close_tracer();
    print_peak_kib();
}

/* So many calls of "a", each with its number. */
SCENARIO(numbered_calls) {
    open_tracer();
    for (long call = 0; call < arguments[0]; call++) {
        ppaml_value_t number = ppaml_int(&key, call);
        OK(ppaml_phase_start_with(&a, &number, 1));
        OK(ppaml_phase_stop(&a));
    }
    close_tracer();
}

/* Calls of "b" inside one "a", a millisecond each, until it is killed. It prints a line every hundred. */
SCENARIO(tick_over) {
    open_tracer();
    OK(ppaml_phase_start(&a));
    for (long call = 1; arguments[0] == 0 || call <= arguments[0]; call++) {
        OK(ppaml_phase_start(&b));
        sleep_ms(1);
        OK(ppaml_phase_stop(&b));
        calls(&c, arguments[1]);
        if (call % 100 == 0)
            printf("line %ld\n", call / 100), fflush(stdout);
    }
    OK(ppaml_phase_stop(&a));
    close_tracer();
}

enum { WORKERS = 4 };
/* Each worker's events that have returned, and then how many workers are past the budget. */
static atomic_long *returned;

/* Each worker has a phase of its own, and its own kind of call. */
static void *work_until_killed(void *argument) {
    long worker = (long)argument, seed = arguments[0];
    char name[] = {'w', (char)('0' + worker), 0};
    ppaml_phase_t phase;
    ppaml_span_t span;
    OK(ppaml_phase_init(&tracer, &phase, name));
#define EVENTS(count, call) (OK(call), (void)atomic_fetch_add(&returned[worker], count))
    for (long call = 0;; call++) {
        ppaml_value_t value = ppaml_int(&key, call % 3);
        uint64_t now;
        switch ((worker + seed) % 5) {
        case 0:
            EVENTS(1, ppaml_task_start(&phase, worker)), EVENTS(1, ppaml_task_stop(&phase, worker));
            break;
        case 1:
            EVENTS(1, ppaml_span_begin(&phase, &span)), EVENTS(1, ppaml_span_end(&span));
            break;
        case 2:
            now = clock_ns(CLOCK_MONOTONIC);
            EVENTS(2, ppaml_phase_record(&phase, "past", PPAML_CLOCK_MONOTONIC, now, now, &value, 1));
            break;
        default:
            EVENTS(1, ppaml_phase_start_with(&phase, &value, call % 16 == 0)), EVENTS(1, ppaml_phase_stop(&phase));
        }
        /* Frequent drains fill the side file's log, so that kills also meet the writing of figures. */
        if (call % (seed % 2 ? 50 : 100000) == 0 || call == 20000)
            OK(ppaml_tracer_flush(&tracer));
        if (call == 20000)
            returned[WORKERS]++;
    }
    return NULL;
}

/* Two processes of two threads. All are killed so many microseconds after they are past a small budget. */
SCENARIO(killed_past_the_budget) {
    returned = progress(WORKERS + 1);
    open_tracer();
    pid_t child = fork();
    EXPECT(child >= 0);
    spawn(work_until_killed, child ? 0 : 2);
    spawn(work_until_killed, child ? 1 : 3);
    while (child == 0 || returned[WORKERS] < WORKERS)
        sleep_ms(child ? 0.2 : 1000);
    sleep_ms(arguments[1] / 1000.0);
    kill(child, SIGKILL);
    wait_for(child);
    raise(SIGKILL);
}
