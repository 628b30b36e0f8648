#include "cuda/library.h"
#include "base/os.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

const char toolkit_folder[] = TOOLKIT;

wick_status library_need(struct library *library) {
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; /* one library may need another */
    pthread_mutex_lock(&lock);
    wick_status status = library->ready ? WICK_OK : library->load(library);
    library->ready = !status;
    pthread_mutex_unlock(&lock);
    return status;
}

int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) : 0;
}

bool same_folder(const char *path, const char *other) {
    return folder_length(path) == folder_length(other) && strncmp(path, other, folder_length(path)) == 0;
}

bool library_try(struct library *library, const char *file, bool only_if_loaded) {
    struct link_map *loaded;
    library->handle = dlopen(file, RTLD_NOW | (only_if_loaded ? RTLD_NOLOAD : 0));
    if (!library->handle || dlinfo(library->handle, RTLD_DI_LINKMAP, &loaded)) return false;
    snprintf(library->path, sizeof library->path, "%s", loaded->l_name);
    return true;
}

bool library_try_beside(struct library *library, const struct library *other, const char *file) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/%s", folder_length(other->path), other->path, file);
    memcpy(library->path, path, sizeof path);
    return library_try(library, path, false);
}

static bool find_under(const char *root, const char *file, char path[PATH_MAX]) {
    static const char *const folders[] = {"/lib64", "/lib", ""};
    for (int i = 0; *root && i < COUNT_OF(folders); i++) {
        snprintf(path, PATH_MAX, "%s%s/%s", root, folders[i], file);
        if (access(path, F_OK) == 0) return true;
    }
    return false;
}

wick_status library_open(struct library *library, const char *stem, int major) {
    char file[64], path[PATH_MAX];
    const char *chosen = os_variable("WICK_CUDA_ROOT");
    snprintf(file, sizeof file, "%s.so.%d", stem, major);
    if (library_try(library, file, true)) return WICK_OK;
    if (library_try(library, find_under(chosen ? chosen : CHOSEN_SET, file, path) ? path : file, false)) return WICK_OK;

    record_error(WICK_DEVICE_ERROR, "%s cannot be loaded (%s); " FETCH_REMEDY, library->name, dlerror());
    bool in_toolkit = !chosen && find_under(toolkit_folder, file, path);
    return in_toolkit && library_try(library, path, false) ? WICK_OK : WICK_DEVICE_ERROR;
}

wick_status library_bind(const struct library *library, const char *const *names, int count, void *table) {
    for (int i = 0; i < count; i++) {
        void *function = dlsym(library->handle, names[i]);
        if (!function)
            return fail(WICK_DEVICE_ERROR, "%s at %s has no function %s; install a newer one", library->name,
                        library->path, names[i]);
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return WICK_OK;
}

struct phrase version_phrase(int version) {
    struct phrase phrase = {"unknown"};
    if (version)
        snprintf(phrase.text, sizeof phrase.text, "%d.%d.%d", version / 10000, version / 100 % 100, version % 100);
    return phrase;
}

struct phrase cuda_phrase(int cuda_version) {
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%d.%d", cuda_version / 1000, cuda_version / 10 % 100);
    return phrase;
}
