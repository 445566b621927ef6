/* count_otf2 ANCHOR: counts an archive's calls through the reference library, one location after another. */
#include <otf2/otf2.h>
#include <stdio.h>

static OTF2_CallbackCode count(OTF2_LocationRef location, OTF2_TimeStamp time, uint64_t position, void *calls,
                               OTF2_AttributeList *attributes, OTF2_RegionRef region) {
    (void)location, (void)time, (void)position, (void)attributes, (void)region;
    ++*(uint64_t *)calls;
    return OTF2_CALLBACK_SUCCESS;
}

int main(int argc, char **argv) {
    uint64_t calls = 0, locations, events;
    OTF2_Reader *reader = argc == 2 ? OTF2_Reader_Open(argv[1]) : NULL;
    if (!reader || OTF2_Reader_SetSerialCollectiveCallbacks(reader) ||
        OTF2_Reader_GetNumberOfLocations(reader, &locations))
        return 1;
    for (uint64_t id = 0; id < locations; id++)
        OTF2_Reader_SelectLocation(reader, id);
    OTF2_Reader_OpenEvtFiles(reader);
    OTF2_EvtReaderCallbacks *callbacks = OTF2_EvtReaderCallbacks_New();
    OTF2_EvtReaderCallbacks_SetEnterCallback(callbacks, count);
    for (uint64_t id = 0; id < locations; id++) {
        OTF2_EvtReader *location = OTF2_Reader_GetEvtReader(reader, id);
        if (!location || OTF2_Reader_RegisterEvtCallbacks(reader, location, callbacks, &calls) ||
            OTF2_Reader_ReadAllLocalEvents(reader, location, &events))
            return 1;
        OTF2_Reader_CloseEvtReader(reader, location);
    }
    printf("%llu\n", (unsigned long long)calls);
    return OTF2_Reader_Close(reader) || calls == 0;
}
