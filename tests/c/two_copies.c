/* Loads each library named, and records one phase through all of them at once. */
#include <dlfcn.h>
#include <ppaml/tracer.h>

#define CALL(library, function, ...) ((__typeof__(&function))dlsym(library, #function))(__VA_ARGS__)

int main(int argc, char **argv) {
    void *libraries[argc];
    ppaml_tracer_t tracers[argc];
    ppaml_phase_t phases[argc];
    int failed = 0;
    for (int i = 1; i < argc; i++) {
        libraries[i] = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        failed |= CALL(libraries[i], ppaml_tracer_init_from_env, &tracers[i]);
        failed |= CALL(libraries[i], ppaml_phase_init, &tracers[i], &phases[i], "a");
    }
    failed |= CALL(libraries[1], ppaml_phase_start, &phases[2]) == 0;
    for (int call = 0; call < 1000; call++) {
        for (int i = 1; i < argc; i++) {
            failed |= CALL(libraries[i], ppaml_phase_start, &phases[i]);
            failed |= CALL(libraries[i], ppaml_phase_stop, &phases[i]);
        }
    }
    /* The second tracer is left to the exit hook, which must survive the unloading. */
    failed |= CALL(libraries[1], ppaml_tracer_done, &tracers[1]);
    for (int i = 1; i < argc; i++)
        dlclose(libraries[i]);
    return failed;
}
