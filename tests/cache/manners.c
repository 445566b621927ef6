/* Each line marked "reads" makes 1,000 reads, in the phase that it names. */
#include <ppaml/tracer.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ()                                                                                                         \
    for (int i = 0; i < 1000; i++)                                                                                     \
    (void)cell

enum { SPANS = 100 };

static ppaml_span_t spans[SPANS];
static volatile int cell;
static ppaml_tracer_t tracer;
static ppaml_phase_t a, b;

static void *stop_a(void *unused) {
    ppaml_phase_stop(&a);
    return unused;
}

static void *end_spans(void *unused) {
    for (int i = 0; i < SPANS; i++)
        ppaml_span_end(&spans[i]);
    return unused;
}

static void *leave_b_open(void *unused) {
    ppaml_phase_start(&b);
    READ(); /* reads in b */
    return unused;
}

static void on_a_thread(void *(*work)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}

/* Valgrind takes neighbouring code for one line if the numbers agree, whatever the files. So no marked line may have
 * the number of the header's inline function that follows it. Those are lines 49 and 50 of helpers.h, and this comment
 * keeps the marked lines below away from them.
 *
 * A call that is crossed or recursive still leaves each read to the innermost open call.
 */
static void crossing_and_recursion(void) {
    ppaml_phase_start(&a);
    ppaml_phase_start(&a);
    READ(); /* reads in a */
    ppaml_phase_stop(&a);
    READ(); /* reads in a */
    ppaml_phase_start(&b);
    ppaml_phase_stop(&a);
    READ(); /* reads in b */
    ppaml_phase_stop(&b);
    ppaml_phase_stop(&b);
    READ(); /* reads in no phase */
}

static void tasks_and_spans(void) {
    ppaml_span_t span;
    ppaml_task_start(&a, 7);
    READ(); /* reads in a */
    ppaml_span_begin(&b, &span);
    READ(); /* reads in b */
    ppaml_span_end(&span);
    READ(); /* reads in a */
    ppaml_task_stop(&a, 7);
    READ(); /* reads in no phase */
}

static void threads(void) {
    ppaml_phase_start(&a);
    on_a_thread(leave_b_open);
    READ(); /* reads in a */
    on_a_thread(stop_a);
    for (int i = 0; i < SPANS; i++)
        ppaml_span_begin(&a, &spans[i]);
    on_a_thread(end_spans);
    ppaml_phase_start(&b);
    ppaml_phase_stop(&b);
    READ(); /* reads in no phase */
}

static void forking(void) {
    READ(); /* reads in no phase */
    ppaml_phase_start(&a);
    READ(); /* reads in a */
    if (fork() == 0) {
        ppaml_phase_start(&b);
        READ(); /* reads in b */
        ppaml_phase_stop(&b);
        READ(); /* reads in a */
        _exit(0);
    }
    wait(NULL);
    if (vfork() == 0)
        _exit(0);
    wait(NULL);
    READ(); /* reads in a */
}

int main(void) {
    /* It chooses its own base, and its phase has a name that a label must encode. */
    if (ppaml_tracer_init(&tracer, "own") || ppaml_phase_init(&tracer, &a, "a") ||
        ppaml_phase_init(&tracer, &b, "b\n100%"))
        return 1;
    crossing_and_recursion();
    tasks_and_spans();
    forking();
    if (fork() == 0) {
        READ(); /* reads in a */
        raise(SIGTERM);
    }
    wait(NULL);
    ppaml_phase_stop(&a);
    threads();
    ppaml_phase_start(&a);
    READ(); /* reads in a */
    int failed = ppaml_tracer_done(&tracer);
    READ(); /* reads in no phase */
    return failed;
}
