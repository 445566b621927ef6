/* A start or a stop, and a note of it, in one step that no asynchronous exception can split. */
#include <stdint.h>

int ppaml_task_start(const void *phase, uint64_t task);
int ppaml_task_stop(const void *phase, uint64_t task);

int hs_ppamltracer_start(const void *phase, uint64_t task, int8_t *is_open) {
    int code = ppaml_task_start(phase, task);
    *is_open = code == 0;
    /* A start that was lost awaits its stop, and would otherwise take that of the call around it. */
    if (code != 0)
        ppaml_task_stop(phase, task);
    return code;
}

/* Does nothing unless the call is open. */
int hs_ppamltracer_stop(const void *phase, uint64_t task, int8_t *is_open) {
    if (!*is_open)
        return 0;
    *is_open = 0;
    return ppaml_task_stop(phase, task);
}
