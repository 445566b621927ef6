/* calls CASE COUNT: makes that many calls in the current folder, from open to close. */
#include "harness.h"

#include <ppaml/tracer.h>
#include <pthread.h>

enum { LANES = 64 };

static ppaml_tracer_t tracer;
static ppaml_phase_t step, phases[PHASES];
static ppaml_key_t key;
static pthread_barrier_t all_recorded;

static void check(int code) {
    if (code != 0) {
        fprintf(stderr, "%s\n", ppaml_last_error());
        exit(1);
    }
}

static inline void read_cycles(void) { __asm__ volatile("" ::"r"(cycles())); }
static void floor_case(void) { CALLS(read_cycles(), read_cycles()) }
static void clock_case(void) { CALLS(monotonic_ns(), monotonic_ns()) }

static void create(ppaml_phase_t *phase, long number) {
    char name[32];
    snprintf(name, sizeof name, "function_%ld", number);
    check(PPAML_PHASE_INIT(&tracer, phase, name));
}

static void plain(void) {
    phases[0] = step;
    for (int phase = 1; shape != ONE && phase < PHASES; phase++)
        create(&phases[phase], phase);
    CALLS(check(ppaml_phase_start(&phases[phase])), check(ppaml_phase_stop(&phases[phase])))
}

static void one_task(void) { REPEAT(check(ppaml_task_start(&step, 7)); check(ppaml_task_stop(&step, 7))) }
static void spans(void) {
    REPEAT(ppaml_span_t span; check(ppaml_span_begin(&step, &span)); check(ppaml_span_end(&span)))
}

static inline void call_with(ppaml_value_t value) {
    check(ppaml_phase_start_with(&step, &value, 1));
    check(ppaml_phase_stop(&step));
}

static void integers(void) { REPEAT(call_with(ppaml_int(&key, i & 1023))) }

static void spin(long turns) {
    for (volatile long turn = 0; turn < turns; turn++) {
    }
}

/* A sampler's shape, for the reader: three levels, with irregular counts and lengths. */
static void nested(void) {
    ppaml_phase_t proposal, gradient, update;
    check(ppaml_phase_init(&tracer, &proposal, "proposal") || ppaml_phase_init(&tracer, &gradient, "gradient") ||
          ppaml_phase_init(&tracer, &update, "update"));
    for (long made = 0; made < calls; made++) {
        ppaml_phase_start(&proposal);
        for (long steps = 1 + lrand48() % 8; steps > 0; steps--, made += 3) {
            ppaml_phase_start(&step);
            ppaml_phase_start(&gradient);
            spin(lrand48() % 512);
            ppaml_phase_stop(&gradient);
            ppaml_phase_start(&update);
            spin(100);
            ppaml_phase_stop(&update);
            ppaml_phase_stop(&step);
        }
        ppaml_phase_stop(&proposal);
    }
}

static void *worker(void *unused) {
    REPEAT(check(ppaml_phase_start(&step)); check(ppaml_phase_stop(&step)))
    pthread_barrier_wait(&all_recorded);
    return unused;
}

/* A large page's shape: any of the phases, each with any of them inside. */
static void *busy_lane(void *unused) {
    unsigned seed = (unsigned)pthread_self();
    for (long made = 0; made < calls / LANES; made += 2) {
        ppaml_phase_t *outer = &phases[rand_r(&seed) % PHASES], *inner = &phases[rand_r(&seed) % PHASES];
        check(ppaml_phase_start(outer) || ppaml_phase_start(inner));
        spin(rand_r(&seed) % 256);
        check(ppaml_phase_stop(inner) || ppaml_phase_stop(outer));
    }
    pthread_barrier_wait(&all_recorded);
    return unused;
}

static void on_threads(int count, void *(*work)(void *)) {
    pthread_t threads[LANES];
    pthread_barrier_init(&all_recorded, NULL, count);
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void two_threads(void) { on_threads(2, worker); }

static void lanes(void) {
    for (int phase = 0; phase < PHASES; phase++)
        create(&phases[phase], phase);
    on_threads(LANES, busy_lane);
}

static const struct {
    const char *name;
    void (*run)(void);
    int resolution, enabled; /* Both zero for a case that opens no tracer. */
} cases[] = {
    {"floor", floor_case, 0, 0},
    {"clock", clock_case, 0, 0},
    {"libotf", libotf_calls, 0, 0},
    {"otf2", otf2_calls, 0, 0},
    {"plain", plain, PPAML_RESOLUTION_US, PPAML_ENABLED},
    {"nanoseconds", plain, PPAML_RESOLUTION_NS, PPAML_ENABLED},
    {"nested", nested, PPAML_RESOLUTION_US, PPAML_ENABLED},
    {"nested-ns", nested, PPAML_RESOLUTION_NS, PPAML_ENABLED},
    {"disabled", plain, PPAML_RESOLUTION_US, PPAML_DISABLED},
    {"two-threads", two_threads, PPAML_RESOLUTION_US, PPAML_ENABLED},
    {"lanes", lanes, PPAML_RESOLUTION_US, PPAML_ENABLED},
    {"one-task", one_task, PPAML_RESOLUTION_US, PPAML_ENABLED},
    {"spans", spans, PPAML_RESOLUTION_US, PPAML_ENABLED},
    {"integer", integers, PPAML_RESOLUTION_US, PPAML_ENABLED},
};

int main(int argc, char **argv) {
    for (size_t c = 0; argc == 3 && c < sizeof cases / sizeof *cases; c++) {
        if (strcmp(argv[1], cases[c].name) != 0)
            continue;
        ppaml_options_t options = {.base = "trace", .resolution = cases[c].resolution, .enabled = cases[c].enabled};
        begin_case(argv[2]);
        if (options.enabled) {
            check(ppaml_tracer_init_with(&tracer, &options));
            check(ppaml_phase_init(&tracer, &step, "step"));
            check(ppaml_key_init(&tracer, &key, "key"));
        }
        cases[c].run();
        if (options.enabled)
            check(ppaml_tracer_done(&tracer));
        end_case();
        return 0;
    }
    fprintf(stderr, "usage: calls CASE COUNT\n");
    return 2;
}
