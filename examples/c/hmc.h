/* Hamiltonian Monte Carlo for Bayesian logistic regression, traced. */
#ifndef HMC_H
#define HMC_H

#include <ppaml/tracer.h>

enum { COEFFICIENTS = 4 };

/* Simulates the data, and defines the phases in this tracer. */
void hmc_prepare(ppaml_tracer_t *tracer);

/* Runs one chain on this thread, and gives its posterior means. */
void hmc_chain(int seed, double means[COEFFICIENTS]);

/* Prints means summed over chains, beside the values that the data came from. */
void hmc_report(const double sums[COEFFICIENTS], int chains);

/* Ends the program if a ppaml_ function has failed. */
void check(int code);

#endif
