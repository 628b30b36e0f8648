#include "failing_host.h"

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The allocator behind this one is a sanitizer's if there is one, and otherwise glibc's. */
#define BEHIND(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)
extern void __libc_free(void *), __interceptor_free(void *) __attribute__((weak));
extern void *__libc_malloc(size_t), *__interceptor_malloc(size_t) __attribute__((weak));
extern void *__libc_calloc(size_t, size_t), *__interceptor_calloc(size_t, size_t) __attribute__((weak));
extern void *__libc_realloc(void *, size_t), *__interceptor_realloc(void *, size_t) __attribute__((weak));
extern void *__libc_memalign(size_t, size_t), *__interceptor_memalign(size_t, size_t) __attribute__((weak));

/* These are called before a sanitizer has started. */
#ifdef __clang__
#define EARLY __attribute__((disable_sanitizer_instrumentation))
#else
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
#endif

enum { MOST_LIVE = 1 << 14 };

static struct {
    bool on, only_wicks;
    long nth;
    struct host_account account;
    void *live[MOST_LIVE];
} watch;

void host_watch(long nth, bool only_wicks) {
    watch.account = (struct host_account){0};
    watch.nth = nth;
    watch.only_wicks = only_wicks;
    watch.on = true;
}

struct host_account host_stop_watching(void) {
    watch.on = false;
    return watch.account;
}

/* OpenMP's runtime and OpenBLAS end the process when they get no memory, and nothing that wick does could help that. */
static bool would_exit(void *caller) {
    Dl_info library;
    return dladdr(caller, &library) && (strstr(library.dli_fname, "omp.so") || strstr(library.dli_fname, "blas"));
}

EARLY static bool fails(void *caller) {
    extern char __executable_start[], etext[]; /* the linker's; wick is linked into the program */
    bool is_wicks = (uintptr_t)caller >= (uintptr_t)__executable_start && (uintptr_t)caller < (uintptr_t)etext;
    if (!watch.on || (watch.only_wicks && !is_wicks)) return false;
    if (++watch.account.allocations != watch.nth || would_exit(caller)) return false;
    watch.account.failures++;
    errno = ENOMEM;
    return true;
}

EARLY static void *remember(void *block) {
    if (watch.on && block && watch.account.leaks < MOST_LIVE) watch.live[watch.account.leaks++] = block;
    return block;
}

EARLY static void forget(void *block) {
    for (long i = watch.on ? watch.account.leaks - 1 : -1; i >= 0; i--)
        if (watch.live[i] == block) {
            watch.live[i] = watch.live[--watch.account.leaks];
            return;
        }
}

EARLY void *malloc(size_t bytes) {
    return fails(__builtin_return_address(0)) ? NULL : remember(BEHIND(malloc)(bytes));
}

EARLY void *calloc(size_t count, size_t bytes) {
    return fails(__builtin_return_address(0)) ? NULL : remember(BEHIND(calloc)(count, bytes));
}

/* OpenMP's runtime gets its memory this way, so it is counted, but never refused. */
EARLY void *memalign(size_t alignment, size_t bytes) {
    watch.account.allocations += watch.on && !watch.only_wicks && !watch.nth;
    return BEHIND(memalign)(alignment, bytes);
}

EARLY void *realloc(void *block, size_t bytes) {
    if (fails(__builtin_return_address(0))) return NULL;
    forget(block);
    return remember(BEHIND(realloc)(block, bytes));
}

EARLY void free(void *block) {
    forget(block);
    BEHIND(free)(block);
}
