#include "base/os.h"
#include "base/host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double os_seconds(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double os_busy_seconds(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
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

void os_pause(double seconds) {
    if (seconds > 0)
        usleep((useconds_t)(seconds * 1e6));
    else
        sched_yield();
}

void os_machine_name(char *name, size_t bytes) {
    memset(name, 0, bytes);
    gethostname(name, bytes - 1);
}

int os_cores(void) {
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

bool os_exists(const char *path) {
    return access(path, F_OK) == 0;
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

/* A draft has a fixed name, so one that a killed process left is taken over by the next save. Saves that meet take
 * turns by its lock, and one that has waited finds the draft renamed and starts another. NULL leaves an errno. */
static FILE *open_draft(const char *path) {
    for (;;) {
        struct stat mine, named;
        int draft = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, DEFFILEMODE);
        if (draft < 0) return NULL;
        while (flock(draft, LOCK_EX) && errno == EINTR) continue;
        bool is_stale = !fstat(draft, &mine) && (lstat(path, &named) || named.st_ino != mine.st_ino);
        FILE *file = is_stale || ftruncate(draft, 0) ? NULL : fdopen(draft, "wb");
        if (file) return file;
        int error = errno;
        close(draft);
        if (is_stale) continue;
        unlink(path);
        errno = error;
        return NULL;
    }
}

/* Gives 0 or an errno. The draft gets the permissions of the file that it will replace, if there is one. */
static int write_draft(FILE *draft, const struct stat *old, void (*write)(FILE *, const void *), const void *content) {
    if (old) fchmod(fileno(draft), old->st_mode & ALLPERMS);
    errno = 0;
    if (write) write(draft, content);
    return ferror(draft) || fflush(draft) || fsync(fileno(draft)) ? (errno ? errno : EIO) : 0;
}

static int replace(const char *path, const struct stat *old, void (*write)(FILE *, const void *), const void *content) {
    if (old && access(path, W_OK)) return errno; /* A rename would not mind that the file is read-only. */

    char *draft_path = host_format("%s.part", path);
    if (!draft_path) return ENOMEM;
    FILE *draft = open_draft(draft_path);
    int error = draft ? write_draft(draft, old, write, content) : errno;
    if (draft) {
        if (write && !error && rename(draft_path, path)) error = errno;
        if (!write || error) unlink(draft_path);
        flock(fileno(draft), LOCK_UN); /* closing would not, if a forked child has the file open too */
        fclose(draft);
    }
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
