/* Takes 800 MB for 50 ms in the phase `planted`, between two others. The argument says what else happens.
 * It prints the kernel's figure for its peak, in KiB. */
#include <ppaml/tracer.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MB ((size_t)1000000)

static ppaml_phase_t outer, before, planted, after, bystander;
static atomic_int is_done;

static char *take(size_t bytes) {
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        abort();
    return memset(memory, 1, bytes);
}

static void print_peak(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            printf("%ld\n", atol(line + 6));
    fclose(status);
    fflush(stdout);
}

static void short_calls(ppaml_phase_t *phase, int count) {
    for (int i = 0; i < count; i++) {
        ppaml_phase_start(phase);
        ppaml_phase_stop(phase);
    }
}

static void *stand_by(void *unused) {
    while (!is_done) {
        ppaml_phase_start(&bystander);
        usleep(1000);
        ppaml_phase_stop(&bystander);
    }
    return unused;
}

/* Three children share their parent's 800 MB, and each takes 100 MB more. They live until all have that. */
static void share_with_children(void) {
    int ready[2], done[2];
    char byte = 0;
    if (pipe(ready) != 0 || pipe(done) != 0)
        abort();
    for (int i = 0; i < 3; i++)
        if (fork() == 0) {
            close(done[1]);
            take(100 * MB);
            _exit(write(ready[1], &byte, 1) + read(done[0], &byte, 1) != 1);
        }
    for (int i = 0; i < 3; i++)
        if (read(ready[0], &byte, 1) != 1)
            abort();
    sleep(2);
    close(done[1]);
    while (wait(NULL) > 0) {
    }
}

int main(int count, char **arguments) {
    const char *scenario = count > 1 ? arguments[1] : "";
    ppaml_tracer_t tracer;
    pthread_t thread;
    if (ppaml_tracer_init_from_env(&tracer) != 0)
        return 1;
    PPAML_PHASE_INIT(&tracer, &outer, "outer");
    PPAML_PHASE_INIT(&tracer, &before, "before");
    PPAML_PHASE_INIT(&tracer, &planted, "planted");
    PPAML_PHASE_INIT(&tracer, &after, "after");
    PPAML_PHASE_INIT(&tracer, &bystander, "bystander");
    int has_thread = strstr(scenario, "thread") && pthread_create(&thread, NULL, stand_by, NULL) == 0;

    ppaml_phase_start(&outer);
    short_calls(&before, 500000);
    ppaml_phase_start(&planted);
    char *memory = take(800 * MB);
    usleep(50000);
    if (strstr(scenario, "kill")) {
        print_peak();
        raise(SIGKILL);
    }
    if (strstr(scenario, "children"))
        share_with_children();
    munmap(memory, 800 * MB);
    ppaml_phase_stop(&planted);
    ppaml_phase_start(&after);
    munmap(take(400 * MB), 400 * MB);
    ppaml_phase_stop(&after);
    short_calls(&after, 500000);
    ppaml_phase_stop(&outer);

    is_done = 1;
    if (has_thread)
        pthread_join(thread, NULL);
    print_peak();
    return ppaml_tracer_done(&tracer);
}
