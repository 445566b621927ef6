/* A phase of 10,000 marked pieces of about 20 ns, and a phase of the same pieces without marks. */
#include "harness.h"

#include <ppaml/tracer.h>

static ppaml_tracer_t tracer;
static uint64_t state = 1;

static __attribute__((noinline)) void steps(long count) {
    uint64_t value = state;
    for (; count > 0; count--) {
        value = value * 6364136223846793005u + 1;
        __asm__ volatile("" : "+r"(value));
    }
    state = value;
}

static double steps_per_ns(void) {
    uint64_t least = UINT64_MAX;
    for (int round = 0; round < 200; round++) {
        uint64_t before = monotonic_ns();
        steps(10000);
        uint64_t took = monotonic_ns() - before;
        least = took < least ? took : least;
    }
    return 10000.0 / least;
}

static ppaml_phase_t named(const char *name) {
    ppaml_phase_t phase;
    if (ppaml_phase_init(&tracer, &phase, name) != 0)
        exit(1);
    return phase;
}

static void marked(ppaml_phase_t *phase, long pieces, long each) {
    for (; pieces > 0; pieces--) {
        ppaml_phase_start(phase);
        steps(each);
        ppaml_phase_stop(phase);
    }
}

static void unmarked(long pieces, long each) {
    for (; pieces > 0; pieces--)
        steps(each);
}

static void both_phases(double rate) {
    ppaml_phase_t outer = named("marked"), plain = named("unmarked"), piece = named("piece");
    ppaml_phase_start(&plain);
    unmarked(10000, 20 * rate);
    ppaml_phase_stop(&plain);
    ppaml_phase_start(&outer);
    marked(&piece, 10000, 20 * rate);
    ppaml_phase_stop(&outer);
}

int main(void) {
    double rate = steps_per_ns();
    if (ppaml_tracer_init_from_env(&tracer) != 0)
        return 2;
    both_phases(rate);
    return ppaml_tracer_done(&tracer);
}
