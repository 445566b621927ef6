/* calls SCENARIO: a program that knows nothing of us. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int in_library(int n);
int in_other_file(int n);

static volatile int sink;
static sigjmp_buf landing;

static int helper(int n) { return sink = n + 1; }

static int fibonacci(int n) { return n < 2 ? helper(n) : fibonacci(n - 1) + fibonacci(n - 2); }

static void *worker(void *unused) {
    fibonacci(15);
    return unused;
}

static void count(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, worker, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    errno = EDOM;
    int sum = fibonacci(18) + in_library(40) + in_other_file(7);
    printf("%d %d\n", sum, errno == EDOM);
}

static void descend(int depth) {
    if (depth == 0)
        siglongjmp(landing, 1);
    if (depth > 0)
        descend(depth - 1);
}

static void recover(void) {
    volatile char larger_frame[4096];
    larger_frame[sink & 1] = 0;
    sink = larger_frame[sink & 1];
}

static void jump(void) {
    for (volatile int i = 0; i < 5; i++) {
        if (sigsetjmp(landing, 1) == 0)
            descend(3);
        usleep(20000);
        recover();
    }
}

static void quit(void) { exit(7); }

static void die(void) { raise(SIGKILL); }

static void forks(void) {
    if (fork() == 0)
        fibonacci(10);
    else
        wait(NULL);
}

static void plugins(char **paths) {
    for (; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_NOW);
        if (chdir("/") != 0)
            abort();
        ((void (*)(void))dlsym(library, "entry"))();
        dlclose(library);
    }
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(void);
    } all[] = {{"count", count}, {"jump", jump}, {"quit", quit}, {"die", die}, {"fork", forks}};
    for (size_t i = 0; argc > 1 && i < sizeof all / sizeof *all; i++)
        if (strcmp(argv[1], all[i].name) == 0)
            all[i].run();
    if (argc > 2)
        plugins(argv + 2);
    return 0;
}
