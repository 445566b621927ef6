/* With -DPLUGIN, a plugin that holds the static library. Without, a host whose thread unloads it and then ends. */
#include <dlfcn.h>
#include <ppaml/tracer.h>
#include <pthread.h>

#ifdef PLUGIN
int work(void) {
    ppaml_tracer_t tracer;
    ppaml_phase_t phase;
    return ppaml_tracer_init_from_env(&tracer) || ppaml_phase_init(&tracer, &phase, "a") || ppaml_phase_start(&phase) ||
           ppaml_phase_stop(&phase);
}
#else
static void *use(void *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    return ((int (*)(void))dlsym(plugin, "work"))() || dlclose(plugin) ? path : NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    void *failed = argv;
    return pthread_create(&thread, NULL, use, argv[argc - 1]) || pthread_join(thread, &failed) || failed;
}
#endif
