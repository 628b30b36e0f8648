/* kernels_nvrtc SOURCES PASSED SHARE SHARES: has the real NVRTC compile one share of the kernels that other tests left
 * in the folder SOURCES. None may warn, or use local memory: wick gives a context no stack, to save the card's memory.
 *
 * A kernel's folder is named after a hash of all its text, so the folder PASSED can remember those that are done. */
#include "support.h"

#include "base/host.h"

#include <glob.h>
#include <nvrtc.h>
#include <string.h>
#include <unistd.h>

static const char *sources, *passed;
static size_t share, shares;

/* The log of ptxas has such a line for each function. */
static bool uses_local_memory(const char *log) {
    for (const char *at = log; (at = strstr(at + 1, " bytes stack frame"));)
        if (strncmp(at - 2, " 0", 2) != 0) return true;
    return false;
}

/* Kernels for the GTX 1050 are compiled for the oldest card that CUDA 13 knows. */
static void compile(const char *folder) {
    size_t bytes;
    char *path = host_format("%s/program.cu", folder), *source = read_file(path, &bytes);
    char *headers = host_format("-I%s", folder);
    const char *options[] = {strstr(folder, "-sm_90") ? "-arch=sm_90" : "-arch=sm_75", headers, "--ptxas-options=-v"};
    nvrtcProgram program;
    assert_int_equal(nvrtcCreateProgram(&program, source, "wick.cu", 0, NULL, NULL), NVRTC_SUCCESS);
    nvrtcResult result = nvrtcCompileProgram(program, COUNT_OF(options), options);
    assert_int_equal(nvrtcGetProgramLogSize(program, &bytes), NVRTC_SUCCESS);
    char *log = NEW(char, bytes + 1);
    assert_int_equal(nvrtcGetProgramLog(program, log), NVRTC_SUCCESS);
    if (result || strstr(log, "warning") || !strstr(log, "stack frame") || uses_local_memory(log))
        fail_msg("%s:\n%s", path, log);
    nvrtcDestroyProgram(&program);
    free(log);
    free(headers);
    free(source);
    free(path);
}

static void every_kernel_compiles_and_stays_in_registers(void **state) {
    (void)state;
    glob_t found;
    char *pattern = host_format("%s/*-sm_*", sources);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = share; i < found.gl_pathc; i += shares) {
        /* Of a kernel that both cards use, only the H100's is compiled. It comes next in the list. */
        const char *folder = found.gl_pathv[i];
        size_t hash_ends = (size_t)(strrchr(folder, '-') - folder);
        if (i + 1 < found.gl_pathc && strncmp(folder, found.gl_pathv[i + 1], hash_ends) == 0) continue;
        char *mark = host_format("%s%s", passed, strrchr(folder, '/'));
        if (access(mark, F_OK) != 0) compile(folder);
        write_file(mark, "", 0);
        free(mark);
    }
    globfree(&found);
    free(pattern);
}

int main(int count, char **words) {
    if (count != 5) return 2;
    sources = words[1];
    passed = words[2];
    share = strtoul(words[3], NULL, 10);
    shares = strtoul(words[4], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_kernel_compiles_and_stays_in_registers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
