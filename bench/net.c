/* net twins: a phase of 10,000 marked pieces of about 20 ns, beside its unmarked twin.
 * net ranks: 100 functions of known costs, at different rates. It prints each one's true nanoseconds in all.
 * net steady: 50 pieces of the same work in every run.
 * net gaps NS: prints what calls add to pieces of work of that length, as the two times in nanoseconds. */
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

static void twins(double rate) {
    ppaml_phase_t outer = named("marked"), twin = named("twin"), piece = named("piece");
    ppaml_phase_start(&twin);
    unmarked(10000, 20 * rate);
    ppaml_phase_stop(&twin);
    ppaml_phase_start(&outer);
    marked(&piece, 10000, 20 * rate);
    ppaml_phase_stop(&outer);
}

/* Each takes about as long in all as the others, within a factor of four, so the cheapest are called most. */
static void ranks(double rate) {
    enum { FUNCTIONS = 100, ROUNDS = 200 };
    static ppaml_phase_t phases[FUNCTIONS];
    static uint64_t truth[FUNCTIONS];
    long lengths[FUNCTIONS], counts[FUNCTIONS];
    double ns = 20;
    for (int function = 0; function < FUNCTIONS; function++, ns *= 1.0476) {
        char name[16];
        snprintf(name, sizeof name, "%d", function);
        phases[function] = named(name);
        lengths[function] = ns * rate;
        counts[function] = (5000 + lrand48() % 15000) / ns;
    }
    for (int round = 0; round < ROUNDS; round++)
        for (int function = 0; function < FUNCTIONS; function++) {
            marked(&phases[function], counts[function], lengths[function]);
            uint64_t before = monotonic_ns();
            unmarked(counts[function], lengths[function]);
            truth[function] += monotonic_ns() - before;
        }
    for (int function = 0; function < FUNCTIONS; function++)
        printf("%llu\n", (unsigned long long)truth[function]);
}

static int ascending(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Blocks of 4 ms take turns, and the median of each kind counts. */
static void gaps(double rate, long ns) {
    enum { BLOCKS = 101 };
    ppaml_phase_t piece = named("piece");
    uint64_t with[BLOCKS], without[BLOCKS];
    for (int block = 0; block < BLOCKS; block++) {
        uint64_t start = monotonic_ns();
        marked(&piece, 4000000 / ns, ns * rate);
        uint64_t middle = monotonic_ns();
        unmarked(4000000 / ns, ns * rate);
        with[block] = middle - start, without[block] = monotonic_ns() - middle;
    }
    qsort(with, BLOCKS, sizeof *with, ascending);
    qsort(without, BLOCKS, sizeof *without, ascending);
    printf("%llu %llu\n", (unsigned long long)with[BLOCKS / 2], (unsigned long long)without[BLOCKS / 2]);
}

int main(int argc, char **argv) {
    double rate = steps_per_ns();
    if (argc < 2 || ppaml_tracer_init_from_env(&tracer) != 0)
        return 2;
    ppaml_phase_t work = named("work");
    if (strcmp(argv[1], "twins") == 0)
        twins(rate);
    else if (strcmp(argv[1], "ranks") == 0)
        ranks(rate);
    else if (strcmp(argv[1], "gaps") == 0 && argc == 3)
        gaps(rate, atol(argv[2]));
    else
        marked(&work, 50, 1500000);
    return ppaml_tracer_done(&tracer);
}
