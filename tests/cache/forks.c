/* forks MANNER: `heavy` runs once, in the phase "a" of whichever thread runs it, whatever else the program does. */
#include <ppaml/tracer.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static ppaml_phase_t phase;
static atomic_int is_done;

__attribute__((noinline)) static void heavy(void) {
    for (volatile int turn = 0; turn < 200000; turn++) {
    }
}

__attribute__((noinline)) static void *light(void *unused) {
    for (volatile int turn = 0; turn < 1000; turn++) {
    }
    return unused;
}

static void *work(void *stays) {
    ppaml_phase_start(&phase);
    heavy();
    is_done = 1;
    while (stays)
        pause();
    return stays;
}

int main(int argc, char **argv) {
    ppaml_tracer_t tracer;
    pthread_t thread;
    const char *manner = argv[argc - 1];
    ppaml_tracer_init_from_env(&tracer);
    ppaml_phase_init(&tracer, &phase, "a");
    if (strstr(manner, "thread")) {
        pthread_create(&thread, NULL, work, strstr(manner, "living"));
        while (!is_done)
            usleep(1000);
        if (!strstr(manner, "living"))
            pthread_join(thread, NULL);
    } else {
        work(NULL);
    }
    if (strstr(manner, "exec"))
        execl("/bin/sh", "sh", "-c", "exec env -i /bin/true", NULL);
    /* Each child starts a thread, which Valgrind may give the number of one of the parent's. */
    for (int child = 0; strstr(manner, "fork") && child < 2; child++) {
        if (fork() == 0)
            _exit(pthread_create(&thread, NULL, light, NULL) || pthread_join(thread, NULL));
        wait(NULL);
    }
    return 0;
}
