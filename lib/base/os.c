#include "base/os.h"
#include "base/host.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

const char *os_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int os_process(void) {
    return getpid();
}

void os_sleep_while(atomic_int *word, int value) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void os_wake_all(atomic_int *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

bool os_is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

size_t os_total_memory(void) {
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

void *os_reserve(size_t bytes) {
    void *at = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return at == MAP_FAILED ? NULL : at;
}

void os_unreserve(void *at, size_t bytes) {
    munmap(at, bytes);
}

bool os_commit(void *at, size_t bytes) {
    return mprotect(at, bytes, PROT_READ | PROT_WRITE) == 0;
}

void os_decommit(void *at, size_t bytes) {
    madvise(at, bytes, MADV_DONTNEED);
    mprotect(at, bytes, PROT_NONE);
}

static wick_status file_error(const char *verb, const char *path, int number) {
    return fail(number == ENOMEM ? WICK_NO_MEMORY : WICK_BAD_FILE, "cannot %s %s: %s", verb, path, strerror(number));
}

static wick_status need_regular(const char *verb, const char *path, const struct stat *facts) {
    if (S_ISREG(facts->st_mode)) return WICK_OK;
    return fail(WICK_BAD_FILE, "cannot %s %s: it is %s", verb, path,
                S_ISDIR(facts->st_mode) ? "a folder" : "not a regular file");
}

wick_status os_open_file(const char *path, FILE **file, size_t *bytes) {
    struct stat facts;
    if (!path || !*path) return fail(WICK_INVALID, "the path to read is empty");
    if (stat(path, &facts)) return file_error("read", path, errno);
    TRY(need_regular("read", path, &facts));
    *bytes = (size_t)facts.st_size;
    *file = fopen(path, "rbe");
    return *file ? WICK_OK : file_error("read", path, errno);
}

/* Gives 0 or an errno. The draft gets the permissions of the file that it will replace, if there is one. */
static int write_draft(FILE *draft, const struct stat *old, void (*write)(FILE *, const void *), const void *content) {
    errno = 0;
    if (old) fchmod(fileno(draft), old->st_mode & ALLPERMS);
    if (write) write(draft, content);
    int error = ferror(draft) || fflush(draft) || fsync(fileno(draft)) ? (errno ? errno : EIO) : 0;
    return fclose(draft) && !error ? errno : error;
}

static int replace(const char *path, const struct stat *old, void (*write)(FILE *, const void *), const void *content) {
    static atomic_uint drafts;
    if (old && access(path, W_OK)) return errno; /* A rename would not mind that the file is read-only. */

    char *draft_path = host_format("%s.%d-%u.part", path, getpid(), drafts++);
    if (!draft_path) return ENOMEM;
    unlink(draft_path); /* left by a killed process that had our number */
    FILE *draft = fopen(draft_path, "wbxe");
    int error = draft ? write_draft(draft, old, write, content) : errno;
    if (write && !error && rename(draft_path, path)) error = errno;
    if (!write || error) unlink(draft_path);
    free(draft_path);
    return error;
}

wick_status os_replace_file(const char *path, void (*write)(FILE *file, const void *content), const void *content) {
    struct stat facts;
    if (!path || !*path) return fail(WICK_INVALID, "the path to write is empty");
    const struct stat *old = stat(path, &facts) ? NULL : &facts;
    if (old) TRY(need_regular("write", path, old));

    char *resolved = old ? realpath(path, NULL) : NULL; /* so that a link keeps pointing at the file */
    int error = old && !resolved ? errno : replace(old ? resolved : path, old, write, content);
    free(resolved);
    return error ? file_error("write", path, error) : WICK_OK;
}
