/* Threads, tasks, forks, late joiners and kills, in an order that a seed decides.
 *
 * Every thread has a phase of its own, "w<slot>", and counts its starts before and after making
 * them. The trace must have a number of calls between the two, which differ only after a kill. */
#include "driver.h"

enum { SLOTS = 256, MAX_GENERATION = 2 };

static struct { atomic_long slots, attempted[SLOTS], returned[SLOTS]; } * shared;

static int generation;
static void *work(void *seed);

static void count(atomic_long *counter) { ++*counter; }

static void map_counters(void) { shared = (void *)progress(sizeof *shared / sizeof(long)); }

static void run_process(long seed) {
    pthread_t helper = spawn(work, seed * 2 + 1);
    work((void *)(seed * 2));
    pthread_join(helper, NULL);
}

static void fork_child(unsigned short random[3]) {
    long seed = nrand48(random), ending = nrand48(random) % 5;
    pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) {
        char text[32];
        snprintf(text, sizeof text, "%ld", seed);
        if (ending == 0)
            execl("/proc/self/exe", "driver", "stress_joiner", text, NULL);
        /* A child that is to be killed has no children, which would outlive the test. */
        generation = ending == 1 ? MAX_GENERATION : generation + 1;
        run_process(seed);
        if (ending == 2)
            close_tracer();
        ending == 3 ? exit(0) : _exit(0);
    }
    if (ending == 1) {
        sleep_ms(erand48(random) * 4);
        kill(child, SIGKILL);
    }
    int code = wait_for(child);
    EXPECT(code == 0 || (ending == 1 && code == 128 + SIGKILL));
}

static void *stop_phase(void *phase) {
    OK(ppaml_phase_stop(phase));
    return NULL;
}

static void *work(void *seed) {
    unsigned short random[3] = {1, (long)seed, (long)seed >> 16};
    long slot = shared->slots++;
    if (slot >= SLOTS)
        return NULL;
    char name[32];
    ppaml_phase_t phase;
    ppaml_span_t span;
    snprintf(name, sizeof name, "w%ld", slot);
    OK(ppaml_phase_init(&tracer, &phase, name));
#define COUNTED(start) (count(&shared->attempted[slot]), OK(start), count(&shared->returned[slot]))
    for (int step = 0; step < 12; step++) {
        long choice = nrand48(random) % 9, repeats = nrand48(random) % 3000;
        ppaml_value_t value = ppaml_int(&key, step);
        uint64_t now = clock_ns(CLOCK_MONOTONIC);
        for (long i = 0; i < repeats && choice < 5; i++) {
            if (choice < 2)
                COUNTED(ppaml_phase_start_with(&phase, &value, choice)), OK(ppaml_phase_stop(&phase));
            else if (choice == 2)
                COUNTED(ppaml_task_start(&phase, slot)), OK(ppaml_task_stop(&phase, slot));
            else if (choice == 3)
                COUNTED(ppaml_span_begin(&phase, &span)), OK(ppaml_span_end(&span));
            else if (i < 50)
                COUNTED(ppaml_phase_record(&phase, "past", PPAML_CLOCK_MONOTONIC, now - 9000 * i, now, &value, 1));
        }
        if (choice == 5) {
            COUNTED(ppaml_phase_start(&phase));
            OK(pthread_join(spawn(stop_phase, (long)&phase), NULL));
        } else if (choice == 6) {
            OK(step % 2 ? ppaml_tracer_flush(&tracer) : ppaml_tracer_name_lane(&tracer, name));
        } else if (choice > 6 && generation < MAX_GENERATION) {
            fork_child(random);
        }
    }
    return NULL;
}

SCENARIO(stress) {
    map_counters();
    open_tracer();
    run_process(arguments[0]);
    close_tracer();
}

SCENARIO(stress_joiner) {
    generation = MAX_GENERATION;
    stress();
}
