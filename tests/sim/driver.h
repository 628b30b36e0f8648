/* What the files of the stand-in driver share. */
#ifndef SIM_DRIVER_H
#define SIM_DRIVER_H

#include "abi.h"
#include "sim.h"

#define ENTER(needs) SIM_ENTER(needs, entered)
#define EXPECT(object, kind) SIM_EXPECT(object, kind, CUDA_ERROR_INVALID_HANDLE)
#define REQUIRE(condition) SIM_REQUIRE(condition, CUDA_ERROR_INVALID_VALUE)

enum { MOST_BRANCHES = 32, PAGE = 4096, PLAIN_SHARED = 48 << 10, MOST_THREADS = 1024 };

struct CUctx_st {
    int card, retains;
    long stack_limit;
    CUresult fault;
    CUstream null_stream;
};

/* A copy, a kernel or a vendor call that has yet to run. */
struct work {
    const char *name;
    void (*run)(void *job);
    void *job;
};

/* A place in a capture: how many nodes of each of its streams come before. */
struct clock {
    int nodes[MOST_BRANCHES];
};

struct CUstream_st {
    CUstream next;
    CUcontext context;
    bool blocking;
    long id, queued, done;
    struct entry *first, *last;
    CUgraph capture;
    int branch;
    struct clock clock;
};

struct CUevent_st {
    long stream, position;
    long capture; /* the id of the capture that it was last recorded in, or 0 */
    struct clock clock;
};

/* A __shared__ variable. */
struct variable {
    char *address;
    size_t bytes;
};

struct CUfunc_st {
    const struct sim_kernel *kernel;
    CUmodule module;
    int static_shared, most_dynamic_shared;
};

struct CUmod_st {
    void *library;
    CUcontext context;
    struct sim_link *link;
    char **dynamic_shared;
    struct variable *variables;
    CUfunction *functions;
    int variable_count, function_count;
};

struct launch {
    CUfunction function;
    struct sim_index grid, block;
    unsigned shared_bytes;
};

/* sim.c */
extern bool driver_started;
void restart_random(void);

/* context.c */
CUcontext current_context(void);
int card_of(CUdevice device); /* -1 if there is no such device */

/* memory.c */
void open_card_memory(bool open);
bool is_pinned(const void *address);
bool is_reachable(const void *address, size_t bytes);
char *map_guarded(size_t bytes);

/* stream.c */
CUstream new_stream(CUcontext context, bool blocking);
void delete_stream(CUstream stream);
CUstream first_stream(void);
CUresult resolve_stream(CUstream *stream);
CUresult finish_stream(CUstream stream);
CUresult finish_context(CUcontext context);

/* graph.c */
CUresult capture_work(CUstream stream, struct work work);
CUresult capture_record(CUstream stream, CUevent event);
CUresult capture_wait(CUstream stream, CUevent event);
CUresult spoil_capture(CUstream stream, CUresult status, const char *call);
CUresult check_captures(const char *call);

/* fault.c */
void run_guarded(CUcontext context, const struct work *work);
extern const char a_graph[]; /* the name of work that only runs other work */
void run_work(const struct work *work);

/* threads.c */
void run_grid(const struct launch *launch, void **arguments);
void abandon_grid(char *where, size_t room);

/* A random order of 0 to count - 1 that needs no memory. */
struct order {
    uint64_t count, start, step;
};

struct order random_order(uint64_t count);

static inline uint64_t order_at(struct order order, uint64_t i) {
    return (order.start + i * order.step) % order.count;
}

static inline void *pointer(CUdeviceptr address) {
    return (void *)address;
}

static inline size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

#endif
