/* Threads that work, sleep and compete for a core. They print what their own clocks say. */
#include "driver.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static void work_us(long us) {
    uint64_t until = clock_ns(CLOCK_THREAD_CPUTIME_ID) + us * 1000;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until)
        for (volatile int turn = 0; turn < 2000; turn++) {
        }
}

static void use_one_core(void) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    OK(sched_setaffinity(0, sizeof cores, &cores));
}

static atomic_long worked_ns;

static void *work_and_sleep_in_pieces(void *unused) {
    long pieces = arguments[0];
    OK(ppaml_phase_start(&c));
    uint64_t at_first = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (long piece = 0; piece < pieces; piece++) {
        uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        OK(ppaml_phase_start(&a));
        work_us(200000 / pieces);
        OK(ppaml_phase_stop(&a));
        worked_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
        OK(ppaml_phase_start(&b));
        sleep_ms(100.0 / pieces);
        OK(ppaml_phase_stop(&b));
        for (long call = 0; call < arguments[1]; call++)
            calls(&c, 1);
    }
    fprintf(stderr, "%ld\n", (long)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - at_first));
    OK(ppaml_phase_stop(&c));
    return unused;
}

/* Four threads on one core: within "c", each works 200 ms in "a" and sleeps 100 ms in "b", in so many pieces. Each
 * piece is followed by so many empty calls. Each thread writes its CPU time in "c" to stderr. */
SCENARIO(crowded) {
    use_one_core();
    open_tracer();
    on_threads(4, work_and_sleep_in_pieces);
    printf("%ld\n", (long)worked_ns), fflush(stdout);
    if (arguments[2])
        raise(SIGKILL);
    close_tracer();
}

/* Ten times, "a" and "b" share 2 ms of work, and "a" stops first. Such a stop has its time before the CPU clock is
 * read. */
SCENARIO(crossed_work) {
    open_tracer();
    for (int round = 0; round < 10; round++) {
        OK(ppaml_phase_start(&a) || ppaml_phase_start(&b));
        uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        work_us(2000);
        worked_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
        OK(ppaml_phase_stop(&a) || ppaml_phase_stop(&b));
    }
    printf("%ld\n", (long)worked_ns);
    close_tracer();
}

static atomic_int has_slept;

static void *sleep_and_work(void *unused) {
    OK(ppaml_phase_start(&a));
    sleep_ms(50);
    has_slept = 1;
    work_us(300000);
    return unused;
}

/* Closes the tracer while another thread's call, which has slept for 50 ms, is at work. */
SCENARIO(close_beside_work) {
    open_tracer();
    pthread_t thread = spawn(sleep_and_work, 0);
    while (!has_slept)
        sleep_ms(1);
    close_tracer();
    OK(pthread_join(thread, NULL));
}

/* Waits that are far shorter than the gap that always gets a reading. */
SCENARIO(short_waits) {
    open_tracer();
    OK(prctl(PR_SET_TIMERSLACK, 1));
    for (int round = 0; round < 5000; round++) {
        uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        OK(ppaml_phase_start(&b));
        sleep_ms(0.03);
        OK(ppaml_phase_stop(&b));
        worked_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
        OK(ppaml_phase_start(&a));
        work_us(40);
        OK(ppaml_phase_stop(&a));
    }
    printf("%ld\n", (long)worked_ns);
    close_tracer();
}

/* A short wait in "b", after more calls than the readings that its round earns, and before a gap that gets one. */
SCENARIO(hidden_waits) {
    open_tracer();
    OK(prctl(PR_SET_TIMERSLACK, 1));
    for (int round = 0; round < 1000; round++) {
        for (long call = 0; call < arguments[0]; call++) {
            OK(ppaml_phase_start(&c));
            work_us(8);
            OK(ppaml_phase_stop(&c));
        }
        OK(ppaml_phase_start(&b));
        sleep_ms(0.05);
        OK(ppaml_phase_stop(&b));
        OK(ppaml_phase_start(&a));
        work_us(150);
        OK(ppaml_phase_stop(&a));
    }
    close_tracer();
}

/* Ten children work for 10 ms each in "a", and leave without closing. */
SCENARIO(brief_workers) {
    open_tracer();
    for (int worker = 0; worker < 10; worker++) {
        pid_t child = fork();
        if (child == 0) {
            OK(ppaml_phase_start(&a));
            work_us(10000);
            OK(ppaml_phase_stop(&a));
            _exit(0);
        }
        wait_for(child);
    }
    close_tracer();
}

/* Within "a", a child works for so many microseconds, and perhaps in "b". It prints what the child has used. The calls
 * of "c" around that are enough to outgrow a small budget. */
SCENARIO(work_in_a_child) {
    struct rusage used;
    open_tracer();
    calls(&c, 1);
    OK(ppaml_phase_start(&a));
    if (fork() == 0) {
        OK(arguments[1] && ppaml_phase_start(&b));
        work_us(arguments[0]);
        OK(arguments[1] && (ppaml_phase_stop(&b) || ppaml_tracer_done(&tracer)));
        _exit(0);
    }
    EXPECT(wait4(-1, NULL, 0, &used) > 0);
    OK(ppaml_phase_stop(&a));
    calls(&c, 50000);
    long seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec;
    printf("%ld\n", 1000 * (1000000 * seconds + used.ru_utime.tv_usec + used.ru_stime.tv_usec));
    close_tracer();
}

static void *work_unmarked(void *unused) {
    enum { SIZE = 80 << 20 };
    volatile char *memory = malloc(SIZE);
    for (long at = 0; at < SIZE; at += 4096)
        memory[at] = 1;
    free((void *)memory);
    work_us(200000);
    return unused;
}

/* Another thread does the work of "a", as in BLAS. */
SCENARIO(helped) {
    open_tracer();
    uint64_t before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    OK(ppaml_phase_start(&a));
    on_threads(1, work_unmarked);
    OK(ppaml_phase_stop(&a));
    printf("%llu\n", (unsigned long long)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - before)), fflush(stdout);
    if (arguments[0])
        raise(SIGKILL);
    close_tracer();
}

/* 50 ms of work, and then it is killed after 100 ms of which the trace knows nothing. */
SCENARIO(killed_asleep) {
    open_tracer();
    OK(ppaml_phase_start(&a));
    calls(&c, arguments[0]);
    OK(ppaml_phase_start(&b));
    work_us(50000);
    OK(ppaml_phase_stop(&b));
    sleep_ms(100);
    raise(SIGKILL);
}

static void *stop_b(void *unused) {
    OK(ppaml_phase_stop(&b));
    return unused;
}

static void *start_c(void *unused) {
    OK(ppaml_phase_start(&c));
    return unused;
}

static void *work_in_d(void *unused) {
    ppaml_phase_t d;
    OK(ppaml_phase_init(&tracer, &d, "d"));
    OK(ppaml_phase_start(&d));
    work_us(30000);
    OK(ppaml_phase_stop(&d));
    return unused;
}

/* The main thread sleeps throughout. "a" stays on a lane that it has left, and is open at the close; another thread
 * stops "b"; and the thread that starts "c" ends, and leaves its stream to the one that works in "d". */
SCENARIO(calls_apart_from_their_threads) {
    open_tracer();
    OK(ppaml_phase_start(&a));
    OK(ppaml_tracer_name_lane(&tracer, "renamed"));
    OK(ppaml_phase_start(&b));
    sleep_ms(50);
    on_threads(1, stop_b);
    on_threads(1, start_c);
    on_threads(1, work_in_d);
    OK(ppaml_phase_stop(&c));
    sleep_ms(50);
    close_tracer();
}

/* "a" on a task and on the thread, "b" as a span, and "c" after the fact. */
SCENARIO(calls_without_a_thread) {
    ppaml_span_t span;
    open_tracer();
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    OK(ppaml_task_start(&a, 1));
    OK(ppaml_task_stop(&a, 1));
    OK(ppaml_span_begin(&b, &span));
    OK(ppaml_phase_start(&a));
    work_us(20000);
    OK(ppaml_phase_stop(&a));
    OK(ppaml_span_end(&span));
    for (int call = 0; call < 1000; call++)
        OK(ppaml_phase_record(&c, "past", PPAML_CLOCK_MONOTONIC, start + call * 2000, start + call * 2000 + 1000, NULL,
                              0));
    close_tracer();
}
