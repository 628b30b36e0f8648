/* Predicting one sample. It is a pass like any other, but one that stays open, so that later calls find their program
 * and their memory in place. */
#include "model/pass.h"

#include <string.h>

struct predictor {
    wick_data data;
    struct pass pass;
    bool is_open;
    float state[]; /* of the layers that keep one, and then room for the next */
};

static wick_status input_shape(const wick_model *model, const wick_shape *shapes, int input, wick_shape *shape) {
    const wick_port *port = &model->input_ports[input];
    *shape = shapes ? shapes[input] : port->shape;
    if (!shapes && has_any_axis(*shape))
        return fail(WICK_INVALID, "the input \"%s\" is %s, so the shapes of the inputs must be given", port->name,
                    shape_phrase(*shape).text);
    if (shape->rank != port->shape.rank)
        return fail(WICK_INVALID, "the input \"%s\" is %s, without the rows, but the shape given for it has %d axes",
                    port->name, shape_phrase(port->shape).text, shape->rank);
    for (int i = 0; i < shape->rank; i++)
        if (port->shape.size[i] == WICK_ANY ? shape->size[i] < 1 : shape->size[i] != port->shape.size[i])
            return fail(WICK_INVALID, "the input \"%s\" is %s, so it cannot be given as %s", port->name,
                        shape_phrase(port->shape).text, shape_phrase(*shape).text);
    return WICK_OK;
}

static wick_status find_output_shapes(const wick_model *model, const wick_shape *inputs, wick_shape *shapes,
                                      wick_shape *outputs) {
    for (int i = 0; i < model->input_count; i++) TRY(input_shape(model, inputs, i, &shapes[i]));
    TRY(infer_shapes(model, shapes));
    for (int i = 0; i < model->output_count; i++) outputs[i] = shapes[model->outputs[i].opts.node->index];
    return WICK_OK;
}

wick_status wick_output_shapes(const wick_model *model, const wick_shape *inputs, wick_shape *outputs) {
    TRY(need_compiled(model));
    if (!outputs) return fail(WICK_INVALID, "`outputs` is NULL");
    wick_shape *shapes = NEW(wick_shape, model->layer_count);
    wick_status status = shapes ? find_output_shapes(model, inputs, shapes, outputs) : failure();
    free(shapes);
    return status;
}

static wick_status bind_inputs(struct predictor *predictor, const wick_predict_one_opts *opts) {
    wick_model *model = opts->model;
    for (int i = 0; i < model->input_count; i++) {
        const wick_port *port = &model->input_ports[i];
        wick_dtype type = opts->pixels && port->type == WICK_F32 ? WICK_U8 : port->type;
        wick_shape shape;
        TRY(input_shape(model, opts->shapes, i, &shape));
        if (!opts->x[i]) return fail(WICK_INVALID, "`x[%d]` is NULL, and must be the input \"%s\"", i, port->name);
        predictor->data.x[i] = (wick_array){port->name, opts->x[i], type, with_first(1, shape), 0};
    }
    if (predictor->is_open) return dataset_bind(&predictor->pass.set, model, &predictor->data, MODE_PREDICT);
    wick_status status = pass_open(&predictor->pass, model, (struct errand){&predictor->data, .mode = MODE_PREDICT});
    if (status) pass_close(&predictor->pass);
    predictor->is_open = !status;
    return status;
}

static wick_status bind_results(struct predictor *predictor, const wick_predict_one_opts *opts) {
    const wick_model *model = opts->model;
    struct dataset *set = &predictor->pass.set;
    size_t state_size = (size_t)model->state_size;
    for (int i = 0; i < model->output_count; i++) {
        if (!opts->y[i])
            return fail(WICK_INVALID, "`y[%d]` is NULL, and must be room for the output \"%s\"", i,
                        model->output_ports[i].name);
        dataset_bind_floats(set, output_feed(model, i), opts->y[i], wick_elements(output_shape(set, model, i)), true);
    }
    set->layout.keeps_state = opts->keep_state && state_size;
    if (!set->layout.keeps_state) return WICK_OK;
    dataset_bind_floats(set, state_feed(model, false), predictor->state, state_size, false);
    dataset_bind_floats(set, state_feed(model, true), predictor->state + state_size, state_size, true);
    return WICK_OK;
}

wick_status wick_predict_one_with(const wick_predict_one_opts *opts) {
    wick_predict_one_opts asked;
    TRY(copy_sized_opts(&asked, sizeof asked, opts));
    wick_model *model = asked.model;
    TRY(need_idle(model));
    size_t state_bytes = (size_t)model->state_size * sizeof(float);
    if (!model->predictor) model->predictor = host_alloc(1, sizeof *model->predictor + 2 * state_bytes);
    struct predictor *predictor = model->predictor;
    if (!predictor) return failure();

    TRY(bind_inputs(predictor, &asked));
    TRY(bind_results(predictor, &asked));
    TRY(pass_run(&predictor->pass, &(struct tally){0}));
    if (asked.keep_state) memcpy(predictor->state, predictor->state + model->state_size, state_bytes);
    return WICK_OK;
}

void wick_reset_state(wick_model *model) {
    if (model && model->predictor) memset(model->predictor->state, 0, (size_t)model->state_size * sizeof(float));
}

void free_predictor(wick_model *model) {
    if (model->predictor && model->predictor->is_open) pass_close(&model->predictor->pass);
    free(model->predictor);
}
