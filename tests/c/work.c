/* work N [CALLS] [PERMILLE]: phases whose cost is constant, linear, N log N, quadratic and bent, each in so many calls.
 * "linear" does so many thousandths of its work. $EXTRA adds more, "nested" in a new phase, on a "thread", or
 * writes to "memory" in the last phase. */
#include <math.h>
#include <ppaml/tracer.h>
#include <pthread.h>
#include <stdlib.h>

static volatile unsigned long sink = 1;
static volatile char memory[1 << 20];

static void spin(double steps) {
    unsigned long state = sink;
    for (long step = (long)steps; step > 0; step--)
        state = state * state + 3;
    sink = state;
}

static void *extra(void *result) {
    spin(2e6);
    return result;
}

int main(int argc, char **argv) {
    double n = atof(argv[1]), calls = argc > 2 ? atof(argv[2]) : 1, part = argc > 3 ? atof(argv[3]) / 1000 : 1;
    const struct {
        const char *name;
        double steps;
    } phases[] = {{"constant", 1e6},
                  {"linear", 2000 * n * part},
                  {"n log n", 100 * n * log2(n)},
                  {"quadratic", 0.5 * n * n},
                  {"bent", 2e6 + 0.03 * n * n}};
    const char *place = getenv("EXTRA");
    size_t written = place && *place == 'm' ? sizeof memory : 0;
    ppaml_tracer_t tracer;
    ppaml_phase_t all, phase;
    if (ppaml_tracer_init_from_env(&tracer) != 0 || ppaml_phase_init(&tracer, &all, "all") != 0)
        return 1;
    ppaml_phase_start(&all);
    for (size_t i = 0; i < sizeof phases / sizeof *phases; i++) {
        ppaml_phase_init(&tracer, &phase, phases[i].name);
        for (int call = 0; call < (i == 1 ? calls : 1); call++) {
            ppaml_phase_start(&phase);
            spin(phases[i].steps / (i == 1 ? calls : 1));
            for (size_t at = 0; i == 4 && at < written; at += 64)
                memory[at] = 1;
            ppaml_phase_stop(&phase);
        }
    }
    pthread_t thread;
    if (place && *place == 't' && pthread_create(&thread, NULL, extra, NULL) == 0) {
        pthread_join(thread, NULL);
    } else if (place && *place == 'n' && ppaml_phase_init(&tracer, &phase, "new") == 0) {
        ppaml_phase_start(&phase);
        extra(NULL);
        ppaml_phase_stop(&phase);
    }
    ppaml_phase_stop(&all);
    return ppaml_tracer_done(&tracer);
}
