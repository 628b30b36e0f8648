/* NVRTC's stand-in: builds kernel source into a shared object for the host, cached by a hash of all that goes in. */
#include "sim.h"
#include "translate.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <nvrtc.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define ENTER(needs) SIM_ENTER(needs, NVRTC_ERROR_INTERNAL_ERROR)
#define EXPECT(program) SIM_EXPECT(program, "program", NVRTC_ERROR_INVALID_PROGRAM)
#define MAIN_FILE "program.cu"

/* Run in the folder of the source, with the program's -D options as arguments. */
static const char preprocess[] = "exec '" SIM_COMPILER "' -E -x c++ -std=gnu++17 -w -nostdinc -I. -include '" SIM_SOURCE
                                 "/prelude.cuh' \"$@\" " MAIN_FILE " -o expanded.ii 2>log";
static const char compile[] =
    "exec '" SIM_COMPILER "' -std=gnu++17 -w -O1 -pipe -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -fwrapv "
    "-fno-math-errno -ffp-contract=off -fno-exceptions -fno-asynchronous-unwind-tables -fno-threadsafe-statics "
    "-fno-stack-protector -fsanitize=alignment,bounds -fno-sanitize-recover=all -Wl,-Bsymbolic -nostdlib host.ii -lm "
    "-lgcc -o "
    "module.so 2>log";

struct file {
    char *name, *text;
};

struct _nvrtcProgram {
    struct sim_image *image;
    char *log;
    int file_count;
    struct file files[]; /* the source, then the headers */
};

struct path {
    char text[4096];
};

PRINTF(1) static struct path path_of(const char *format, ...) {
    struct path path;
    va_list values;
    va_start(values, format);
    vsnprintf(path.text, sizeof path.text, format, values);
    va_end(values);
    return path;
}

/* The file's bytes and a zero, after `skip` free ones. Null if there is no such file. */
static char *read_file(struct path path, size_t skip, size_t *bytes) {
    struct stat facts;
    const int file = open(path.text, O_RDONLY | O_CLOEXEC);
    if (file < 0) return NULL;
    const size_t size = fstat(file, &facts) ? 0 : facts.st_size;
    char *text = sim_alloc(skip + size + 1);
    const ssize_t got = read(file, text + skip, size);
    close(file);
    if (bytes) *bytes = got < 0 ? 0 : got;
    return text;
}

static void write_file(struct path path, const char *text) {
    for (char *slash = path.text; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path.text, 0777);
        *slash = '/';
    }
    FILE *file = fopen(path.text, "we");
    if (!file) return;
    fputs(text, file);
    fclose(file);
}

static void write_sources(nvrtcProgram program, const char *folder) {
    for (int i = 0; i < program->file_count; i++)
        write_file(path_of("%s/%s", folder, program->files[i].name), program->files[i].text);
}

/* The compiler gets a clean environment: the test's may preload a sanitizer or name an odd locale. */
static bool run(const char *folder, const char *script, const char *const *options, int count) {
    const char *arguments[256] = {"sh", "-c", script, "sh"};
    const char *search = getenv("PATH");
    struct path variable = path_of("PATH=%s:/usr/bin:/bin", search ? search : "");
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status = -1;
    for (int i = 0, used = 4; i < count && used < COUNT(arguments) - 1; i++)
        if (!strncmp(options[i], "-D", 2)) arguments[used++] = options[i];
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder);
    if (!posix_spawn(&child, "/bin/sh", &actions, NULL, (char **)arguments, (char *[]){variable.text, NULL}))
        while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    posix_spawn_file_actions_destroy(&actions);
    return status == 0;
}

static bool translate_in(const char *folder) {
    char *source = read_file(path_of("%s/expanded.ii", folder), 0, NULL);
    FILE *out = source ? fopen(path_of("%s/host.ii", folder).text, "we") : NULL;
    if (out) translate(source, out);
    free(source);
    return out && !fclose(out);
}

static int remove_one(const char *path, const struct stat *facts, int type, struct FTW *walk) {
    (void)facts, (void)type, (void)walk;
    return remove(path);
}

/* Works in a folder of its own and renames the result, so that tests can run side by side. */
static void build(nvrtcProgram program, const char *const *options, int count, const char *target) {
    struct path work = path_of("%s/build-XXXXXX", sim_cache_folder());
    const char *folder = mkdtemp(work.text);
    if (!folder) return;
    write_sources(program, folder);
    if (run(folder, preprocess, options, count) && translate_in(folder) && run(folder, compile, NULL, 0))
        rename(path_of("%s/module.so", folder).text, target);
    else
        program->log = read_file(path_of("%s/log", folder), 0, NULL);
    nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static uint64_t hash_text(uint64_t hash, const char *text) {
    return sim_hash(hash, text, strlen(text) + 1);
}

static uint64_t hash_program(nvrtcProgram program, const char *const *options, int count) {
    uint64_t hash = hash_text(hash_text(SIM_HASH_START, SIM_TOOLS_HASH), compile);
    for (int i = 0; i < program->file_count; i++)
        hash = hash_text(hash_text(hash, program->files[i].name), program->files[i].text);
    for (int i = 0; i < count; i++)
        if (!strncmp(options[i], "-D", 2)) hash = hash_text(hash, options[i]);
    return hash;
}

static void save_sources(nvrtcProgram program, uint64_t hash, const char *const *options, int count) {
    const char *root = getenv("WICK_SIM_SOURCES");
    if (!root || !*root) return;
    const struct path folder = path_of("%s/%016lx-sm_%d", root, hash, program->image->arch);
    struct path lines = {""};
    for (int i = 0; i < count; i++) lines = path_of("%s%s\n", lines.text, options[i]);
    write_sources(program, folder.text);
    write_file(path_of("%s/options", folder.text), lines.text);
}

/* Old cards are supported whatever the headers' version, unless a test says otherwise. */
static int supported_archs(int *archs) {
    static const int known[] = {50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120};
    int count = 0;
    for (int i = 0; i < COUNT(known); i++) {
        if (known[i] < sim_setting("WICK_SIM_OLDEST_ARCH", 0) || known[i] > sim_setting("WICK_SIM_NEWEST_ARCH", 999))
            continue;
        if (archs) archs[count] = known[i];
        count++;
    }
    return count;
}

static bool read_target(struct sim_image *image, const char *const *options, int count) {
    int archs[32];
    for (int i = 0; i < count; i++) {
        if (strncmp(options[i], "--gpu-architecture=", 19) != 0 && strncmp(options[i], "-arch=", 6) != 0) continue;
        const char *number = strchr(options[i], '_');
        image->arch = number ? (int)strtol(number + 1, NULL, 10) : 0;
        image->is_ptx = strstr(options[i], "=compute_") != NULL;
    }
    for (int i = supported_archs(archs); i--;)
        if (archs[i] == image->arch) return true;
    return false;
}

static nvrtcResult begin_compiling(nvrtcProgram program) {
    ENTER(MAY_FAIL);
    EXPECT(program);
    free(program->image);
    free(program->log);
    program->image = NULL;
    program->log = NULL;
    sim_counters.compiles++;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
    struct sim_image image = {.magic = SIM_IMAGE_MAGIC, .arch = 75, .is_ptx = true};
    const nvrtcResult status = begin_compiling(program);
    if (status) return status;
    if (!read_target(&image, options, count)) {
        program->log = strdup("nvrtc: error: invalid value for --gpu-architecture (-arch)\n");
        return NVRTC_ERROR_INVALID_OPTION;
    }
    const uint64_t hash = hash_program(program, options, count);
    const struct path cached = path_of("%s/%016lx.so", sim_cache_folder(), hash);
    if (access(cached.text, R_OK)) build(program, options, count, cached.text);
    program->image = (struct sim_image *)read_file(cached, sizeof image, &image.bytes);
    if (!program->image) return NVRTC_ERROR_COMPILATION;
    image.hash = sim_hash(SIM_HASH_START, program->image + 1, image.bytes);
    *program->image = image;
    save_sources(program, hash, options, count);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *result, const char *source, const char *name, int header_count,
                               const char *const *headers, const char *const *header_names) {
    ENTER(MAY_FAIL);
    (void)name;
    if (!source || header_count < 0) return NVRTC_ERROR_INVALID_INPUT;
    nvrtcProgram program = sim_new("program", sizeof *program + (header_count + 1) * sizeof(struct file));
    program->file_count = header_count + 1;
    program->files[0] = (struct file){strdup(MAIN_FILE), strdup(source)};
    for (int i = 0; i < header_count; i++)
        program->files[i + 1] = (struct file){strdup(header_names[i]), strdup(headers[i])};
    *result = program;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *handle) {
    ENTER(0);
    nvrtcProgram program = *handle;
    if (!program) return NVRTC_ERROR_INVALID_PROGRAM;
    EXPECT(program);
    for (int i = 0; i < program->file_count; i++) {
        free(program->files[i].name);
        free(program->files[i].text);
    }
    free(program->image);
    free(program->log);
    sim_delete(program);
    *handle = NULL;
    return NVRTC_SUCCESS;
}

/* PTX is the same bytes as a cubin. As in NVRTC, a virtual architecture has no cubin. */
static nvrtcResult hand_out(nvrtcProgram program, bool as_ptx, size_t *size, char *to) {
    ENTER(MAY_FAIL);
    EXPECT(program);
    if (!program->image) return NVRTC_ERROR_INVALID_PROGRAM;
    const size_t bytes = as_ptx || !program->image->is_ptx ? sizeof *program->image + program->image->bytes : 0;
    if (size) *size = bytes;
    if (to) memcpy(to, program->image, bytes);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) {
    return hand_out(program, false, size, NULL);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) {
    return hand_out(program, false, NULL, cubin);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size) {
    return hand_out(program, true, size, NULL);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *ptx) {
    return hand_out(program, true, NULL, ptx);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
    ENTER(0);
    EXPECT(program);
    *size = (program->log ? strlen(program->log) : 0) + 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
    size_t size = 0;
    const nvrtcResult status = nvrtcGetProgramLogSize(program, &size);
    if (!status) memcpy(log, program->log ? program->log : "", size);
    return status;
}

nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = CUDA_VERSION / 1000;
    *minor = CUDA_VERSION % 1000 / 10;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int *count) {
    *count = supported_archs(NULL);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *archs) {
    supported_archs(archs);
    return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult status) {
    switch (status) {
        NAME_CASE(NVRTC_SUCCESS);
        NAME_CASE(NVRTC_ERROR_INVALID_INPUT);
        NAME_CASE(NVRTC_ERROR_INVALID_PROGRAM);
        NAME_CASE(NVRTC_ERROR_INVALID_OPTION);
        NAME_CASE(NVRTC_ERROR_COMPILATION);
    default: return "NVRTC_ERROR_INTERNAL_ERROR";
    }
}
