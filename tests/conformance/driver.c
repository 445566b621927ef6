#include <ppaml/tracer.h>

static void decode(char *field) {
    char *out = field;
    for (const char *in = field + 1; *in; in += 2)
        sscanf(in, "%2hhx", (unsigned char *)out++);
    *out = 0;
}

int main(void) {
    const uint64_t start = 1000000000000000000;
    char operation[16], name[1024], kind[16], text[1024];
    long number, span_count = 0;
    ppaml_tracer_t tracer;
    ppaml_span_t spans[16];
    ppaml_key_t key;
    if (ppaml_tracer_init_from_env(&tracer) || ppaml_key_init(&tracer, &key, "key"))
        return fputs(ppaml_last_error(), stderr), 3;
    while (scanf("%15s %1023s %ld %15s %1023s", operation, name, &number, kind, text) == 5) {
        decode(name), decode(text);
        ppaml_value_t value = *kind == 'i'   ? ppaml_int(&key, atoll(text))
                              : *kind == 'f' ? ppaml_float(&key, strtod(text, NULL))
                                             : ppaml_text(&key, text);
        size_t count = *kind != 'n';
        ppaml_phase_t phase;
        ppaml_counter_t counter;
        int failed = PPAML_PHASE_INIT(&tracer, &phase, name);
        if (!strcmp(operation, "start"))
            failed |= ppaml_phase_start_with(&phase, &value, count);
        else if (!strcmp(operation, "stop"))
            failed |= ppaml_phase_stop_with(&phase, &value, count);
        else if (!strcmp(operation, "begin"))
            failed |= ppaml_span_begin_with(&phase, &spans[span_count++], "spans", &value, count);
        else if (!strcmp(operation, "end"))
            failed |= ppaml_span_end_with(&spans[number], &value, count);
        else if (!strcmp(operation, "record"))
            failed |= ppaml_phase_record(&phase, "past", PPAML_CLOCK_EPOCH, start, start + number, &value, count);
        else if (!strcmp(operation, "sample"))
            failed |= ppaml_counter_init(&tracer, &counter, name) || ppaml_counter_sample(&counter, strtod(text, NULL));
        else
            failed |= ppaml_tracer_name_lane(&tracer, name);
        puts(failed ? "error" : "ok");
    }
    return ppaml_tracer_done(&tracer);
}
