// A scope guard for C++11 and later.
#ifndef PPAML_TRACER_HPP
#define PPAML_TRACER_HPP

#include <ppaml/tracer.h>

namespace ppaml {

// Times a call of a phase until the end of the scope, however that is left.
// It never throws: ppaml_tracer_done reports any event that was lost.
class scope {
  public:
    explicit scope(const ppaml_phase_t &phase) noexcept : phase_(phase) { ppaml_phase_start(&phase_); }
    ~scope() { ppaml_phase_stop(&phase_); }
    scope(const scope &) = delete;
    scope &operator=(const scope &) = delete;

  private:
    ppaml_phase_t phase_;
};

} // namespace ppaml

#endif
