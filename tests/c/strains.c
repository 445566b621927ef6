/* strains PHASES WHAT: programs that have made a size budget, or the pairing of calls, take too much. */
#include <fcntl.h>
#include <ppaml/tracer.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { DEPTH = 10 };
static ppaml_phase_t *phases;
static int count;
static pthread_barrier_t all_done;

static void in_turn(long calls) {
    for (long call = 0; call < calls; call++) {
        ppaml_phase_start(&phases[call % count]);
        ppaml_phase_stop(&phases[call % count]);
    }
}

static void on_random_paths(unsigned seed, long paths) {
    while (paths-- > 0) {
        int path[DEPTH];
        for (int level = 0; level < DEPTH; level++)
            ppaml_phase_start(&phases[path[level] = rand_r(&seed) % count]);
        for (int level = DEPTH; level-- > 0;)
            ppaml_phase_stop(&phases[path[level]]);
    }
}

static void *thread(void *seed) {
    on_random_paths((unsigned)(size_t)seed, 4000);
    pthread_barrier_wait(&all_done);
    return NULL;
}

static void on_many_threads(size_t thread_count) {
    pthread_t threads[thread_count];
    pthread_barrier_init(&all_done, NULL, thread_count);
    for (size_t at = 0; at < thread_count; at++)
        pthread_create(&threads[at], NULL, thread, (void *)at);
    for (size_t at = 0; at < thread_count; at++)
        pthread_join(threads[at], NULL);
}

static void after_the_fact(long calls) {
    while (calls-- > 0) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t ns = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
        ppaml_phase_record(&phases[0], "given", PPAML_CLOCK_MONOTONIC, ns, ns, NULL, 0);
    }
}

/* Makes so many calls while no descriptor is free, and then a million more. */
static void without_descriptors(void (*make)(long), long calls, int gives_them_back) {
    int files[64], opened = 0;
    make(1);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
    while ((files[opened] = open("/dev/null", O_RDONLY)) >= 0)
        opened++;
    make(calls - 1);
    while (gives_them_back && opened-- > 0)
        close(files[opened]);
    make(1000000);
}

/* Returns a list of the blocks. */
static void **use_up_memory(size_t smallest) {
    void **blocks = NULL, **block;
    setrlimit(RLIMIT_AS, &(struct rlimit){200 << 20, 200 << 20});
    for (size_t size = 1 << 20; size >= smallest; size /= 4)
        for (; (block = malloc(size)); blocks = block)
            *block = blocks;
    return blocks;
}

static void give_back(void **blocks) {
    for (void **block; (block = blocks); free(block))
        blocks = *block;
}

static void briefly_without_memory(ppaml_tracer_t *tracer) {
    in_turn(5000);
    void **blocks = use_up_memory(1 << 16);
    ppaml_tracer_flush(tracer);
    in_turn(20000);
    give_back(blocks);
    in_turn(100000);
    use_up_memory(1 << 16);
}

static void without_memory(void) {
    on_random_paths(1, 2000);
    void **blocks = use_up_memory(64);
    on_random_paths(2, 100000);
    give_back(blocks);
}

static void stopped_in_order(void) {
    for (int phase = 0; phase < count; phase++)
        ppaml_phase_start(&phases[phase]);
    usleep(20000);
    for (int phase = 0; phase < count; phase++)
        ppaml_phase_stop(&phases[phase]);
}

int main(int argc, char **argv) {
    ppaml_tracer_t tracer;
    if (argc != 3 || ppaml_tracer_init_from_env(&tracer))
        return 2;
    phases = calloc(count = atoi(argv[1]), sizeof *phases);
    for (int phase = 0; phase < count; phase++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", phase);
        ppaml_phase_init(&tracer, &phases[phase], name);
    }
    if (strcmp(argv[2], "paths") == 0)
        on_random_paths(0, 200000);
    else if (strcmp(argv[2], "100 threads") == 0)
        on_many_threads(100);
    else if (strcmp(argv[2], "500 threads") == 0)
        on_many_threads(500);
    else if (strcmp(argv[2], "descriptors") == 0)
        without_descriptors(in_turn, 1000000, 1);
    else if (strcmp(argv[2], "descriptors to the end") == 0)
        without_descriptors(in_turn, 1000000, 0);
    else if (strcmp(argv[2], "descriptors after the fact") == 0)
        without_descriptors(after_the_fact, 1000000, 1);
    else if (strcmp(argv[2], "descriptors briefly") == 0)
        without_descriptors(in_turn, 10000, 1);
    else if (strcmp(argv[2], "memory briefly") == 0)
        briefly_without_memory(&tracer);
    else if (strcmp(argv[2], "memory") == 0)
        without_memory();
    else if (strcmp(argv[2], "in order") == 0)
        stopped_in_order();
    else
        in_turn(atol(argv[2]));
    return ppaml_tracer_done(&tracer) != 0;
}
