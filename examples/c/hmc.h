/* Hamiltonian Monte Carlo for Bayesian logistic regression, traced. */
#ifndef HMC_H
#define HMC_H

#include <ppaml/tracer.h>

enum { COEFFICIENTS = 4, WARM_UP = 300, DRAWS = 1000 };

/* Simulates the data, and defines the phases in this tracer. */
void hmc_prepare(ppaml_tracer_t *tracer);

/* Runs one chain of a fit on this thread, and reports each of its iterations. */
void hmc_chain(int seed, const ppaml_fit_t *fit, int chain, double draws[DRAWS][COEFFICIENTS]);

/* Adds a chain's posterior means to the sums. */
void hmc_add_means(double draws[DRAWS][COEFFICIENTS], double sums[COEFFICIENTS]);

/* Prints means summed over chains, beside the values that the data came from. */
void hmc_report(const double sums[COEFFICIENTS], int chains);

/* Ends the program if a ppaml_ function has failed. */
void check(int code);

#endif
