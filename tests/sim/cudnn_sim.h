/* What the files of cuDNN's stand-in share. */
#ifndef SIM_CUDNN_H
#define SIM_CUDNN_H

#include "sim.h"

#include <cudnn.h>

#define ENTER(needs) SIM_ENTER(needs, CUDNN_STATUS_INTERNAL_ERROR)
#define EXPECT(object, kind) SIM_EXPECT(object, kind, CUDNN_STATUS_BAD_PARAM)
#define REQUIRE(condition) SIM_REQUIRE(condition, CUDNN_STATUS_BAD_PARAM)
#define SIMULATED(condition) SIM_REQUIRE(condition, CUDNN_STATUS_NOT_SUPPORTED)

enum { WORKSPACE_ALIGNMENT = 16 };

struct cudnnContext {
    int card;
    CUstream stream;
};

static inline int cudnn_version(void) {
    return (int)sim_setting("WICK_SIM_CUDNN_VERSION", CUDNN_VERSION);
}

/* cudnn.c */
cudnnStatus_t check_parts(void);
cudnnStatus_t destroy(void *object, const char *kind);

/* Queues a call's work, unless WICK_SIM_BROKEN says that `what` fails to run. */
cudnnStatus_t submit(cudnnHandle_t handle, const char *what, void (*run)(void *job), const void *job, size_t bytes);

/* cudnn_conv.c */
enum direction { FORWARD, DATA, FILTER, DIRECTIONS };
enum { X, W, Y, TENSORS };

struct tensor {
    int64_t id, alignment, sizes[4], strides[4]; /* the axes are NCHW */
};

struct window {
    int64_t before[2], after[2], strides[2], dilations[2];
};

struct convolution {
    enum direction direction;
    struct tensor tensors[TENSORS];
    struct window window;
    float alpha, beta;
};

struct engine {
    int64_t index;
    unsigned directions; /* a bit for each */
    int workspace;       /* in halves of the tensors' size */
    bool tf32, nondeterministic, wrong_if_uneven, never_builds, fallback;
};

struct plan {
    struct convolution convolution;
    const struct engine *engine;
};

enum { MOST_ENGINES = 8 };

cudnnStatus_t check_convolution(const struct convolution *convolution);
int suggest_engines(const struct convolution *convolution, bool fallback, const struct engine **engines);
const struct engine *find_engine(enum direction direction, int64_t index);
cudnnStatus_t build_plan(const struct plan *plan);
int64_t workspace_bytes(const struct plan *plan);
cudnnStatus_t execute_plan(cudnnHandle_t handle, const struct plan *plan, void *tensors[TENSORS], void *workspace);

#endif
