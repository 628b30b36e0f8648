/* The ground that every call stands on: settings, the lock, the register of handles, and the counters. */
#include "driver.h"

#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct wick_sim_counters sim_counters;
bool driver_started, sim_is_eager;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool forked;
static uint64_t random_state;
static long held[MOST_CARDS];

long sim_setting(const char *name, long fallback) {
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 10) : fallback;
}

bool sim_setting_has(const char *name, const char *word) {
    const char *text = getenv(name);
    return text && strstr(text, word);
}

bool sim_broken(const char *what, const char *how) {
    char word[64];
    snprintf(word, sizeof word, "%s:%s", what, how);
    return sim_setting_has("WICK_SIM_BROKEN", word);
}

const struct sim_card *sim_card(void) {
    /* The H100's figures were measured. The cost of a context on the GTX 1050 is made up. */
    static const struct sim_card h100 = {"NVIDIA H100 80GB HBM3 (simulated)", 85017493504, 264 * MIB, 90, 132, 232448};
    static const struct sim_card gtx1050 = {"NVIDIA GeForce GTX 1050 (simulated)", 2048 * MIB, 54 * MIB, 61, 5, 49152};
    return sim_setting_has("WICK_SIM_CARD", "1050") ? &gtx1050 : &h100;
}

const char *sim_cache_folder(void) {
    const char *folder = getenv("WICK_SIM_CACHE");
    if (!folder || !*folder) folder = SIM_CACHE;
    mkdir(folder, 0777);
    return folder;
}

void sim_say(const char *format, ...) {
    char line[512];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    fprintf(stderr, "simulated card: %s\n", line);
    sim_counters.complaints++;
}

uint64_t sim_hash(uint64_t hash, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

void restart_random(void) {
    random_state = sim_setting("WICK_SIM_SEED", 0);
}

/* SplitMix64. */
uint64_t sim_random(void) {
    uint64_t z = random_state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

static bool coprime(uint64_t a, uint64_t b) {
    while (b) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a == 1;
}

struct order random_order(uint64_t count) {
    struct order order = {.count = count, .start = sim_random() % count};
    order.step = sim_random() % count;
    while (!coprime(order.step, count)) order.step++;
    return order;
}

static bool strikes(const char *setting, long *count) {
    if (++*count != sim_setting(setting, 0)) return false;
    sim_counters.injected_failures++;
    return true;
}

CUresult sim_enter(const char *call, int needs) {
    pthread_mutex_lock(&lock);
    if (needs & NEEDS_DRIVER) {
        if (sim_setting("WICK_SIM_STUB", 0)) return CUDA_ERROR_STUB_LIBRARY;
        if (!driver_started || forked) return CUDA_ERROR_NOT_INITIALIZED;
    }
    if (needs & NEEDS_CONTEXT) {
        CUcontext context = current_context();
        if (!context) return sim_complain(CUDA_ERROR_INVALID_CONTEXT, "%s needs a current context", call);
        if (!context->retains) return sim_complain(CUDA_ERROR_CONTEXT_IS_DESTROYED, "%s: released context", call);
        if (needs & MAY_FAIL && context->fault) return context->fault;
    }
    if (needs & NO_CAPTURE) TRY(check_captures(call));
    return needs & MAY_FAIL && strikes("WICK_SIM_FAIL_CALL", &sim_counters.calls) ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

void sim_leave(const CUresult *entered) {
    (void)entered;
    pthread_mutex_unlock(&lock);
}

static void after_fork(void) {
    forked = driver_started;
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork);
}

void *sim_alloc(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory) abort();
    return memory;
}

/* Each handle has the name of its kind in front of it. */
enum { LABEL = 16 };
static void *handles;

static int by_address(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *sim_new(const char *kind, size_t bytes) {
    char *memory = sim_alloc(LABEL + bytes);
    *(const char **)memory = kind;
    if (!tsearch(memory + LABEL, &handles, by_address)) abort();
    sim_counters.live_objects++;
    return memory + LABEL;
}

bool sim_is(const void *object, const char *kind) {
    return tfind(object, &handles, by_address) && !strcmp(*(const char *const *)((const char *)object - LABEL), kind);
}

void sim_delete(void *object) {
    tdelete(object, &handles, by_address);
    sim_counters.live_objects--;
    free((char *)object - LABEL);
}

long sim_taken(void) {
    const bool yet = sim_counters.allocations >= sim_setting("WICK_SIM_TAKEN_FROM", 0);
    return yet ? sim_setting("WICK_SIM_TAKEN_MIB", 0) * MIB : 0;
}

long sim_held(int card) {
    return held[card];
}

bool sim_charge(int card, long bytes) {
    if (strikes("WICK_SIM_FAIL_ALLOCATION", &sim_counters.allocations)) return false;
    if (bytes && bytes > sim_card()->bytes - sim_taken() - held[card]) return false;
    sim_refund(card, -bytes);
    if (sim_counters.held_bytes > sim_counters.peak_bytes) sim_counters.peak_bytes = sim_counters.held_bytes;
    return true;
}

void sim_refund(int card, long bytes) {
    held[card] -= bytes;
    sim_counters.held_bytes -= bytes;
}

struct wick_sim_counters wick_sim_read(void) {
    SIM_ENTER(0, sim_counters);
    return sim_counters;
}

void wick_sim_reset(void) {
    pthread_mutex_lock(&lock);
    sim_counters = (struct wick_sim_counters){.held_bytes = sim_counters.held_bytes,
                                              .peak_bytes = sim_counters.held_bytes,
                                              .live_objects = sim_counters.live_objects};
    pthread_mutex_unlock(&lock);
}

/* For tests that run a whole program. */
__attribute__((destructor)) static void write_report(void) {
    const char *path = getenv("WICK_SIM_REPORT");
    FILE *file = path && !forked ? fopen(path, "w") : NULL;
    if (!file) return;
#define LINE(name) fprintf(file, #name " %ld\n", sim_counters.name)
    LINE(held_bytes), LINE(peak_bytes), LINE(live_objects), LINE(allocations), LINE(calls), LINE(injected_failures);
    LINE(kernel_launches), LINE(vendor_launches), LINE(graph_launches), LINE(captured_exchanges);
    LINE(compiles);
    LINE(waits), LINE(drains), LINE(complaints);
    fclose(file);
}
