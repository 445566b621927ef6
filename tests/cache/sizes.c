/* sizes N: for each size of access, makes N - 10000 times that many reads, and half as many writes.
 * Built with -DCOUNT=N and -nostartfiles, it runs without the C library's start-up, whose reads vary with the
 * environment. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

typedef int wide __attribute__((vector_size(16)));

#define ACCESS(type)                                                                                                   \
    for (long i = 0; i < count * (long)sizeof(type); i++) {                                                            \
        static volatile type cell;                                                                                     \
        type value = cell;                                                                                             \
        if (i % 2)                                                                                                     \
            cell = value;                                                                                              \
    }

static void make_accesses(long count) {
    ACCESS(uint8_t)
    ACCESS(uint16_t)
    ACCESS(uint32_t)
    ACCESS(uint64_t)
    ACCESS(wide)
}

#ifdef COUNT
void _start(void) {
    static volatile long count = COUNT - 10000;
    make_accesses(count);
    _exit(0);
}
#else
int main(int argc, char **argv) {
    make_accesses(argc > 1 ? atol(argv[1]) - 10000 : 0);
    return 0;
}
#endif
