/* Preloaded to imitate what $FAULT names: a filesystem without locks or mappings, a kill in mid-write, or a crowded
 * core. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int is_fault(const char *name) { return strcmp(getenv("FAULT"), name) == 0; }

int flock(int file, int operation) {
    if (is_fault("no locks"))
        return errno = getenv("ERRNO") ? atoi(getenv("ERRNO")) : ENOSYS, -1;
    return syscall(SYS_flock, file, operation);
}

void *mmap(void *address, size_t len, int protection, int flags, int file, off_t offset) {
    if (is_fault("no mappings") && (flags & MAP_SHARED))
        return errno = ENODEV, MAP_FAILED;
    return (void *)syscall(SYS_mmap, address, len, protection, flags, file, offset);
}

static int (*real_clock)(clockid_t, struct timespec *);

/* A sanitiser's allocator reads the clock, so looking this up at the first reading could happen within `dlsym`. */
__attribute__((constructor)) static void find_clock(void) { real_clock = dlsym(RTLD_NEXT, "clock_gettime"); }

/* The tracer reads a thread's CPU clock by an id below zero, and the program does not. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    if (clock < 0 && is_fault("held up in readings"))
        usleep(10000);
    return real_clock ? real_clock(clock, time) : syscall(SYS_clock_gettime, clock, time);
}

/* Dies in write number $WRITE, after $PERCENT of its bytes. */
ssize_t pwrite64(int file, const void *bytes, size_t len, off64_t offset) {
    static int writes;
    if (is_fault("kill") && __atomic_add_fetch(&writes, 1, __ATOMIC_RELAXED) == atoi(getenv("WRITE"))) {
        syscall(SYS_pwrite64, file, bytes, len * atoi(getenv("PERCENT")) / 100, offset);
        raise(SIGKILL);
    }
    return syscall(SYS_pwrite64, file, bytes, len, offset);
}
