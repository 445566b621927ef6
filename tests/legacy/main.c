/* Written to the 2014 API alone, in C89. It also compiles as C++. */
#include <ppaml/tracer.h>

int fibonacci(ppaml_phase_t *phase, int n);

int main(void) {
    ppaml_tracer_t tracer;
    ppaml_phase_t *phase = (ppaml_phase_t *)malloc(ppaml_phase_t_size);
    if (ppaml_tracer_init(&tracer, "report") != 0 || ppaml_phase_init(&tracer, phase, "fibonacci") != 0)
        return 1;
    printf("%d %d %d\n", fibonacci(phase, 10), (int)ppaml_tracer_t_size, (int)ppaml_phase_t_size);
    if (ppaml_phase_done(phase) != 0)
        return 2;
    free(phase);
    return ppaml_tracer_done(&tracer);
}
