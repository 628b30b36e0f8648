/* What the stand-in libraries share. libcuda.so.1 holds it, and the others link to that. */
#ifndef SIM_H
#define SIM_H

#include "wick_sim.h"

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MIB (1L << 20)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define PRINTF(position) __attribute__((format(printf, position, (position) + 1)))
#define NAME_CASE(status) \
    case status: return #status

/* A NaN as a float or as half of a double, and a wild index as an integer. */
#define POISON 0x7ffdead0

enum { MOST_CARDS = 8 };

struct sim_card {
    const char *name;
    long bytes, context_bytes;
    int arch, processors, most_shared;
};

extern struct wick_sim_counters sim_counters;

/* Whether work runs as soon as it is queued. Another process's card may be waiting for it, and cannot make it run. */
extern bool sim_is_eager;

const struct sim_card *sim_card(void);
long sim_setting(const char *name, long fallback);
bool sim_setting_has(const char *name, const char *word);
long sim_taken(void);
long sim_held(int card);
uint64_t sim_random(void);

/* Says on stderr how the caller misused the card. */
void sim_say(const char *format, ...) PRINTF(1);
#define sim_complain(status, ...) (sim_say(__VA_ARGS__), (status))

#define SIM_REQUIRE(condition, status) \
    if (!(condition)) return sim_complain(status, "%s needs %s", __func__, #condition)

#define TRY(call)                    \
    do {                             \
        const int status_ = (call);  \
        if (status_) return status_; \
    } while (0)

/* Every entry point starts with SIM_ENTER, which holds the one lock until the function returns. */
enum sim_needs {
    NEEDS_DRIVER = 1,  /* cuInit, in this process */
    NEEDS_CONTEXT = 2, /* a current context */
    MAY_FAIL = 4,      /* subject to WICK_SIM_FAIL_CALL and to an earlier fault, which clean-up calls are not */
    NO_CAPTURE = 8,    /* forbidden during a capture */
    DRIVER_CALL = NEEDS_DRIVER | MAY_FAIL,
    CONTEXT_CLEANUP = NEEDS_DRIVER | NEEDS_CONTEXT,
    CONTEXT_CALL = CONTEXT_CLEANUP | MAY_FAIL,
};

CUresult sim_enter(const char *call, int needs);
void sim_leave(const CUresult *entered);

#define SIM_ENTER(needs, failure)                                                            \
    __attribute__((cleanup(sim_leave))) const CUresult entered = sim_enter(__func__, needs); \
    if (entered) return failure

/* Handles are registered, so that a stale or foreign one is refused and a forgotten one is counted. */
void *sim_new(const char *kind, size_t bytes);
bool sim_is(const void *object, const char *kind);
void sim_delete(void *object);
void *sim_alloc(size_t bytes);

#define SIM_EXPECT(object, kind, status)    \
    if (!(object) || !sim_is(object, kind)) \
    return sim_complain(status, "%s: %p is no live %s", __func__, (const void *)(object), kind)

/* Takes memory from a card, or says that it cannot. */
bool sim_charge(int card, long bytes);
void sim_refund(int card, long bytes);
int sim_current_card(void);

/* Queues or captures a call of `run` on a copy of `job`. */
CUresult sim_submit(CUstream stream, const char *name, void (*run)(void *job), const void *job, size_t bytes);

/* Vendor libraries submit through this, to be counted. */
CUresult sim_submit_vendor(CUstream stream, const char *name, void (*run)(void *job), const void *job, size_t bytes);

/* Whether WICK_SIM_BROKEN has "what:how", such as "filter:wrong". */
bool sim_broken(const char *what, const char *how);

/* For queued work. A fault ends the work and stays with the context. */
_Noreturn void sim_fault(CUresult status, const char *format, ...) PRINTF(2);
void sim_touch(const void *address, size_t bytes, const char *what);
void sim_poison(void *address, size_t bytes);

/* What NVRTC hands out as a cubin: this, then a shared object. */
struct sim_image {
    char magic[8];
    uint64_t bytes, hash;
    int32_t arch, is_ptx;
};

#define SIM_IMAGE_MAGIC "\177ELFsim"
#define SIM_HASH_START 0xcbf29ce484222325U

uint64_t sim_hash(uint64_t hash, const void *bytes, size_t count);
const char *sim_cache_folder(void);

/* Keeps the ten bits of mantissa that a tensor core reads. */
static inline float sim_tf32(float value) {
    union {
        float real;
        uint32_t bits;
    } word = {value};
    if (__builtin_isfinite(value)) word.bits = (word.bits + 0x1000) & ~0x1fffU;
    return word.real;
}

/* What a broken engine multiplies its results by. */
#define SIM_WRONG 0.75F

static inline double sim_dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += (double)a[i] * b[i];
    return sum;
}

static inline bool sim_aligned(const void *address, int64_t alignment) {
    return alignment > 0 && (uintptr_t)address % alignment == 0;
}

/* The major, minor or patch number, in the order of libraryPropertyType. */
static inline int sim_version_part(int version, int part) {
    return (int[]){version / 10000, version / 100 % 100, version % 100}[part % 3];
}

/* For a vendor call's scratch, which is really written to. */
static inline void sim_scribble(void *workspace, size_t bytes) {
    sim_touch(workspace, bytes, "the workspace");
    sim_poison(workspace, bytes);
}

#endif
