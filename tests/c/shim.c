/* Preloaded to imitate what $FAULT names: a filesystem without locks or mappings, or a kill in mid-write. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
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

/* Dies in write number $WRITE, after $PERCENT of its bytes. */
ssize_t pwrite64(int file, const void *bytes, size_t len, off64_t offset) {
    static int writes;
    if (is_fault("kill") && __atomic_add_fetch(&writes, 1, __ATOMIC_RELAXED) == atoi(getenv("WRITE"))) {
        syscall(SYS_pwrite64, file, bytes, len * atoi(getenv("PERCENT")) / 100, offset);
        raise(SIGKILL);
    }
    return syscall(SYS_pwrite64, file, bytes, len, offset);
}
