#include "driver.h"

/* Four workers share 20 tasks and leave through _exit, as a process pool's do. */
SCENARIO(fork_pool) {
    pid_t workers[4];
    open_tracer();
    calls(&c, 3);
    OK(ppaml_phase_start(&b));
    for (int w = 0; w < 4; w++) {
        if ((workers[w] = fork()) == 0) {
            if (arguments[0])
                execl("/proc/self/exe", "driver", "many_calls", "5", NULL);
            calls(&a, 5);
            _exit(0);
        }
    }
    for (int w = 0; w < 4; w++)
        OK(wait_for(workers[w]));
    OK(ppaml_phase_stop(&b));
    close_tracer();
}

SCENARIO(kill_workers) {
    pid_t workers[4];
    atomic_long *done = progress(5), *stop = &done[4];
    open_tracer();
    for (int w = 0; w < 4; w++) {
        if ((workers[w] = fork()) == 0) {
            OK(ppaml_phase_start(&b));
            for (; !*stop || done[w] == 0; done[w]++)
                calls(&a, 1);
            OK(ppaml_phase_stop(&b));
            exit(0);
        }
    }
    while (done[0] < 1000 || done[1] < 1000)
        sleep_ms(1);
    kill(workers[0], SIGTERM);
    kill(workers[1], SIGKILL);
    EXPECT(wait_for(workers[0]) == 128 + SIGTERM && wait_for(workers[1]) == 128 + SIGKILL);
    *stop = 1;
    OK(wait_for(workers[2]) | wait_for(workers[3]));
    close_tracer();
    printf("%d %d\n", workers[0], workers[1]);
}

/* The parent ends first: by closing, or by a kill. The child then waits for the test. */
SCENARIO(orphan) {
    open_tracer();
    calls(&a, 1);
    pid_t parent = getpid();
    if (fork() != 0) {
        if (arguments[0])
            raise(SIGKILL);
        close_tracer();
        return;
    }
    while (getppid() == parent)
        sleep_ms(1);
    checkpoint();
    int started = ppaml_phase_start(&b), stopped = ppaml_phase_stop(&b);
    printf("%d %d %s\n", started, stopped, ppaml_last_error());
}

SCENARIO(many_children) {
    open_tracer();
    for (long i = 0; i < arguments[0]; i++) {
        pid_t child = fork();
        if (child == 0) {
            calls(&a, 2);
            _exit(0);
        }
        OK(wait_for(child));
    }
    checkpoint();
    close_tracer();
}

static long bytes_read(void) {
    long bytes;
    FILE *counts = fopen("/proc/self/io", "r");
    EXPECT(fscanf(counts, "rchar: %ld", &bytes) == 1);
    fclose(counts);
    return bytes;
}

/* Prints how much each of so many children read to join and leave. They close one by one, exit without closing, or
 * all stay until the last has joined. */
SCENARIO(children_read) {
    enum { CLOSE, EXIT, STAY };
    atomic_long *counts = progress(arguments[0]);
    int joined[2], all_joined[2];
    char byte;
    OK(pipe(joined) || pipe(all_joined));
    open_tracer();
    for (long i = 0; i < arguments[0]; i++) {
        pid_t child = fork();
        if (child == 0) {
            calls(&a, 1);
            OK(close(all_joined[1]) || write(joined[1], "", 1) != 1);
            OK(arguments[1] == STAY ? read(all_joined[0], &byte, 1) : 0);
            OK(arguments[1] == EXIT ? 0 : ppaml_tracer_done(&tracer));
            counts[i] = bytes_read();
            _exit(0);
        }
        OK(read(joined[0], &byte, 1) != 1 || (arguments[1] != STAY && wait_for(child)));
    }
    close(all_joined[1]);
    for (int status; wait(&status) > 0;)
        OK(status);
    close_tracer();
}

/* All open at one moment, define their phases in different orders, and stay until all have opened. */
SCENARIO(open_at_once) {
    const long count = arguments[0];
    atomic_long *arrived = progress(2), *opened = arrived + 1;
    for (long i = 0; i < count; i++) {
        if (fork() != 0)
            continue;
        for (++*arrived; *arrived < count;)
            sched_yield();
        OK(ppaml_tracer_init_from_env(&tracer));
        for (long p = 0; p < 3; p++) {
            char name[] = {'a' + (i + p) % 3, 0};
            OK(ppaml_phase_init(&tracer, &a, name));
            calls(&a, 100 * (name[0] - 'a' + 1));
        }
        for (++*opened; *opened < count;)
            sleep_ms(1);
        close_tracer();
        _exit(0);
    }
    for (long i = 0; i < count; i++) {
        int status;
        EXPECT(wait(&status) > 0 && status == 0);
    }
}

/* Each rank waits for the one before it to have closed the trace. */
SCENARIO(ranks_in_turn) {
    long rank = atol(getenv("OMPI_COMM_WORLD_RANK"));
    atomic_long *closed = progress(1);
    while (*closed < rank)
        sleep_ms(1);
    open_tracer();
    calls(&a, rank + 1);
    close_tracer();
    ++*closed;
}

SCENARIO(slow_rank) {
    open_tracer();
    OK(ppaml_phase_start(&a));
    calls(&c, 1);
    OK(ppaml_phase_start(&b));
    sleep_ms(arguments[0]);
    OK(ppaml_phase_stop(&b) | ppaml_phase_stop(&a));
    close_tracer();
}

static int has_fork_handlers;

static void refused_in_fork_handler(void) { EXPECT(!has_fork_handlers || ppaml_phase_start(&b) == 2); }

static void recorded_in_fork_handler(void) { calls(&c, 1); }

/* Before the library registers its own, so these run while those hold their locks. ThreadSanitizer has not started
 * yet either. */
__attribute__((no_sanitize_thread)) static void register_early(void) {
    pthread_atfork(refused_in_fork_handler, refused_in_fork_handler, refused_in_fork_handler);
}
__attribute__((section(".preinit_array"), used)) static void (*const at_start)(void) = register_early;

SCENARIO(fork_handlers) {
    has_fork_handlers = 1;
    OK(pthread_atfork(recorded_in_fork_handler, recorded_in_fork_handler, recorded_in_fork_handler));
    open_tracer();
    calls(&a, 1);
    pid_t child = fork();
    calls(&a, 1);
    if (child == 0)
        _exit(0);
    OK(wait_for(child));
    EXPECT(ppaml_tracer_done(&tracer) == 1);
}

/* The child has no descriptors to join with, and the parent none to spare. */
SCENARIO(no_descriptors) {
    struct rlimit normal, none;
    open_tracer();
    OK(getrlimit(RLIMIT_NOFILE, &normal));
    none = (struct rlimit){0, normal.rlim_max};
    OK(setrlimit(RLIMIT_NOFILE, &none));
    pid_t child = fork();
    if (child == 0)
        _exit(ppaml_phase_start(&a) != 2 || ppaml_phase_stop(&a) != 2);
    calls(&a, 200000);
    OK(wait_for(child) | setrlimit(RLIMIT_NOFILE, &normal));
    EXPECT(ppaml_tracer_done(&tracer) == 1);
    puts(ppaml_last_error());
}

/* Enough to lock the trace, but not to see whether its writers live. */
SCENARIO(open_with_one_descriptor) {
    int lowest_free = dup(0);
    OK(close(lowest_free));
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free + 1, lowest_free + 1}));
    EXPECT(ppaml_tracer_init_from_env(&tracer) == 2);
    puts(ppaml_last_error());
}
