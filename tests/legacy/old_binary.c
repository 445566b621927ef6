/* What a binary built with the 2014 header holds: its own structs, and size constants that read 0. */
#include <stddef.h>

typedef struct {
    void *manager, *writer;
} tracer_t;

typedef struct {
    tracer_t *tracer;
    unsigned id;
} phase_t;

const size_t ppaml_tracer_t_size, ppaml_phase_t_size;

int ppaml_tracer_init_from_env(tracer_t *);
int ppaml_tracer_done(tracer_t *);
int ppaml_phase_init(tracer_t *, phase_t *, const char *);
int ppaml_phase_start(phase_t *);
int ppaml_phase_stop(phase_t *);
int ppaml_phase_done(phase_t *);

int main(void) {
    struct {
        tracer_t tracer;
        long first_guard;
        phase_t phase;
        long second_guard;
    } s;
    s.first_guard = s.second_guard = 42;
    return ppaml_tracer_init_from_env(&s.tracer) || ppaml_phase_init(&s.tracer, &s.phase, "old") ||
           ppaml_phase_start(&s.phase) || ppaml_phase_stop(&s.phase) || ppaml_phase_done(&s.phase) ||
           ppaml_tracer_done(&s.tracer) || s.first_guard != 42 || s.second_guard != 42;
}
