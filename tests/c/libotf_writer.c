/* libotf_writer SEED STREAMS PROCESSES HERTZ short|long plain|compressed: a random trace "t", by libotf itself. */
#include <otf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FUNCTIONS = 20, EVENTS = 6000, MAX_PROCESSES = 64, MAX_DEPTH = 12 };

int main(int argc, char **argv) {
    if (argc != 7)
        return 2;
    srand48(atol(argv[1]));
    uint32_t streams = atoi(argv[2]), processes = atoi(argv[3]);
    OTF_FileManager *manager = OTF_FileManager_open(100);
    OTF_Writer *writer = OTF_Writer_open("t", streams, manager);
    OTF_Writer_setFormat(writer, strcmp(argv[5], "long") ? OTF_WSTREAM_FORMAT_SHORT : OTF_WSTREAM_FORMAT_LONG);
    OTF_Writer_setCompression(writer, strcmp(argv[6], "compressed") ? 0 : 4);
    OTF_Writer_setBufferSizes(writer, 4096);
    OTF_Writer_writeDefTimerResolution(writer, 0, strtoull(argv[4], NULL, 10));
    OTF_Writer_writeDefCounter(writer, 0, 1, "count", OTF_COUNTER_TYPE_ABS, 0, "");
    char name[32];
    for (uint32_t process = 1; process <= processes; process++) {
        uint32_t stream = 1 + process % streams;
        snprintf(name, sizeof name, "rank %u", process);
        OTF_Writer_assignProcess(writer, process, stream);
        OTF_Writer_writeDefProcess(writer, process % 2 ? 0 : stream, process, name, 0);
    }
    /* Some are local to a stream and used by all. "\xe9" is Latin-1. */
    for (uint32_t function = 0; function < FUNCTIONS; function++) {
        snprintf(name, sizeof name, function == 3 ? "caf\xe9" : "f%u", function);
        OTF_Writer_writeDefFunction(writer, function % 5 == 4, function, name, 0, 0);
    }

    static uint32_t stacks[MAX_PROCESSES + 1][MAX_DEPTH], depths[MAX_PROCESSES + 1];
    OTF_KeyValueList *values = OTF_KeyValueList_new();
    uint64_t time = 1000;
    for (int event = 0; event < EVENTS; event++) {
        uint32_t process = 1 + lrand48() % processes, *depth = &depths[process];
        time += lrand48() % 3 * (lrand48() % 500);
        if (event % 7 == 0)
            OTF_KeyValueList_appendInt8(values, 1, -2);
        if (*depth == MAX_DEPTH || (*depth > 0 && lrand48() % 2)) {
            uint32_t function = stacks[process][--*depth];
            OTF_Writer_writeLeaveKV(writer, time, event % 3 ? function : 0, process, 0, values);
        } else {
            uint32_t function = stacks[process][(*depth)++] = lrand48() % FUNCTIONS;
            OTF_Writer_writeEnterKV(writer, time, function, process, 0, values);
        }
        if (event % 50 == 0) {
            OTF_Writer_writeSendMsg(writer, time, process, 1, 0, 7, 64, 0);
            OTF_Writer_writeEventComment(writer, time, process, "E1");
            OTF_Writer_writeCounter(writer, time, process, 1, event);
        }
    }
    for (uint32_t process = 1; process <= processes; process++)
        while (depths[process] > 0)
            OTF_Writer_writeLeave(writer, ++time, stacks[process][--depths[process]], process, 0);
    return !OTF_Writer_close(writer);
}
