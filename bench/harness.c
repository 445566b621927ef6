#include "harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

long calls;
uint64_t *pauses;
enum shape shape;
static uint64_t started, state = 1;
static long work_steps = 10000;
/* From FENCES: the work overlaps with nothing before or after it. */
static int has_fences;
/* With USUAL_BLOCK set, what the calls have added to each block. Few blocks have a drain, so the median has none. */
static uint64_t *added, block_began;
static long blocks;

static inline void fence(void) {
#if defined(__x86_64__)
    __asm__ volatile("lfence" ::: "memory");
#else
    __asm__ volatile("isb" ::: "memory");
#endif
}

/* Each step waits for the one before, as in a sampler's arithmetic. */
__attribute__((noinline)) void work(void) {
    uint64_t value = state;
    if (has_fences)
        fence();
    for (long step = work_steps; step > 0; step--) {
        value = value * 6364136223846793005u + 1;
        __asm__ volatile("" : "+r"(value));
    }
    state = value;
    if (has_fences)
        fence();
}

static void make_work_a_microsecond(void) {
    uint64_t least = UINT64_MAX;
    for (int round = 0; round < 200; round++) {
        uint64_t before = monotonic_ns();
        work();
        uint64_t took = monotonic_ns() - before;
        least = took < least ? took : least;
    }
    work_steps = work_steps * 1000 / least + 1;
}

void restart_case(void) { started = block_began = monotonic_ns(); }

void discount_block(void) {
    uint64_t before = monotonic_ns();
    for (int call = 0; call < BLOCK; call++) {
        work();
        work();
    }
    uint64_t after = monotonic_ns();
    started += 2 * (after - before);
    if (added)
        added[blocks++] = (before - block_began) - (after - before);
    block_began = after;
}

void begin_case(const char *count) {
    const char *name = getenv("SHAPE");
    calls = atol(count);
    shape = !name ? ONE : strcmp(name, "spaced") == 0 ? SPACED : MANY;
    has_fences = getenv("FENCES") != NULL;
    if (getenv("USUAL_BLOCK"))
        added = calloc(calls / BLOCK + 1, sizeof *added);
    if (shape == SPACED)
        make_work_a_microsecond();
    if (getenv("PAUSES"))
        pauses = memset(malloc(calls * sizeof *pauses), 1, calls * sizeof *pauses);
    started = monotonic_ns();
}

/* getrusage would include the process that forked this one. */
static long peak_kib(void) {
    char line[256];
    long peak = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        sscanf(line, "VmHWM: %ld", &peak);
    return peak;
}

static int ascending(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

void end_case(void) {
    int64_t elapsed = monotonic_ns() - started;
    if (added) {
        qsort(added, blocks, sizeof *added, ascending);
        elapsed = (int64_t)added[blocks / 2] * blocks;
    }
    if (!pauses) {
        printf("%" PRId64 " %ld\n", elapsed, peak_kib());
        return;
    }
    qsort(pauses, calls, sizeof *pauses, ascending);
    printf("%" PRIu64 " %" PRIu64 "\n", pauses[calls - calls / 1000 - 1], pauses[calls - 1]);
}
