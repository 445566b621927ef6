#include "driver.h"

#include <fcntl.h>

ppaml_tracer_t tracer;
ppaml_phase_t a, b, c;
ppaml_key_t key;
long arguments[4];

static struct {
    const char *name;
    void (*run)(void);
} scenarios[128];
static int scenario_count;

void fail(const char *what, const char *file, int line) {
    fprintf(stderr, "%s:%d: failed: %s (%s)\n", file, line, what, ppaml_last_error());
    _exit(99);
}

void add_scenario(const char *name, void (*run)(void)) {
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].run = run;
}

void open_tracer(void) {
    OK(ppaml_tracer_init_from_env(&tracer));
    OK(PPAML_PHASE_INIT(&tracer, &a, "a"));
    OK(ppaml_phase_init(&tracer, &b, "b"));
    OK(ppaml_phase_init(&tracer, &c, "c"));
    OK(ppaml_key_init(&tracer, &key, "n"));
}

void close_tracer(void) { OK(ppaml_tracer_done(&tracer)); }

void calls(ppaml_phase_t *phase, long count) {
    for (long i = 0; i < count; i++) {
        OK(ppaml_phase_start(phase));
        OK(ppaml_phase_stop(phase));
    }
}

uint64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void sleep_ms(double ms) {
    struct timespec left = {ms / 1000, fmod(ms, 1000) * 1e6};
    while (nanosleep(&left, &left) != 0)
        ;
}

pthread_t spawn(void *(*run)(void *), long argument) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, run, (void *)argument));
    return thread;
}

void on_threads(int count, void *(*run)(void *)) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++)
        threads[i] = spawn(run, i);
    for (int i = 0; i < count; i++)
        OK(pthread_join(threads[i], NULL));
}

int wait_for(pid_t child) {
    int status;
    EXPECT(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void checkpoint(void) {
    char answer;
    EXPECT(write(STDOUT_FILENO, "ready\n", 6) == 6);
    EXPECT(read(STDIN_FILENO, &answer, 1) >= 0);
}

atomic_long *progress(int count) {
    int file = open(getenv("PROGRESS"), O_RDWR | O_CREAT, 0644);
    OK(ftruncate(file, count * sizeof(long)));
    void *counters = mmap(NULL, count * sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    EXPECT(counters != MAP_FAILED);
    close(file);
    return counters;
}

/* AddressSanitizer holds freed memory back, which would swamp ours. */
#ifdef __SANITIZE_ADDRESS__
#define MEASURES_MEMORY 0
#else
#define MEASURES_MEMORY 1
#endif

void print_peak_kib(void) {
    char line[256];
    long peak;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "VmHWM: %ld", &peak) == 1)
            printf("%ld\n", MEASURES_MEMORY ? peak : 1);
    fclose(status);
}

int main(int argc, char **argv) {
    for (int i = 2; i < argc && i < 6; i++)
        arguments[i - 2] = atol(argv[i]);
    for (int i = 0; argc > 1 && i < scenario_count; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    fprintf(stderr, "no such scenario\n");
    return 2;
}
