/* Events on a task, or with task 0 on the system thread. */
#include <stdint.h>

int ppaml_phase_start(const void *phase);
int ppaml_phase_stop(const void *phase);
int ppaml_task_start(const void *phase, uint64_t task);
int ppaml_task_stop(const void *phase, uint64_t task);

static int stop(const void *phase, uint64_t task) {
    return task ? ppaml_task_stop(phase, task) : ppaml_phase_stop(phase);
}

/* A start, and a note of it, in one step that no asynchronous exception can split. */
int hs_ppamltracer_start(const void *phase, uint64_t task, int8_t *is_open) {
    int code = task ? ppaml_task_start(phase, task) : ppaml_phase_start(phase);
    *is_open = code == 0;
    /* A start that was lost awaits its stop, and would otherwise take that of the call around it. */
    if (code != 0)
        stop(phase, task);
    return code;
}

/* Does nothing unless the call is open. */
int hs_ppamltracer_stop(const void *phase, uint64_t task, int8_t *is_open) {
    if (!*is_open)
        return 0;
    *is_open = 0;
    return stop(phase, task);
}
