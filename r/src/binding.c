/* The private half of the R package. A handle is a raw vector, which needs no freeing. The R code checks the types. */
#include <R.h>
#include <R_ext/Rdynload.h>
#include <Rinternals.h>
#include <ppaml/tracer.h>
#include <string.h>

/* What R adds to a call of `with_phase`, roughly. */
#define CALL_COST_NS 600

static void check(int status) {
    if (status != 0)
        Rf_error("%s", ppaml_last_error());
}

static SEXP new_handle(void) {
    SEXP handle = Rf_allocVector(RAWSXP, sizeof(ppaml_tracer_t));
    memset(RAW(handle), 0, sizeof(ppaml_tracer_t));
    return handle;
}

static void *bytes_of(SEXP handle) {
    if (TYPEOF(handle) != RAWSXP || XLENGTH(handle) != sizeof(ppaml_tracer_t))
        Rf_error("this is not one of ppamltracer's objects");
    return RAW(handle);
}

static const char *text_of(SEXP text) { return Rf_isNull(text) ? NULL : Rf_translateCharUTF8(STRING_ELT(text, 0)); }

static const char *path_of(SEXP path) {
    return Rf_isNull(path) ? NULL : R_ExpandFileName(Rf_translateChar(STRING_ELT(path, 0)));
}

/* From a named list, or NULL. R frees the result when the call from R returns. */
static ppaml_value_t *values_of(SEXP tracer, SEXP list) {
    ppaml_value_t *values = (ppaml_value_t *)R_alloc(Rf_xlength(list), sizeof *values);
    for (R_xlen_t at = 0; at < Rf_xlength(list); at++) {
        SEXP given = VECTOR_ELT(list, at);
        ppaml_value_t *value = memset(&values[at], 0, sizeof *value);
        const char *key = Rf_translateCharUTF8(STRING_ELT(Rf_getAttrib(list, R_NamesSymbol), at));
        check(ppaml_key_init(bytes_of(tracer), &value->key, key));
        if (Rf_isString(given)) {
            value->kind = PPAML_VALUE_TEXT;
            value->text = text_of(given);
        } else if (Rf_inherits(given, "integer64")) {
            value->kind = PPAML_VALUE_INT;
            memcpy(&value->integer, REAL(given), sizeof value->integer);
        } else if (Rf_isReal(given) || Rf_asInteger(given) == NA_INTEGER) {
            value->kind = PPAML_VALUE_FLOAT;
            value->real = Rf_asReal(given);
        } else {
            value->kind = PPAML_VALUE_INT;
            value->integer = Rf_asInteger(given);
        }
    }
    return values;
}

static SEXP open_tracer(SEXP base, SEXP resolution, SEXP enabled, SEXP max_size) {
    SEXP tracer = PROTECT(new_handle());
    ppaml_options_t options = {
        .base = path_of(base),
        .resolution = Rf_asInteger(resolution),
        .enabled = Rf_asInteger(enabled),
        .max_size = (uint64_t)Rf_asReal(max_size),
        .binding_cost_ns = CALL_COST_NS,
    };
    check(ppaml_tracer_init_with(bytes_of(tracer), &options));
    UNPROTECT(1);
    return tracer;
}

static SEXP close_tracer(SEXP tracer) {
    /* Closing may change the handle, and R's values must not change. */
    ppaml_tracer_t copy = *(ppaml_tracer_t *)bytes_of(tracer);
    check(ppaml_tracer_done(&copy));
    return R_NilValue;
}

static SEXP flush_tracer(SEXP tracer) {
    check(ppaml_tracer_flush(bytes_of(tracer)));
    return R_NilValue;
}

static SEXP name_lane(SEXP tracer, SEXP name) {
    check(ppaml_tracer_name_lane(bytes_of(tracer), text_of(name)));
    return R_NilValue;
}

static SEXP new_phase(SEXP tracer, SEXP name, SEXP file, SEXP line) {
    SEXP phase = PROTECT(new_handle());
    if (Rf_isNull(file))
        check(ppaml_phase_init(bytes_of(tracer), bytes_of(phase), text_of(name)));
    else
        check(ppaml_phase_init_at(bytes_of(tracer), bytes_of(phase), text_of(name), text_of(file), Rf_asInteger(line)));
    UNPROTECT(1);
    return phase;
}

static SEXP tracer_of(SEXP handle) { return Rf_getAttrib(handle, Rf_install("tracer")); }

static SEXP start(SEXP phase, SEXP list) {
    if (Rf_isNull(list))
        check(ppaml_phase_start(bytes_of(phase)));
    else
        check(ppaml_phase_start_with(bytes_of(phase), values_of(tracer_of(phase), list), Rf_xlength(list)));
    return R_NilValue;
}

static SEXP stop(SEXP phase, SEXP list) {
    check(ppaml_phase_stop_with(bytes_of(phase), values_of(tracer_of(phase), list), Rf_xlength(list)));
    return R_NilValue;
}

/* On the way out of a block, where an error of ours would hide the block's own. The trace counts what it loses. */
static SEXP leave(SEXP phase) {
    ppaml_phase_stop(bytes_of(phase));
    return R_NilValue;
}

static SEXP begin(SEXP phase, SEXP lane, SEXP list) {
    SEXP span = PROTECT(new_handle());
    const ppaml_value_t *values = values_of(tracer_of(phase), list);
    check(ppaml_span_begin_with(bytes_of(phase), bytes_of(span), text_of(lane), values, Rf_xlength(list)));
    UNPROTECT(1);
    return span;
}

static SEXP end(SEXP span, SEXP list) {
    check(ppaml_span_end_with(bytes_of(span), values_of(tracer_of(span), list), Rf_xlength(list)));
    return R_NilValue;
}

/* The two moments are whole microseconds since 1970. */
static SEXP record(SEXP phase, SEXP lane, SEXP moments, SEXP list) {
    uint64_t start_ns = 1000 * (uint64_t)REAL(moments)[0], end_ns = 1000 * (uint64_t)REAL(moments)[1];
    const ppaml_value_t *values = values_of(tracer_of(phase), list);
    check(ppaml_phase_record(bytes_of(phase), text_of(lane), PPAML_CLOCK_EPOCH, start_ns, end_ns, values,
                             Rf_xlength(list)));
    return R_NilValue;
}

static SEXP new_counter(SEXP tracer, SEXP name) {
    SEXP counter = PROTECT(new_handle());
    check(ppaml_counter_init(bytes_of(tracer), bytes_of(counter), text_of(name)));
    UNPROTECT(1);
    return counter;
}

static SEXP sample(SEXP counter, SEXP value) {
    check(ppaml_counter_sample(bytes_of(counter), Rf_asReal(value)));
    return R_NilValue;
}

#define ENTRY(name, arguments)                                                                                         \
    { #name, (DL_FUNC)(void (*)(void))name, arguments }

void R_init_ppamltracer(DllInfo *library) {
    static const R_CallMethodDef entries[] = {
        ENTRY(open_tracer, 4), ENTRY(close_tracer, 1), ENTRY(flush_tracer, 1), ENTRY(name_lane, 2), ENTRY(new_phase, 4),
        ENTRY(start, 2),       ENTRY(stop, 2),         ENTRY(leave, 1),        ENTRY(begin, 3),     ENTRY(end, 2),
        ENTRY(record, 4),      ENTRY(new_counter, 2),  ENTRY(sample, 2),       {NULL, NULL, 0},
    };
    R_registerRoutines(library, NULL, entries, NULL, NULL);
    R_useDynamicSymbols(library, FALSE);
}
