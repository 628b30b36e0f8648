/* Saying what a training step will do and how much memory it will take, before it takes any. */
#include "model/pass.h"
#include "program/print.h"

#include <errno.h>
#include <string.h>

enum { DEFAULT_LENGTH = 32 };

static void describe_feed(struct dataset *set, int feed, wick_dtype type, wick_shape row) {
    set->layout.types[feed] = (unsigned char)type;
    set->columns[feed].stride = set->columns[feed].bytes = wick_elements(row) * dtype_bytes(type);
}

/* A dataset without values, that has every WICK_ANY axis at `length`, and floats or ints as the model would have them.
 */
static wick_status describe_data(const wick_model *model, int length, struct dataset *set) {
    wick_shape *shapes = set->layout.shapes;
    for (int i = 0; i < model->input_count; i++) {
        shapes[i] = model->input_ports[i].shape;
        for (int axis = 0; axis < shapes[i].rank; axis++)
            if (shapes[i].size[axis] == WICK_ANY) shapes[i].size[axis] = length;
        describe_feed(set, i, model->input_ports[i].type, shapes[i]);
    }
    TRY(infer_shapes(model, shapes));
    for (int i = 0; i < model->output_count; i++) {
        const wick_output_opts *opts = &model->outputs[i].opts;
        bool sparse = opts->loss == WICK_SPARSE_CATEGORICAL_CROSSENTROPY;
        wick_shape y = shapes[opts->node->index];
        if (model->output_ports[i].takes_target)
            describe_feed(set, output_feed(model, i), sparse ? WICK_I32 : WICK_F32, sparse ? without_last(y) : y);
    }
    for (int i = 0; i < model->mask_count; i++)
        describe_feed(set, mask_feed(model, i), WICK_U8, shapes[__builtin_ctzll(model->masks[i])]);
    return WICK_OK;
}

static size_t pool_bytes(const wick_model *model, const struct booking *booking) {
    return pool_footprint(model->device->pool, booking->weights + booking->optimizer + booking->arena);
}

static void print_memory(FILE *to, const char *kind, size_t bytes, const char *remark) {
    fprintf(to, "  %-12s %10s  %s\n", kind, bytes_phrase(bytes).text, remark);
}

static void print_plan(const struct pass *pass, const struct booking *booking, FILE *to) {
    const wick_model *model = pass->model;
    const struct program *program = booking->program;
    size_t activations = program->activation_bytes * (size_t)program->arena_copies;
    bool in_place = pass->supply == SUPPLY_IN_PLACE;
    fprintf(to, "A training step of %d row%s on %s", pass->batch, pass->batch == 1 ? "" : "s", model->device->name);
    if (pass->part < pass->batch) fprintf(to, ", in parts of %d", pass->part);
    fputs(":\n", to);
    program_print(program, to);

    fputs("\nMemory:\n", to);
    print_memory(to, "weights", booking->weights, "frozen ones included");
    print_memory(to, "optimizer", booking->optimizer, "its state, and the gradients");
    print_memory(to, "activations", activations,
                 program->keep_apart ? "side by side, as the step is small" : "the most that are alive at once");
    print_memory(to, "workspace", booking->arena - activations, "the rest of the arena");
    print_memory(to, "pool", pool_bytes(model, booking), "all of these, in whole pages");
    print_memory(to, "data", in_place ? 0 : supply_row_bytes(pass),
                 in_place ? "it is read where it is" : "for each row, or streamed if there is no room");

    struct phrase room = bytes_phrase(model_room(model));
    if (!booking_fits(model, booking))
        fprintf(to, "There is room for only %s, so no batch size fits. This is the smallest plan.\n", room.text);
    else if (pass->has_shrunk)
        fprintf(to, "There is room for only %s, so %s.\n", room.text, plan_phrase(pass).text);
}

static wick_status print_source(const wick_explain_opts *opts, const struct pass *pass) {
    struct program *program;
    if (!opts->text) return fail(WICK_INVALID, "`source` needs `text`, the stream to print it on");
    TRY(lower_model(opts->model, &pass->set.layout, (struct program){.mode = MODE_TRAIN, .rows = pass->batch},
                    &program));
    wick_status status = print_kernel_source(opts->model->device, program, opts->source, opts->text);
    program_free(program);
    return status;
}

static wick_status explain(const wick_explain_opts *opts, struct pass *pass) {
    struct booking booking;
    TRY(describe_data(opts->model, opts->length ? opts->length : DEFAULT_LENGTH, &pass->set));
    if (opts->source) return print_source(opts, pass);
    first_plan(pass, false);
    TRY(foresee_room(pass, &booking));
    if (opts->pool_bytes) *opts->pool_bytes = pool_bytes(opts->model, &booking);
    if (opts->svg) program_draw(booking.program, opts->svg);
    if (opts->text) print_plan(pass, &booking, opts->text);
    return WICK_OK;
}

wick_status wick_explain_with(const wick_explain_opts *opts) {
    wick_explain_opts asked;
    TRY(copy_sized_opts(&asked, sizeof asked, opts));
    TRY(need_idle(asked.model));
    if (asked.batch_size < 0 || asked.length < 0)
        return fail(WICK_INVALID, "`batch_size` is %d and `length` %d; both must be at least 1", asked.batch_size,
                    asked.length);

    struct pass pass = {.model = asked.model, .mode = MODE_TRAIN};
    pass.batch = pass.set.rows = asked.batch_size ? asked.batch_size : DEFAULT_BATCH;
    pass.set.layout.shapes = NEW(wick_shape, asked.model->layer_count);
    wick_status status = pass.set.layout.shapes ? explain(&asked, &pass) : failure();
    free(pass.set.layout.shapes);
    if (!status && ((asked.text && fflush(asked.text)) || (asked.svg && fflush(asked.svg))))
        return fail(WICK_BAD_FILE, "cannot write the explanation: %s", strerror(errno));
    return status;
}
