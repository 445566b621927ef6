#include "hmc.h"

#include <math.h>
#include <stdbool.h>

/* `examples/run compare` measures what this gains: within a trajectory, only the gradient is needed. */
#ifndef SKIP_UNUSED_DENSITY
#define SKIP_UNUSED_DENSITY false
#endif

enum { OBSERVATIONS = 1000, MAX_STEPS = 8, DIVERGENT_ERROR = 1000 };

static const double truth[COEFFICIENTS] = {-0.5, 1.2, -0.8, 0.3};
static const double prior_variance = 25, target_acceptance = 0.8;

static double x[OBSERVATIONS][COEFFICIENTS], y[OBSERVATIONS];
static ppaml_phase_t warm_up, sampling, proposal, log_density;
static ppaml_key_t steps_key;
static ppaml_counter_t step_size_counter;

typedef struct {
    double beta[COEFFICIENTS], gradient[COEFFICIENTS], log_density;
} point;

typedef uint64_t rng[1];

void check(int code) {
    if (code != 0) {
        fprintf(stderr, "tracing failed: %s\n", ppaml_last_error());
        exit(1);
    }
}

/* POSIX's erand48, which Windows lacks. */
static double uniform(rng state) {
    *state = (*state * 0x5deece66d + 11) & 0xffffffffffff;
    return ldexp((double)*state, -48);
}

static double normal(rng state) {
    double radius = sqrt(-2 * log(1 - uniform(state)));
    return radius * cos(2 * M_PI * uniform(state));
}

static double dot(const double *a, const double *b) {
    double sum = 0;
    for (int k = 0; k < COEFFICIENTS; k++)
        sum += a[k] * b[k];
    return sum;
}

void hmc_prepare(ppaml_tracer_t *tracer) {
    rng state = {0x300020001};
    for (int i = 0; i < OBSERVATIONS; i++) {
        for (int k = 0; k < COEFFICIENTS; k++)
            x[i][k] = k == 0 ? 1 : normal(state);
        y[i] = uniform(state) < 1 / (1 + exp(-dot(x[i], truth)));
    }
    check(PPAML_PHASE_INIT(tracer, &warm_up, "warm-up"));
    check(PPAML_PHASE_INIT(tracer, &sampling, "sampling"));
    check(PPAML_PHASE_INIT(tracer, &proposal, "proposal"));
    check(PPAML_PHASE_INIT(tracer, &log_density, "log-density"));
    check(ppaml_key_init(tracer, &steps_key, "steps"));
    check(ppaml_counter_init(tracer, &step_size_counter, "step size"));
}

/* Fills in the gradient at p->beta, and the log-density if it is wanted. */
static void evaluate(point *p, bool wants_density) {
    ppaml_phase_start(&log_density);
    p->log_density = -dot(p->beta, p->beta) / (2 * prior_variance);
    for (int k = 0; k < COEFFICIENTS; k++)
        p->gradient[k] = -p->beta[k] / prior_variance;
    for (int i = 0; i < OBSERVATIONS; i++) {
        double eta = dot(x[i], p->beta), small = exp(-fabs(eta));
        double probability = (eta > 0 ? 1 : small) / (1 + small);
        if (wants_density)
            p->log_density += y[i] * eta - fmax(eta, 0) - log1p(small);
        for (int k = 0; k < COEFFICIENTS; k++)
            p->gradient[k] += (y[i] - probability) * x[i][k];
    }
    ppaml_phase_stop(&log_density);
}

/* One transition of a chain of this fit. Returns the probability with which its proposal was accepted. */
static double transition(point *current, double step_size, rng state, const ppaml_fit_t *fit, int chain) {
    int steps = 1 + (int)(uniform(state) * MAX_STEPS);
    ppaml_value_t length = ppaml_int(&steps_key, steps);
    ppaml_phase_start_with(&proposal, &length, 1);
    point next = *current;
    double momentum[COEFFICIENTS];
    for (int k = 0; k < COEFFICIENTS; k++)
        momentum[k] = normal(state);
    double energy = dot(momentum, momentum) / 2 - next.log_density;
    for (int step = 0; step < steps; step++) {
        for (int k = 0; k < COEFFICIENTS; k++) {
            momentum[k] += step_size / 2 * next.gradient[k];
            next.beta[k] += step_size * momentum[k];
        }
        evaluate(&next, step == steps - 1 || !SKIP_UNUSED_DENSITY);
        for (int k = 0; k < COEFFICIENTS; k++)
            momentum[k] += step_size / 2 * next.gradient[k];
    }
    ppaml_phase_stop(&proposal);

    double error = dot(momentum, momentum) / 2 - next.log_density - energy;
    double acceptance = exp(fmin(0, -error));
    if (uniform(state) < acceptance) {
        *current = next;
        energy += error;
    }
    ppaml_fit_advance(fit, chain, 1, steps, !(error < DIVERGENT_ERROR));
    ppaml_fit_describe_step(fit, chain, step_size, energy, PPAML_UNKNOWN);
    return acceptance;
}

void hmc_chain(int seed, const ppaml_fit_t *fit, int chain, double draws[DRAWS][COEFFICIENTS]) {
    rng state = {0x70000330e + ((uint64_t)seed << 16)};
    point current = {0};
    double step_size = 0.02;

    check(ppaml_fit_start_chain(fit, chain));
    ppaml_phase_start(&warm_up);
    evaluate(&current, true);
    for (int i = 0; i < WARM_UP; i++) {
        step_size *= exp((transition(&current, step_size, state, fit, chain) - target_acceptance) / sqrt(i + 1));
        ppaml_counter_sample(&step_size_counter, step_size);
    }
    ppaml_phase_stop(&warm_up);

    ppaml_phase_start(&sampling);
    for (int i = 0; i < DRAWS; i++) {
        transition(&current, step_size, state, fit, chain);
        memcpy(draws[i], current.beta, sizeof current.beta);
    }
    ppaml_phase_stop(&sampling);
}

void hmc_add_means(double draws[DRAWS][COEFFICIENTS], double sums[COEFFICIENTS]) {
    for (int i = 0; i < DRAWS; i++)
        for (int k = 0; k < COEFFICIENTS; k++)
            sums[k] += draws[i][k] / DRAWS;
}

void hmc_report(const double sums[COEFFICIENTS], int chains) {
    printf("Posterior means from %d chains of %d draws:\n", chains, DRAWS);
    for (int k = 0; k < COEFFICIENTS; k++)
        printf("  beta[%d] = %6.3f  (simulated with %4.1f)\n", k, sums[k] / chains, truth[k]);
    printf("\n");
}
