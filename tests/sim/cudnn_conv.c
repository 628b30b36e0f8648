/* cuDNN's convolution engines: one plain loop, under the habits and the faults that a real card showed. */
#include "cudnn_sim.h"

#include <stdlib.h>
#include <string.h>

#define ALL (1 << FORWARD | 1 << DATA | 1 << FILTER)

static const char *const direction_names[] = {"forward", "data", "filter"};

static const struct engine all_engines[] = {
    {.index = 7, .directions = 1 << DATA | 1 << FILTER, .nondeterministic = true},
    {.index = 50, .directions = 1 << DATA, .workspace = 1, .wrong_if_uneven = true},
    {.index = 18, .directions = 1 << FILTER, .workspace = 1, .wrong_if_uneven = true},
    {.index = 33, .directions = ALL, .workspace = 2, .never_builds = true},
    {.index = 23, .directions = ALL, .workspace = 2, .tf32 = true},
    {.index = 5, .directions = ALL, .workspace = 4},
    {.index = 1, .directions = 1 << FILTER, .wrong_if_uneven = true, .fallback = true},
    {.index = 0, .directions = ALL, .fallback = true},
};

struct job {
    struct plan plan;
    float *tensors[TENSORS];
    void *workspace;
};

static bool serves(const struct engine *engine, enum direction direction) {
    return engine->directions >> direction & 1 && (!engine->tf32 || sim_card()->arch >= 80);
}

const struct engine *find_engine(enum direction direction, int64_t index) {
    for (int i = 0; i < COUNT(all_engines); i++)
        if (all_engines[i].index == index && serves(&all_engines[i], direction)) return &all_engines[i];
    return NULL;
}

/* A faulty engine leads the usable ones for some shapes, and trails them for others. */
int suggest_engines(const struct convolution *convolution, bool fallback, const struct engine **engines) {
    const bool faulty_first = convolution->tensors[X].sizes[1] % 3 != 1;
    int count = 0;
    for (int pass = 0; pass < 2; pass++)
        for (const struct engine *engine = all_engines; engine < all_engines + COUNT(all_engines); engine++)
            if (serves(engine, convolution->direction) && engine->fallback == fallback &&
                pass == (engine->wrong_if_uneven && !faulty_first))
                engines[count++] = engine;
    return count;
}

cudnnStatus_t check_convolution(const struct convolution *convolution) {
    const int64_t *x = convolution->tensors[X].sizes, *w = convolution->tensors[W].sizes;
    const int64_t *y = convolution->tensors[Y].sizes;
    const struct window *window = &convolution->window;
    REQUIRE(x[0] == y[0] && w[0] == y[1] && x[1] % w[1] == 0 && w[0] % (x[1] / w[1]) == 0);
    for (int i = 0; i < 2; i++) {
        const int64_t padded = window->before[i] + x[2 + i] + window->after[i];
        const int64_t span = (w[2 + i] - 1) * window->dilations[i] + 1;
        REQUIRE(padded >= span && y[2 + i] == (padded - span) / window->strides[i] + 1);
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t build_plan(const struct plan *plan) {
    TRY(check_parts());
    if (plan->engine->never_builds || sim_broken(direction_names[plan->convolution.direction], "build"))
        return CUDNN_STATUS_NOT_SUPPORTED;
    return CUDNN_STATUS_SUCCESS;
}

static int64_t count_of(const struct tensor *tensor) {
    return tensor->sizes[0] * tensor->sizes[1] * tensor->sizes[2] * tensor->sizes[3];
}

int64_t workspace_bytes(const struct plan *plan) {
    int64_t count = 0;
    for (int i = 0; i < TENSORS; i++) count += count_of(&plan->convolution.tensors[i]);
    return count / 2 * plan->engine->workspace * (int64_t)sizeof(float);
}

/* Where the element is that would be the `i`th if the channels came last. */
static int64_t offset_of(const struct tensor *tensor, int64_t i) {
    static const int axes[] = {1, 3, 2, 0};
    int64_t offset = 0;
    for (int j = 0; j < 4; j++) {
        offset += i % tensor->sizes[axes[j]] * tensor->strides[axes[j]];
        i /= tensor->sizes[axes[j]];
    }
    return offset;
}

/* Adds what one tap does between one pixel of x and one of y. */
static void add_tap(const struct convolution *c, double *x, double *w, double *y) {
    const int64_t *sizes = c->tensors[W].sizes, depth = sizes[1];
    const int64_t group_filters = sizes[0] / (c->tensors[X].sizes[1] / depth);
    for (int64_t k = 0; k < sizes[0]; k++, w += sizes[2] * sizes[3] * depth) {
        double *group = x + k / group_filters * depth, sum = 0;
        const double gradient = y[k];
        if (c->direction == FORWARD)
            for (int64_t i = 0; i < depth; i++) sum += group[i] * w[i];
        else if (c->direction == DATA)
            for (int64_t i = 0; i < depth; i++) group[i] += gradient * w[i];
        else
            for (int64_t i = 0; i < depth; i++) w[i] += gradient * group[i];
        y[k] += sum;
    }
}

static void convolve(const struct convolution *c, const int64_t *padding, double *packed[TENSORS]) {
    const int64_t *x = c->tensors[X].sizes, *w = c->tensors[W].sizes, *y = c->tensors[Y].sizes;
    const int64_t *strides = c->window.strides, *dilations = c->window.dilations;
    for (int64_t pixel = 0; pixel < y[0] * y[2] * y[3]; pixel++)
        for (int64_t tap = 0; tap < w[2] * w[3]; tap++) {
            const int64_t row = pixel / y[3] % y[2] * strides[0] - padding[0] + tap / w[3] * dilations[0];
            const int64_t column = pixel % y[3] * strides[1] - padding[1] + tap % w[3] * dilations[1];
            if (row < 0 || row >= x[2] || column < 0 || column >= x[3]) continue;
            const int64_t source = (pixel / (y[2] * y[3]) * x[2] + row) * x[3] + column;
            add_tap(c, packed[X] + source * x[1], packed[W] + tap * w[1], packed[Y] + pixel * y[1]);
        }
}

static void run_convolution(void *untyped) {
    const struct job *job = untyped;
    const struct convolution *c = &job->plan.convolution;
    const struct engine *engine = job->plan.engine;
    const int out = (int[]){Y, X, W}[c->direction];
    double *packed[TENSORS];
    for (int t = 0; t < TENSORS; t++) {
        const int64_t last = offset_of(&c->tensors[t], count_of(&c->tensors[t]) - 1);
        sim_touch(job->tensors[t], (last + 1) * sizeof(float), (const char *[]){"x", "the filter", "y"}[t]);
    }
    sim_scribble(job->workspace, workspace_bytes(&job->plan));
    for (int t = 0; t < TENSORS; t++) {
        packed[t] = sim_alloc(count_of(&c->tensors[t]) * sizeof(double));
        for (int64_t i = 0; t != out && i < count_of(&c->tensors[t]); i++) {
            const float value = job->tensors[t][offset_of(&c->tensors[t], i)];
            packed[t][i] = engine->tf32 ? sim_tf32(value) : value;
        }
    }
    convolve(c, engine->wrong_if_uneven ? c->window.after : c->window.before, packed);
    for (int64_t i = 0; i < count_of(&c->tensors[out]); i++) {
        float *result = &job->tensors[out][offset_of(&c->tensors[out], i)];
        const double jitter = engine->nondeterministic ? 1 + (double)(sim_random() % 4) * 0x1p-23 : 1;
        *result = (float)(c->alpha * packed[out][i] * jitter + (c->beta != 0 ? c->beta * *result : 0));
    }
    for (int t = 0; t < TENSORS; t++) free(packed[t]);
    sim_scribble(job->workspace, workspace_bytes(&job->plan));
}

/* A filter is read as OIHW if its strides say so, and as OHWI whatever else they say. */
static void misread_strides(struct tensor *filter) {
    const int64_t depth = filter->sizes[1], height = filter->sizes[2], width = filter->sizes[3];
    const int64_t oihw[] = {depth * height * width, height * width, width, 1};
    const int64_t ohwi[] = {depth * height * width, 1, width * depth, depth};
    if (memcmp(filter->strides, oihw, sizeof oihw) != 0) memcpy(filter->strides, ohwi, sizeof ohwi);
}

cudnnStatus_t execute_plan(cudnnHandle_t handle, const struct plan *plan, void *tensors[TENSORS], void *workspace) {
    const char *what = direction_names[plan->convolution.direction];
    struct job job = {*plan, {tensors[X], tensors[W], tensors[Y]}, workspace};
    for (int t = 0; t < TENSORS; t++) {
        REQUIRE(tensors[t]);
        SIM_REQUIRE(sim_aligned(tensors[t], plan->convolution.tensors[t].alignment),
                    CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
    }
    REQUIRE(!workspace_bytes(plan) || (workspace && sim_aligned(workspace, WORKSPACE_ALIGNMENT)));
    misread_strides(&job.plan.convolution.tensors[W]);
    if (sim_broken(what, "wrong")) job.plan.convolution.alpha *= SIM_WRONG;
    return submit(handle, what, run_convolution, &job, sizeof job);
}
