/* A model's prepared programs, one for each mode, batch size and shape of data that it has met lately. */
#include "model/model.h"

#include <string.h>

enum { MOST_PROGRAMS = 16 };

struct cached_program {
    struct cached_program *next;
    struct program *program;
    int rows; /* as asked for; at a limit on sizes, the program has fewer */
    bool only_applies;
    struct layout layout; /* without its shapes */
    wick_shape inputs[];
};

static bool matches(const wick_model *model, const struct cached_program *cached, const struct layout *layout,
                    const struct program *head) {
    if (!layout || cached->only_applies) return !layout && cached->only_applies;
    bool same = cached->program->mode == head->mode &&
                (cached->rows == head->rows || cached->program->rows == head->rows) &&
                cached->program->frugal == head->frugal && cached->layout.weighted == layout->weighted &&
                cached->layout.keeps_state == layout->keeps_state &&
                memcmp(cached->layout.types, layout->types, MAX_FEEDS) == 0;
    for (int i = 0; same && i < model->input_count; i++) same = same_shape(cached->inputs[i], layout->shapes[i]);
    return same;
}

static void discard(wick_model *model, struct cached_program *cached) {
    if (cached->program) {
        drain(model);
        model->device->backend->release(model->queue, cached->program);
    }
    if (model->arena_use.program == cached->program) model->arena_use.program = NULL;
    program_free(cached->program);
    free(cached);
}

static wick_status write_program(wick_model *model, const struct layout *layout, struct program head,
                                 struct cached_program *cached) {
    if (layout) {
        cached->layout = *layout;
        cached->layout.shapes = NULL;
        memcpy(cached->inputs, layout->shapes, (size_t)model->input_count * sizeof(wick_shape));
        return lower_model(model, layout, head, &cached->program);
    }
    head.trainable = model->trainable;
    cached->only_applies = true;
    cached->program = program_new(&head);
    if (!cached->program) return failure();
    size_t starts[] = {0, model->role_starts[WEIGHT_AVERAGE], model->trainable}; /* the gradients, and the others */
    for (int i = 0; i < 2; i++) {
        struct tensor sums = {TENSOR_SUM, starts[i + 1] - starts[i], .offset = TALLY_COUNT + starts[i]};
        if (sums.size) program_tensor(cached->program, sums);
    }
    return cached->program->status;
}

static struct cached_program *prepare(wick_model *model, const struct layout *layout, struct program head) {
    struct cached_program *cached = host_alloc(1, sizeof *cached + (size_t)model->input_count * sizeof(wick_shape));
    if (!cached) return NULL;
    cached->rows = head.rows;
    if (write_program(model, layout, head, cached) || model->device->backend->prepare(model->queue, cached->program)) {
        discard(model, cached);
        return NULL;
    }
    return cached;
}

wick_status model_program(wick_model *model, const struct layout *layout, struct program head,
                          struct program **program) {
    TRY(open_queue(model));
    /* Stops at the match or, in a full list, at the last entry. */
    struct cached_program **link = &model->programs;
    for (int i = 1; *link && !matches(model, *link, layout, &head) && i < MOST_PROGRAMS; i++) link = &(*link)->next;

    struct cached_program *found = *link;
    if (!found || !matches(model, found, layout, &head)) {
        found = prepare(model, layout, head); /* before the last is discarded, as they may share kernels */
        if (!found) return failure();
        if (*link) discard(model, *link);
    }
    *link = found->next;
    found->next = model->programs;
    model->programs = found;
    *program = found->program;
    return WICK_OK;
}

void free_programs(wick_model *model) {
    free_predictor(model);
    while (model->programs) {
        struct cached_program *first = model->programs;
        model->programs = first->next;
        discard(model, first);
    }
}
