/* Conveniences that compile into the caller. Include <ppaml/tracer.h>, not this file. */
#ifndef PPAML_TRACER_HELPERS_H
#define PPAML_TRACER_HELPERS_H

#include <ppaml/tracer.h>

/** ppaml_phase_init, recording this file and line as the phase's location. */
#define PPAML_PHASE_INIT(tracer, phase, name) ppaml_phase_init_at((tracer), (phase), (name), __FILE__, __LINE__)

/** ppaml_fit_begin_at, at this file and line. */
#define PPAML_FIT_BEGIN(tracer, fit, name, library, chains, warm_up, draws)                                            \
    ppaml_fit_begin_at((tracer), (fit), (name), (library), (chains), (warm_up), (draws), __FILE__, __LINE__)

/** An integer under a key. */
static __inline__ ppaml_value_t ppaml_int(const ppaml_key_t *key, int64_t integer) {
    ppaml_value_t value = {{{0, 0}}, PPAML_VALUE_INT, 0, 0, NULL};
    value.key = *key;
    value.integer = integer;
    return value;
}

/** A float under a key. Infinities and NaN are kept. */
static __inline__ ppaml_value_t ppaml_float(const ppaml_key_t *key, double real) {
    ppaml_value_t value = ppaml_int(key, 0);
    value.kind = PPAML_VALUE_FLOAT;
    value.real = real;
    return value;
}

/** A string of up to 256 bytes under a key. It is read when the value is passed on. */
static __inline__ ppaml_value_t ppaml_text(const ppaml_key_t *key, const char *text) {
    ppaml_value_t value = ppaml_int(key, 0);
    value.kind = PPAML_VALUE_TEXT;
    value.text = text;
    return value;
}

/* With tracing off, the call into the library would be the whole cost. So an
 * optimising GCC checks here first; the functions and their addresses are unchanged. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__ELF__) && defined(__OPTIMIZE__)
#define PPAML_SKIP_WHEN_DISABLED(function)                                                                             \
    PPAML_API int function##_in_library(ppaml_phase_t *) __asm__(#function);                                           \
    extern __inline__ __attribute__((__gnu_inline__, __always_inline__)) int function(ppaml_phase_t *phase) {          \
        return phase && phase->opaque[0] == 0xd15ab1ed ? 0 : function##_in_library(phase);                             \
    }
#ifdef __cplusplus
extern "C" {
#endif
PPAML_SKIP_WHEN_DISABLED(ppaml_phase_start)
PPAML_SKIP_WHEN_DISABLED(ppaml_phase_stop)
#ifdef __cplusplus
}
#endif
#undef PPAML_SKIP_WHEN_DISABLED
#endif

#endif
