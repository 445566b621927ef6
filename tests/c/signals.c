/* Signal handlers that never return to the event that they interrupt, and other hostile surroundings. */
#include "driver.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

enum Kind { PLAIN, VALUES, TASK, SPAN, COUNTER, RECORDED, CROSSED, KINDS };

static ppaml_counter_t counter;
static atomic_long recording, recorders, parked;

/* Returns how many of its events failed. */
static int one_call(enum Kind kind, ppaml_phase_t *phase, long task) {
    ppaml_value_t values[] = {ppaml_int(&key, task), ppaml_text(&key, "a longer text")};
    ppaml_span_t span;
    int failures = 0;
    switch (kind) {
    case PLAIN:
        failures += ppaml_phase_start(phase) != 0;
        return failures + (ppaml_phase_stop(phase) != 0);
    case VALUES:
        failures += ppaml_phase_start_with(phase, values, 1) != 0;
        return failures + (ppaml_phase_stop_with(phase, values, 2) != 0);
    case TASK:
        for (int i = 0; i < 2; i++)
            failures += ppaml_task_start(phase, 4 * task + i) != 0;
        for (int i = 0; i < 2; i++)
            failures += ppaml_task_stop(phase, 4 * task + i) != 0;
        return failures;
    case SPAN:
        return ppaml_span_begin(phase, &span) != 0 || ppaml_span_end(&span) != 0;
    case COUNTER:
        failures += ppaml_counter_sample(&counter, 1) != 0;
        return failures + one_call(PLAIN, phase, task);
    case RECORDED:
        return ppaml_phase_record(phase, "past", PPAML_CLOCK_MONOTONIC, clock_ns(CLOCK_MONOTONIC),
                                  clock_ns(CLOCK_MONOTONIC) + 1000000, NULL, 0) != 0;
    default:
        failures += ppaml_phase_start(phase) != 0;
        failures += ppaml_phase_start(&b) != 0;
        failures += ppaml_phase_stop(phase) != 0;
        return failures + (ppaml_phase_stop(&b) != 0);
    }
}

static void open_with_counter(void) {
    open_tracer();
    OK(ppaml_counter_init(&tracer, &counter, "level"));
}

/* Makes 1,000 calls of c, 2,000 for tasks, and prints how many events failed. */
static void carry_on_afterwards(void) {
    long failures = 0;
    for (int i = 0; i < 1000; i++)
        failures += one_call(arguments[0], &c, 0);
    printf("%ld\n", failures);
}

static sigjmp_buf timeout;

static void jump(int unused) {
    (void)unused;
    siglongjmp(timeout, 1);
}

/* The kind of call, and how many timeouts end a loop of them. The exit hook closes the tracer. */
SCENARIO(jump_out) {
    static volatile int jumps;
    open_with_counter();
    signal(SIGALRM, jump);
    if (sigsetjmp(timeout, 1) == 0 || ++jumps < arguments[1]) {
        OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 100 + jumps}}, NULL));
        for (;;)
            one_call(arguments[0], &a, 1);
    }
    carry_on_afterwards();
}

/* It waits for so many `recorders`, lest the first write gigabytes while the last create their files. */
static void *record_without_end(void *number) {
    enum Kind kind = arguments[0] < KINDS ? arguments[0] : (long)number % KINDS;
    one_call(kind, &a, (long)number);
    for (recording++; recording < recorders;)
        sleep_ms(1);
    for (;;)
        one_call(kind, &a, (long)number);
    return NULL;
}

static void end_thread(int unused) {
    (void)unused;
    pthread_exit(NULL);
}

/* The kind of call, and how many threads end in the middle of a loop of them. */
SCENARIO(end_threads_in_a_handler) {
    open_with_counter();
    signal(SIGUSR1, end_thread);
    for (long i = 0; i < arguments[1]; i++) {
        pthread_t thread = spawn(record_without_end, i);
        while (recording == i)
            sleep_ms(0.02);
        OK(pthread_kill(thread, SIGUSR1) || pthread_join(thread, NULL));
    }
    carry_on_afterwards();
}

static void park(int unused) {
    (void)unused;
    for (parked++;;)
        pause();
}

/* Exits while threads that made every kind of call sleep in a handler. */
SCENARIO(exit_with_parked_threads) {
    enum { THREADS = 4 * KINDS };
    pthread_t threads[THREADS];
    arguments[0] = KINDS;
    open_with_counter();
    calls(&c, 5);
    signal(SIGUSR1, park);
    recorders = THREADS;
    for (long i = 0; i < THREADS; i++)
        threads[i] = spawn(record_without_end, i);
    while (recording < THREADS)
        sleep_ms(1);
    sleep_ms(20);
    for (long i = 0; i < THREADS; i++)
        OK(pthread_kill(threads[i], SIGUSR1));
    sleep_ms(100);
}

static void replace_the_tracer(int unused) {
    (void)unused;
    ppaml_tracer_t other;
    ppaml_tracer_done(&tracer);
    OK(ppaml_tracer_init(&other, "other") || ppaml_tracer_done(&other));
    parked++;
}

/* The interrupted event resumes after the handler has closed its tracer, and tidied up after it. */
SCENARIO(close_in_a_handler) {
    signal(SIGALRM, replace_the_tracer);
    for (long i = 0; i < arguments[1]; i++) {
        open_with_counter();
        OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 100 + i}}, NULL));
        while (parked == i)
            one_call(arguments[0], &a, 1);
    }
}

static void *call_and_wait(void *unused) {
    calls(&a, 10);
    for (recording++;;)
        pause();
    return unused;
}

/* A sandbox forbids membarrier after a thread has come to rely on it. */
SCENARIO(forbid_membarrier) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    open_tracer();
    spawn(call_and_wait, 0);
    while (!recording)
        sleep_ms(1);
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}));
    printf("%d %s\n", ppaml_tracer_flush(&tracer), ppaml_last_error());
    close_tracer();
}

/* As a daemon does. Its own files then get the numbers that ours had. */
SCENARIO(close_every_descriptor) {
    enum { FILES = 6 };
    int own[FILES];
    open_tracer();
    calls(&a, 100000);
    for (int file = 3; file < 100; file++)
        close(file);
    for (int i = 0; i < FILES; i++) {
        char name[] = {'m', 'i', 'n', 'e', '0' + i, 0};
        EXPECT((own[i] = open(name, O_RDWR | O_CREAT, 0644)) == 3 + i);
    }
    calls(&a, 100000);
    checkpoint();
    pid_t child = fork();
    if (child != 0) {
        OK(wait_for(child));
        close_tracer();
    }
    for (int i = 0; i < FILES; i++)
        EXPECT(write(own[i], "x", 1) == 1);
}

static void *open_during_a_fork(void *unused) {
    while (!recording)
        sleep_ms(1);
    open_tracer();
    calls(&a, 1);
    parked++;
    return unused;
}

static void wait_for_the_opener(void) {
    for (recording++; !parked;)
        sleep_ms(1);
}

/* The first tracer opens after a fork has begun, and before it copies the process. */
SCENARIO(fork_during_the_first_open) {
    OK(pthread_atfork(wait_for_the_opener, NULL, NULL));
    pthread_t opener = spawn(open_during_a_fork, 0);
    pid_t child = fork();
    calls(&b, 10);
    if (child == 0)
        exit(0);
    OK(wait_for(child) || pthread_join(opener, NULL));
    calls(&c, 100);
    close_tracer();
}

/* For a test that holds the trace's lock. */
SCENARIO(wait_for_the_lock) {
    checkpoint();
    open_tracer();
}
