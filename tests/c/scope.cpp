#include <ppaml/tracer.hpp>
#include <stdexcept>

int main() {
    ppaml_tracer_t tracer;
    ppaml_phase_t phase;
    if (ppaml_tracer_init_from_env(&tracer) || PPAML_PHASE_INIT(&tracer, &phase, "guarded"))
        return 1;
    for (int i = 0; i < 4; i++) {
        try {
            ppaml::scope running(phase);
            if (i % 2)
                throw std::runtime_error("leaving early");
        } catch (const std::runtime_error &) {
        }
    }
    return ppaml_tracer_done(&tracer);
}
