#include "cuda/compiler.h"
#include "cuda/cache.h"
#include "cuda/library.h"

#include <nvrtc.h>
#include <pthread.h>

/* The headers that a source may include. The build writes them into embedded.c. */
extern const char *const embedded_names[], *const embedded_texts[];
extern const int embedded_count;

/* ---- NVRTC ---- */

#define NVRTC_FUNCTIONS(F)       \
    F(nvrtcVersion)              \
    F(nvrtcGetErrorString)       \
    F(nvrtcGetNumSupportedArchs) \
    F(nvrtcGetSupportedArchs)    \
    F(nvrtcCreateProgram)        \
    F(nvrtcDestroyProgram)       \
    F(nvrtcCompileProgram)       \
    F(nvrtcGetProgramLogSize)    \
    F(nvrtcGetProgramLog)        \
    F(nvrtcGetCUBINSize)         \
    F(nvrtcGetCUBIN)             \
    F(nvrtcGetPTXSize)           \
    F(nvrtcGetPTX)

static struct { NVRTC_FUNCTIONS(FUNCTION_POINTER) } nvrtc;

static wick_status nvrtc_status(nvrtcResult result) {
    if (result == NVRTC_SUCCESS) return WICK_OK;
    return fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? WICK_NO_MEMORY : WICK_DEVICE_ERROR, "NVRTC at %s gave %s",
                nvrtc_library.path, nvrtc.nvrtcGetErrorString(result));
}

static wick_status load_nvrtc(struct library *library) {
    static const char *const names[] = {NVRTC_FUNCTIONS(FUNCTION_NAME)};
    int major = 0, minor = 0;
    TRY(library_open(library, "libnvrtc", CUDA_MAJOR));
    TRY(library_bind(library, names, COUNT_OF(names), &nvrtc));
    TRY(nvrtc_status(nvrtc.nvrtcVersion(&major, &minor)));
    library->version = major * 10000 + minor * 100;

    /* NVRTC asks for this by name alone, which finds it off the library path only if it is loaded already. */
    struct library builtins = {0};
    char file[64];
    snprintf(file, sizeof file, "libnvrtc-builtins.so.%d.%d", major, minor);
    library_try_beside(&builtins, library, file);
    return WICK_OK;
}

struct library nvrtc_library = {.name = "NVRTC", .load = load_nvrtc};

wick_status compiler_target(int capability, int *target) {
    int count = 0;
    TRY(library_need(&nvrtc_library));
    TRY(nvrtc_status(nvrtc.nvrtcGetNumSupportedArchs(&count)));
    int *known = NEW(int, count);
    if (!known) return failure();
    wick_status status = nvrtc_status(nvrtc.nvrtcGetSupportedArchs(known));
    *target = 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= capability) *target = MAX(*target, known[i]);
    free(known);
    return status;
}

static wick_status add_log(nvrtcProgram program) {
    size_t bytes = 0;
    char *log = nvrtc.nvrtcGetProgramLogSize(program, &bytes) ? NULL : NEW(char, bytes + 1);
    if (log && !nvrtc.nvrtcGetProgramLog(program, log)) record_error(failure(), "%s: %s", wick_error(), log);
    free(log);
    return failure();
}

/* For a card that is newer than NVRTC, the image is PTX, which the driver finishes. */
static wick_status build(nvrtcProgram program, int target, bool as_ptx, char **image, size_t *bytes) {
    char option[48];
    snprintf(option, sizeof option, "--gpu-architecture=%s_%d", as_ptx ? "compute" : "sm", target);
    if (nvrtc_status(nvrtc.nvrtcCompileProgram(program, 1, (const char *[]){option}))) return add_log(program);
    TRY(nvrtc_status((as_ptx ? nvrtc.nvrtcGetPTXSize : nvrtc.nvrtcGetCUBINSize)(program, bytes)));
    *image = NEW(char, *bytes);
    if (!*image) return failure();
    wick_status status = nvrtc_status((as_ptx ? nvrtc.nvrtcGetPTX : nvrtc.nvrtcGetCUBIN)(program, *image));
    if (status) free(*image);
    return status;
}

wick_status compile_image(const char *source, int capability, char **image, size_t *bytes) {
    nvrtcProgram program = NULL;
    int target = 0;
    TRY(compiler_target(capability, &target));
    if (!target) return fail(WICK_DEVICE_ERROR, "NVRTC at %s cannot compile for sm_%d", nvrtc_library.path, capability);
    TRY(nvrtc_status(
        nvrtc.nvrtcCreateProgram(&program, source, "wick.cu", embedded_count, embedded_texts, embedded_names)));
    wick_status status = build(program, target, target != capability, image, bytes);
    nvrtc.nvrtcDestroyProgram(&program);
    return status;
}

/* ---- Modules ---- */

enum { IDLE_MODULES = 16 };

struct module {
    struct module *next;
    uint64_t key;
    int users;
    CUmodule loaded;
};

struct modules {
    pthread_mutex_t lock;
    uint64_t setting;      /* a hash of what goes into every image beside its source and the card */
    struct module *latest; /* a list, from the one asked for last */
};

struct modules *modules_new(void) {
    struct modules *modules = NEW(struct modules, 1);
    if (!modules) return NULL;
    pthread_mutex_init(&modules->lock, NULL);
    modules->setting = hash_text(nvrtc_library.version, nvrtc_library.path);
    for (int i = 0; i < embedded_count; i++) modules->setting = hash_text(modules->setting, embedded_texts[i]);
    return modules;
}

/* Gives the rest of the list. */
static struct module *drop_module(struct module *module, bool in_context) {
    struct module *next = module->next;
    if (in_context) driver.cuModuleUnload(module->loaded);
    free(module);
    return next;
}

void modules_free(struct modules *modules, bool in_context) {
    if (!modules) return;
    for (struct module *rest = modules->latest; rest;) rest = drop_module(rest, in_context);
    pthread_mutex_destroy(&modules->lock);
    free(modules);
}

static wick_status load_module(struct card *card, const char *source, struct module *module) {
    const char *folder = card->device->settings.cache;
    size_t bytes = 0;
    char *cached = cache_read(folder, module->key, &bytes), *image = NULL;
    bool loaded = cached && !driver.cuModuleLoadData(&module->loaded, cached);
    free(cached);
    if (loaded) return WICK_OK;

    TRY(compile_image(source, card->capability, &image, &bytes));
    cache_write(folder, module->key, image, bytes);
    wick_status status = CU(cuModuleLoadData, &module->loaded, image);
    free(image);
    return status == WICK_NO_MEMORY ? card_full(card, "loading wick's kernels", round_up(bytes, WICK_MIB(2))) : status;
}

/* Takes the module out of the list, or makes it. */
static struct module *find_module(struct card *card, const char *source) {
    uint64_t key = hash_text(hash_bytes(card->modules->setting, &card->capability, sizeof card->capability), source);
    for (struct module **link = &card->modules->latest; *link; link = &(*link)->next) {
        struct module *module = *link;
        if (module->key != key) continue;
        *link = module->next;
        return module;
    }
    struct module *module = NEW(struct module, 1);
    if (!module) return NULL;
    module->key = key;
    if (!load_module(card, source, module)) return module;
    free(module);
    return NULL;
}

wick_status module_get(struct card *card, const char *source, struct module **module) {
    struct modules *modules = card->modules;
    pthread_mutex_lock(&modules->lock);
    struct module *found = *module = find_module(card, source);
    if (found) {
        found->users++;
        found->next = modules->latest;
        modules->latest = found;
    }
    pthread_mutex_unlock(&modules->lock);
    return found ? WICK_OK : failure();
}

void module_release(struct card *card, struct module *module) {
    if (!module) return;
    pthread_mutex_lock(&card->modules->lock);
    module->users--;
    int idle = 0;
    for (struct module **link = &card->modules->latest; *link;)
        if ((*link)->users == 0 && ++idle > IDLE_MODULES)
            *link = drop_module(*link, true);
        else
            link = &(*link)->next;
    pthread_mutex_unlock(&card->modules->lock);
}

wick_status module_kernel(const struct module *module, const char *name, CUfunction *kernel) {
    return CU(cuModuleGetFunction, kernel, module->loaded, name) ? fail_in("kernel %s", name) : WICK_OK;
}
