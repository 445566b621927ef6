/* sizes N: for each size of access, makes N - 10000 times that many reads, and half as many writes.
 * Arguments of one length cost the same to parse. */
#include <stdint.h>
#include <stdlib.h>

typedef int wide __attribute__((vector_size(16)));

#define ACCESS(type)                                                                                                   \
    for (long i = 0; i < count * (long)sizeof(type); i++) {                                                            \
        static volatile type cell;                                                                                     \
        type value = cell;                                                                                             \
        if (i % 2)                                                                                                     \
            cell = value;                                                                                              \
    }

int main(int argc, char **argv) {
    long count = argc > 1 ? atol(argv[1]) - 10000 : 0;
    ACCESS(uint8_t)
    ACCESS(uint16_t)
    ACCESS(uint32_t)
    ACCESS(uint64_t)
    ACCESS(wide)
    return 0;
}
