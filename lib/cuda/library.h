/* Opening NVIDIA's libraries at run time. Each error here reads "cause; remedy", which is where the doctor splits it.
 */
#pragma once

#include "base/host.h"

#include <limits.h>

/* One per process, like the file that it stands for. It is never closed. */
struct library {
    const char *name;
    wick_status (*load)(struct library *library); /* opens, binds and checks it */
    bool ready;

    void *handle;
    char path[PATH_MAX]; /* of the file that was found, or empty */
    int version;         /* 10000 major + 100 minor + patch, or 0 if unknown */
};

extern struct library driver_library, nvrtc_library, cublas_library, cudnn_library;

/* Loads the library, unless it is loaded. Any thread may call this. */
wick_status library_need(struct library *library);

/* Opens "STEM.so.MAJOR": the copy that the process already has, or else the one in the chosen set (WICK_CUDA_ROOT, or
 * the build's), on the library path, or in the toolkit that wick was built against, in that order. */
wick_status library_open(struct library *library, const char *stem, int major);

/* Opens one file as dlopen() finds it. With `only_if_loaded`, just looks whether the process has it. */
bool library_try(struct library *library, const char *file, bool only_if_loaded);

/* Opens the file of that name in the folder of another library. */
bool library_try_beside(struct library *library, const struct library *other, const char *file);

/* Fills a table of function pointers, up to the first that is missing. */
wick_status library_bind(const struct library *library, const char *const *names, int count, void *table);

/* Headers rename some functions (cuMemGetInfo is cuMemGetInfo_v2), and the plain name finds an obsolete version. So a
 * name passes through one macro, which expands it, before the next quotes it. */
#define FUNCTION_NAME(name) QUOTED(name),
#define QUOTED(name) #name

#define FETCH_REMEDY "run `./run cuda` to fetch a matching set"

/* "9.19.0", or "13.0" for one of CUDA's own, which count 1000 major + 10 minor. */
struct phrase version_phrase(int version);
struct phrase cuda_phrase(int cuda_version);

/* The toolkit that wick was built against. */
extern const char toolkit_folder[];

/* The length of a path's folder, for "%.*s". */
int folder_length(const char *path);
bool same_folder(const char *path, const char *other);
