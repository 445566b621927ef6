/* matrix [CALLS] [nested|threads]: walks a matrix by rows in one phase and by columns in another, through one function.
 * Both make the same reads. A cache line holds 16 cells of a row, so the columns miss 16 times as often. */
#include <ppaml/tracer.h>
#include <pthread.h>

enum { SIDE = 1024, CELLS_PER_CALL = 32 };

typedef struct {
    ppaml_phase_t phase;
    long along, across, first;
} walk;

/* The walks start half a matrix apart, so that neither warms the cache for the other. */
static _Alignas(64) int cells[SIDE * SIDE];
static walk rows = {.along = 1, .across = SIDE, .first = SIDE * SIDE / 2}, columns = {.along = SIDE, .across = 1};
static long calls = 200;

__attribute__((noinline)) static void read_cells(const volatile int *cell, long stride) {
    for (int i = 0; i < CELLS_PER_CALL; i++, cell += stride)
        (void)*cell;
}

static const int *start_of(const walk *w, long number) {
    long done = (w->first + number * CELLS_PER_CALL) % (SIDE * SIDE);
    return &cells[done / SIDE * w->across + done % SIDE * w->along];
}

static void step(walk *w, long number) {
    ppaml_phase_start(&w->phase);
    read_cells(start_of(w, number), w->along);
    ppaml_phase_stop(&w->phase);
}

static void *all_steps(void *w) {
    for (long number = 0; number < calls / 2; number++)
        step(w, number);
    return NULL;
}

/* Each call by rows has a call by columns in its middle. */
static void nested_steps(void) {
    for (long number = 0; number < calls / 2; number++) {
        ppaml_phase_start(&rows.phase);
        step(&columns, number);
        read_cells(start_of(&rows, number), rows.along);
        ppaml_phase_stop(&rows.phase);
    }
}

int main(int argc, char **argv) {
    ppaml_tracer_t tracer;
    if (ppaml_tracer_init_from_env(&tracer) || PPAML_PHASE_INIT(&tracer, &rows.phase, "rows") ||
        PPAML_PHASE_INIT(&tracer, &columns.phase, "columns")) {
        fprintf(stderr, "tracing failed: %s\n", ppaml_last_error());
        return 1;
    }
    calls = argc > 1 ? atol(argv[1]) : calls;
    const char *manner = argc > 2 ? argv[2] : "";
    pthread_t other;
    if (strcmp(manner, "nested") == 0) {
        nested_steps();
    } else if (strcmp(manner, "threads") == 0 && pthread_create(&other, NULL, all_steps, &columns) == 0) {
        all_steps(&rows);
        pthread_join(other, NULL);
    } else {
        all_steps(&rows);
        all_steps(&columns);
    }
    return ppaml_tracer_done(&tracer);
}
