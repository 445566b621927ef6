#include <ppaml/tracer.h>

int fibonacci(ppaml_phase_t *phase, int n) {
    int (*stop)(ppaml_phase_t *) = ppaml_phase_stop;
    int result;
    if (ppaml_phase_start(phase) != 0)
        abort();
    result = n < 2 ? n : fibonacci(phase, n - 1) + fibonacci(phase, n - 2);
    if (stop(phase) != 0)
        abort();
    return result;
}
