/* The writers that ppamltracer is compared with. */
#include "harness.h"

#include <otf.h>
#include <otf2/otf2.h>
#include <stdlib.h>

static void require(int succeeded) {
    if (!succeeded)
        abort();
}

/* What ppamltracer 0.2.1 does for a call. */
void libotf_calls(void) {
    OTF_FileManager *manager = OTF_FileManager_open(100);
    OTF_Writer *writer = OTF_Writer_open("trace", 1, manager);
    require(writer != NULL);
    OTF_Writer_writeDefTimerResolution(writer, 0, 1000000);
    OTF_Writer_writeDefProcess(writer, 0, 1, "main", 0);
    OTF_Writer_writeDefFunction(writer, 0, 1, "step", 0, 0);
    CALLS(require(OTF_Writer_writeEnter(writer, monotonic_ns() / 1000, phase + 1, 1, 0)),
          require(OTF_Writer_writeLeave(writer, monotonic_ns() / 1000, phase + 1, 1, 0)))
    require(OTF_Writer_close(writer));
    OTF_FileManager_close(manager);
}

enum { CHUNK_BYTES = 1 << 20 };

/* Refusing a second chunk makes OTF2 flush the first and use it again. */
static void *allocate(void *user, OTF2_FileType type, OTF2_LocationRef location, void **in_use, uint64_t size) {
    static char chunk[CHUNK_BYTES];
    (void)user, (void)location;
    if (*in_use)
        return NULL;
    return *in_use = type == OTF2_FILETYPE_EVENTS ? chunk : malloc(size);
}

static void release(void *user, OTF2_FileType type, OTF2_LocationRef location, void **in_use, bool final) {
    (void)user, (void)location, (void) final;
    if (type != OTF2_FILETYPE_EVENTS)
        free(*in_use);
    *in_use = NULL;
}

static OTF2_FlushType flush(void *user, OTF2_FileType type, OTF2_LocationRef location, void *caller, bool final) {
    (void)user, (void)type, (void)location, (void)caller, (void) final;
    return OTF2_FLUSH;
}

void otf2_calls(void) {
    static const OTF2_FlushCallbacks flushing = {flush, NULL};
    static const OTF2_MemoryCallbacks memory = {allocate, release};
    OTF2_Archive *archive = OTF2_Archive_Open("archive", "trace", OTF2_FILEMODE_WRITE, CHUNK_BYTES, CHUNK_BYTES,
                                              OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    require(archive != NULL);
    OTF2_Archive_SetFlushCallbacks(archive, &flushing, NULL);
    OTF2_Archive_SetMemoryCallbacks(archive, &memory, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(archive);
    OTF2_Archive_OpenEvtFiles(archive);
    OTF2_EvtWriter *writer = OTF2_Archive_GetEvtWriter(archive, 0);
    CALLS(require(OTF2_EvtWriter_Enter(writer, NULL, cycles(), phase) == OTF2_SUCCESS),
          require(OTF2_EvtWriter_Leave(writer, NULL, cycles(), phase) == OTF2_SUCCESS))
    OTF2_Archive_CloseEvtWriter(archive, writer);
    OTF2_Archive_CloseEvtFiles(archive);
    require(OTF2_Archive_Close(archive) == OTF2_SUCCESS);
}
