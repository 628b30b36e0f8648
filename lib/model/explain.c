/* Saying what a training step will do and how much memory it will take, before it takes any. */
#include "model/model.h"
#include "program/print.h"

#include <errno.h>
#include <string.h>

enum { DEFAULT_LENGTH = 32 };

/* The layout of data that has every WICK_ANY axis at `length`, and floats or ints as the model would have them. Gives
 * the bytes of one row of it. */
static wick_status typical_layout(const wick_model *model, int length, struct layout *layout, size_t *row_bytes) {
    for (int i = 0; i < model->input_count; i++) {
        wick_shape *shape = &layout->shapes[i];
        *shape = model->input_ports[i].shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (shape->size[axis] == WICK_ANY) shape->size[axis] = length;
        layout->types[i] = (unsigned char)model->input_ports[i].type;
        *row_bytes += wick_elements(*shape) * sizeof(float);
    }
    TRY(infer_shapes(model, layout->shapes));
    for (int i = 0; i < model->output_count; i++) {
        const wick_output_opts *opts = &model->outputs[i].opts;
        bool sparse = opts->loss == WICK_SPARSE_CATEGORICAL_CROSSENTROPY;
        wick_shape shape = layout->shapes[opts->node->index];
        layout->types[output_feed(model, i)] = sparse ? FEED_I32 : FEED_F32;
        if (opts->loss) *row_bytes += wick_elements(sparse ? without_last(shape) : shape) * sizeof(float);
    }
    for (int i = 0; i < model->mask_count; i++) layout->types[mask_feed(model, i)] = FEED_U8;
    return WICK_OK;
}

static size_t block(size_t bytes) {
    return round_up(bytes, POOL_ALIGNMENT);
}

static void print_memory(FILE *to, const char *kind, size_t bytes, const char *remark) {
    fprintf(to, "  %-12s %10s  %s\n", kind, bytes_phrase(bytes).text, remark);
}

static wick_status explain(const wick_explain_opts *opts, struct layout *layout) {
    wick_model *model = opts->model;
    struct program head = {.mode = MODE_TRAIN, .rows = opts->batch_size ? opts->batch_size : DEFAULT_BATCH}, *program;
    size_t row_bytes = 0;
    TRY(typical_layout(model, opts->length ? opts->length : DEFAULT_LENGTH, layout, &row_bytes));
    TRY(model_program(model, layout, head, &program));

    size_t weights = block(model->weights.count * sizeof(float)), moments = block(model->moments.count * sizeof(float));
    size_t gradients = block(sums_bytes(program)) + block(sizeof(struct progress)), arena = block(program->arena_bytes);
    size_t activations = program_most_alive(program) * (size_t)program->arena_copies;
    size_t pool = pool_footprint(model->device->pool, weights + moments + gradients + arena);
    if (opts->pool_bytes) *opts->pool_bytes = pool;
    if (opts->svg) program_draw(program, opts->svg);
    if (!opts->text) return WICK_OK;

    bool in_place = model->device->backend->shares_host_memory;
    fprintf(opts->text, "A training step of %d rows on %s:\n", program->rows, model->device->name);
    program_print(program, opts->text);
    fprintf(opts->text, "\nMemory:\n");
    print_memory(opts->text, "weights", weights, "");
    print_memory(opts->text, "optimizer", moments + gradients, "its state, and the gradients");
    print_memory(opts->text, "activations", activations, "the most that are alive at once");
    print_memory(opts->text, "workspace", arena - activations, "the rest of the arena");
    print_memory(opts->text, "pool", pool, "all of these, in whole pages");
    print_memory(opts->text, "data", in_place ? 0 : row_bytes,
                 in_place ? "it is read where it is" : "for each row, or streamed if there is no room");
    if (pool > pool_room(model->device->pool))
        fprintf(opts->text, "There is room for %s, so wick will look for a smaller plan.\n",
                bytes_phrase(pool_room(model->device->pool)).text);
    return WICK_OK;
}

wick_status wick_explain_with(const wick_explain_opts *given) {
    wick_explain_opts opts;
    TRY(copy_sized_opts(&opts, sizeof opts, given));
    TRY(need_compiled(opts.model));
    if (opts.batch_size < 0 || opts.length < 0)
        return fail(WICK_INVALID, "`batch_size` is %d and `length` %d; both must be at least 1", opts.batch_size,
                    opts.length);

    struct layout layout = {.shapes = NEW(wick_shape, opts.model->layer_count)};
    wick_status status = layout.shapes ? explain(&opts, &layout) : failure();
    free(layout.shapes);
    if (!status && ((opts.text && fflush(opts.text)) || (opts.svg && fflush(opts.svg))))
        return fail(WICK_BAD_FILE, "cannot write the explanation: %s", strerror(errno));
    return status;
}
