/* threads close|leave|die|quit: four threads make 100,000 calls each; then the program closes the trace, only returns,
 * is killed, or returns while more threads come and go. */
#include <ppaml/tracer.h>
#include <windows.h>

static ppaml_tracer_t tracer;
static ppaml_phase_t all, step;

static DWORD WINAPI work(void *unused) {
    SetLastError(77);
    for (int i = 0; i < 100000; i++)
        if (ppaml_phase_start(&step) || ppaml_phase_stop(&step))
            return 2;
    if (GetLastError() != 77)
        ExitProcess(3);
    return unused != NULL;
}

static DWORD WINAPI churn(void *unused) {
    for (int i = 0; i < 1000; i++)
        WaitForSingleObject(CreateThread(NULL, 0, work, NULL, 0, NULL), 2);
    return unused != NULL;
}

int main(int argc, char **argv) {
    HANDLE threads[4];
    if (argc != 2 || ppaml_tracer_init_from_env(&tracer) || ppaml_phase_init(&tracer, &all, "all") ||
        ppaml_phase_init(&tracer, &step, "step") || ppaml_phase_start(&all))
        return fputs(ppaml_last_error(), stderr), 1;
    for (int i = 0; i < 4; i++)
        threads[i] = CreateThread(NULL, 0, work, NULL, 0, NULL);
    WaitForMultipleObjects(4, threads, TRUE, INFINITE);
    if (*argv[1] == 'd')
        TerminateProcess(GetCurrentProcess(), 9);
    if (*argv[1] == 'q')
        WaitForSingleObject(CreateThread(NULL, 0, churn, NULL, 0, NULL), 30);
    return ppaml_phase_stop(&all) || (*argv[1] == 'c' && ppaml_tracer_done(&tracer));
}
