/* unusual SCENARIO [NUMBER]: forks, small stacks, signal handlers, coroutines and ways out. It knows nothing of us. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define UNSEEN __attribute__((no_instrument_function))

static long number;
static volatile long sink;

static void leaf(void) { sink++; }

static void nap(void) { usleep(20000); }

UNSEEN static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static atomic_int stage;

UNSEEN static int hold_the_lock(struct dl_phdr_info *library, size_t size, void *unused) {
    for (stage = 1; stage == 1;)
        usleep(100);
    return library || size || unused;
}

UNSEEN static void *visit_libraries(void *unused) { return dl_iterate_phdr(hold_the_lock, NULL), unused; }

static void only_in_child(void) {}

/* Another thread has the loader's lock at the fork, so in the child it stays taken. */
static void fork_under_the_loaders_lock(void) {
    pthread_t thread;
    int status;
    pthread_create(&thread, NULL, visit_libraries, NULL);
    while (stage == 0)
        usleep(100);
    if (fork() == 0)
        alarm(20), only_in_child(), _exit(0);
    stage = 2;
    wait(&status);
    exit(status != 0);
}

static void *many_leaves(void *unused) {
    for (long call = 0; call < 300000; call++)
        leaf();
    return unused;
}

static void small_thread(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    if (pthread_create(&thread, &attributes, many_leaves, NULL) || pthread_join(thread, NULL))
        abort();
}

/* It has a page below it that faults. */
UNSEEN static stack_t guarded_stack(size_t size) {
    size_t page = getpagesize();
    char *start = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start, page, PROT_NONE);
    return (stack_t){.ss_sp = start + page, .ss_size = size};
}

static void leaves_in_handler(int unused) { many_leaves(&unused); }

static void small_signal_stack(void) {
    stack_t stack = guarded_stack(sysconf(_SC_MINSIGSTKSZ) + 4096);
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = leaves_in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static ucontext_t scheduler, coroutines[2];

UNSEEN static void prepare(ucontext_t *context, size_t stack_size) {
    getcontext(context);
    context->uc_stack = guarded_stack(stack_size);
    context->uc_link = &scheduler;
}

static void small_coroutine(void) {
    prepare(coroutines, 4096);
    makecontext(coroutines, (void (*)(void))many_leaves, 1, NULL);
    swapcontext(&scheduler, coroutines);
}

static void yield(int self) { swapcontext(&coroutines[self], &scheduler); }

/* It has more arguments than fit in registers. */
static void particle(int self, int a, int b, int c, int d, int e, int f) {
    if (a + b + c + d + e + f != 21)
        abort();
    for (int step = 0; step < 3; step++)
        leaf(), yield(self);
}

UNSEEN static void unseen_particle(int self, int a, int b, int c, int d, int e, int f) {
    particle(self, a, b, c, d, e, f);
}

/* Two particles take turns, and only the scheduler sleeps: eight times in "nap", and then once by itself. */
static void take_turns(void) {
    for (volatile int self = 0; self < 2; self++) {
        prepare(&coroutines[self], 1 << 16);
        makecontext(&coroutines[self], (void (*)(void))(self ? particle : unseen_particle), 7, self, 1, 2, 3, 4, 5, 6);
    }
    for (volatile int turn = 0; turn < 8; turn++) {
        swapcontext(&scheduler, &coroutines[turn % 2]);
        if (turn == 7)
            usleep(20000);
        nap();
    }
}

static void give_up(void) { pthread_exit(NULL); }

static void *chain(void *unused) { return give_up(), unused; }

/* It prints the time for which the threads lived. */
static void threads_that_exit(void) {
    long start = now_ns();
    for (int round = 0; round < 3; round++) {
        pthread_t thread;
        pthread_create(&thread, NULL, chain, NULL);
        pthread_join(thread, NULL);
    }
    printf("%ld\n", now_ns() - start);
    nap();
}

static atomic_long signals, handlers_ns;
static sigjmp_buf landing;

static void within_handler(void) {
    long start = now_ns();
    while (now_ns() < start + 20000) {
    }
    handlers_ns += 20000;
}

static void on_signal(int unused) {
    signals += unused != 0;
    within_handler();
}

static void jump_away(int unused) {
    signals += unused != 0;
    siglongjmp(landing, 1);
}

static void leave_for_good(int unused) { number ? _exit(unused - SIGALRM) : exit(0); }

UNSEEN static void ring(void (*handler)(int), long period_us) {
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, period_us}, {0, 500}}, NULL);
}

/* Nearly all of its time is in the hooks. With NUMBER, a second signal interrupts the first one's handler too. */
static void interrupted(void) {
    signal(SIGPROF, on_signal);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, number}, {0, number}}, NULL);
    ring(on_signal, 300);
    long leaves = 0;
    for (; signals < 1000; leaves++)
        leaf();
    signal(SIGALRM, SIG_IGN), signal(SIGPROF, SIG_IGN);
    printf("%ld %ld %ld\n", (long)signals, leaves, (long)handlers_ns);
}

static void time_out(void) {
    sigsetjmp(landing, 1);
    if (signals < 200)
        for (ring(jump_away, 0);;)
            leaf();
    nap();
}

static void exit_in_handler(void) {
    for (ring(leave_for_good, 0);;)
        leaf();
}

static void replace_self(void) { execl("/bin/sleep", "sleep", "0.2", NULL); }

static void fail_to_exec(void) {
    execl("/nonexistent", "nothing", NULL);
    leaf();
    raise(SIGKILL);
}

static void raise_error(void) { siglongjmp(landing, 1); }

static void evaluate(void) { raise_error(); }

/* As an interpreter that is not instrumented does around an extension that is. */
UNSEEN static void catch_errors(void) {
    for (volatile int round = 0; round < 3; round++) {
        if (!sigsetjmp(landing, 0))
            evaluate();
        nap();
    }
}

static void jump_through_a_copy(void) {
    sigjmp_buf own;
    if (!sigsetjmp(own, 0)) {
        memcpy(landing, own, sizeof own);
        evaluate();
    }
    nap();
}

static void after_main(void) {}

static void *outlive_main(void *main_thread) {
    pthread_join((pthread_t)main_thread, NULL);
    dlclose(dlopen("libm.so.6", RTLD_NOW));
    return after_main(), leaf(), NULL;
}

static void end_main_first(void) {
    pthread_t thread;
    leaf();
    pthread_create(&thread, NULL, outlive_main, (void *)pthread_self());
    pthread_exit(NULL);
}

/* The handler's stack lies within that of the thread, and so above the event that it interrupts. */
static void signal_stack_in_a_frame(void) {
    char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    long leaves = 0;
    for (; signals < 1000; leaves++)
        leaf();
    signal(SIGALRM, SIG_IGN);
    printf("%ld %ld\n", (long)signals, leaves);
}

static void *run_until_cancelled(void *unused) {
    for (pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);;)
        leaf();
    return unused;
}

static void cancel_at_once(void) {
    for (int round = 0; round < 100; round++) {
        pthread_t thread;
        pthread_create(&thread, NULL, run_until_cancelled, NULL);
        usleep(2000);
        pthread_cancel(thread), pthread_join(thread, NULL);
    }
}

static void raw_fork(void) {
    int is_child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0;
    for (int call = 0; call < 100000; call++)
        is_child ? only_in_child() : leaf();
    is_child ? _exit(0) : (void)wait(NULL);
}

static void become_true(void) { execl("/bin/true", "true", NULL), _exit(1); }

static void virtual_fork(void) {
    if (vfork() == 0)
        become_true();
    wait(NULL), usleep(200000);
}

static void quit_quickly(void) { usleep(20000), quick_exit(0); }

#define SCENARIO(name)                                                                                                 \
    { #name, name }

UNSEEN int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(void);
    } all[] = {SCENARIO(fork_under_the_loaders_lock),
               SCENARIO(small_thread),
               SCENARIO(small_signal_stack),
               SCENARIO(small_coroutine),
               SCENARIO(take_turns),
               SCENARIO(threads_that_exit),
               SCENARIO(interrupted),
               SCENARIO(time_out),
               SCENARIO(exit_in_handler),
               SCENARIO(replace_self),
               SCENARIO(fail_to_exec),
               SCENARIO(jump_through_a_copy),
               SCENARIO(end_main_first),
               SCENARIO(signal_stack_in_a_frame),
               SCENARIO(cancel_at_once),
               SCENARIO(raw_fork),
               SCENARIO(virtual_fork),
               SCENARIO(quit_quickly),
               SCENARIO(catch_errors)};
    number = argc > 2 ? atol(argv[2]) : 0;
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (strcmp(argv[1], all[i].name) == 0)
            return all[i].run(), 0;
    return 2;
}
