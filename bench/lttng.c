/* lttng CASE COUNT: a program of its own, since LTTng's library starts threads in whatever links it. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "harness.h"
#include "lttng_events.h"

int main(int argc, char **argv) {
    if (argc != 3 || !lttng_ust_tracepoint_enabled(bench, start))
        return 2;
    begin_case(argv[2]);
    CALLS(lttng_ust_tracepoint(bench, start), lttng_ust_tracepoint(bench, stop))
    end_case();
    return 0;
}
