/* Four chains, each on a thread. */
#include "hmc.h"

#include <pthread.h>

enum { CHAINS = 4 };

static ppaml_tracer_t tracer;
static double means[CHAINS][COEFFICIENTS];

static void *run_chain(void *argument) {
    int chain = (int)(intptr_t)argument;
    char lane[32];
    snprintf(lane, sizeof lane, "chain %d", chain + 1);
    check(ppaml_tracer_name_lane(&tracer, lane));
    hmc_chain(chain, means[chain]);
    return NULL;
}

int main(void) {
    check(ppaml_tracer_init_from_env(&tracer));
    hmc_prepare(&tracer);

    pthread_t threads[CHAINS];
    for (intptr_t chain = 0; chain < CHAINS; chain++)
        if (pthread_create(&threads[chain], NULL, run_chain, (void *)chain) != 0)
            return 1;
    double sums[COEFFICIENTS] = {0};
    for (int chain = 0; chain < CHAINS; chain++) {
        pthread_join(threads[chain], NULL);
        for (int k = 0; k < COEFFICIENTS; k++)
            sums[k] += means[chain][k];
    }

    hmc_report(sums, CHAINS);
    check(ppaml_tracer_done(&tracer));
    return 0;
}
