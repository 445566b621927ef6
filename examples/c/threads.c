/* Four chains, each on a thread. */
#include "hmc.h"

#include <pthread.h>

enum { CHAINS = 4 };

static ppaml_tracer_t tracer;
static ppaml_fit_t fit;
static double draws[CHAINS][DRAWS][COEFFICIENTS];

static void *run_chain(void *argument) {
    int chain = (int)(intptr_t)argument;
    char lane[32];
    snprintf(lane, sizeof lane, "chain %d", chain);
    check(ppaml_tracer_name_lane(&tracer, lane));
    hmc_chain(chain, &fit, chain, draws[chain]);
    return NULL;
}

int main(void) {
    check(ppaml_tracer_init_from_env(&tracer));
    hmc_prepare(&tracer);
    check(PPAML_FIT_BEGIN(&tracer, &fit, "regression", "hmc.c", CHAINS, WARM_UP, DRAWS));

    pthread_t threads[CHAINS];
    for (intptr_t chain = 0; chain < CHAINS; chain++)
        if (pthread_create(&threads[chain], NULL, run_chain, (void *)chain) != 0)
            return 1;
    double sums[COEFFICIENTS] = {0};
    for (int chain = 0; chain < CHAINS; chain++) {
        pthread_join(threads[chain], NULL);
        hmc_add_means(draws[chain], sums);
    }
    check(ppaml_fit_add_draws(&fit, "beta", &draws[0][0][0], CHAINS, DRAWS, COEFFICIENTS));
    check(ppaml_fit_end(&fit, 0));

    hmc_report(sums, CHAINS);
    check(ppaml_tracer_done(&tracer));
    return 0;
}
