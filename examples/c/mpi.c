/* One chain on each MPI rank. The ranks join one trace just by opening the same base. */
#include "hmc.h"

#include <mpi.h>

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    ppaml_tracer_t tracer;
    ppaml_phase_t reduce;
    check(ppaml_tracer_init_from_env(&tracer));
    check(PPAML_PHASE_INIT(&tracer, &reduce, "reduce"));
    hmc_prepare(&tracer);

    /* A fit belongs to one process, so each rank reports its chain as a fit of its own. */
    ppaml_fit_t fit;
    double draws[DRAWS][COEFFICIENTS], means[COEFFICIENTS] = {0}, sums[COEFFICIENTS];
    check(PPAML_FIT_BEGIN(&tracer, &fit, "regression", "hmc.c", 1, WARM_UP, DRAWS));
    hmc_chain(rank, &fit, 0, draws);
    check(ppaml_fit_add_draws(&fit, "beta", &draws[0][0], 1, DRAWS, COEFFICIENTS));
    check(ppaml_fit_end(&fit, 0));
    hmc_add_means(draws, means);
    ppaml_phase_start(&reduce);
    MPI_Reduce(means, sums, COEFFICIENTS, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    ppaml_phase_stop(&reduce);

    if (rank == 0)
        hmc_report(sums, ranks);
    check(ppaml_tracer_done(&tracer));
    MPI_Finalize();
    return 0;
}
