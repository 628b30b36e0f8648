/* Writing a description. Jansson's setters take NULL and then fail, so one check at the end of each object is enough.
 */
#include "model/file/description.h"

#include <float.h>

/* The shortest decimal that reads back as the same float: 0.001, not 0.00100000005. */
static json_t *float_json(float value) {
    char text[32];
    for (int digits = 1; digits <= FLT_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if ((float)strtod(text, NULL) == value) break;
    }
    return json_real(strtod(text, NULL));
}

static json_t *unless_failed(int failed, json_t *json) {
    if (!failed) return json;
    json_decref(json);
    return NULL;
}

static json_t *shape_json(const struct option *option, const wick_shape *shape) {
    json_t *json = sizes_json(shape->size, shape->rank);
    int failed = 0;
    for (int i = 0; option->fallback != 0 && i < shape->rank; i++)
        if (shape->size[i] == WICK_ANY)
            failed |= json_array_set_new(json, (size_t)i, json_integer((int)option->fallback));
    return unless_failed(failed, json);
}

static json_t *option_json(const struct option *option, const void *value) {
    const int *sizes = value;
    switch (option->kind) {
    case OPTION_COUNT: return json_integer(*(const int *)value);
    case OPTION_PAIR: return sizes_json(value, 2);
    case OPTION_MARGINS: return json_pack("[[ii][ii]]", sizes[0], sizes[1], sizes[2], sizes[3]);
    case OPTION_SHAPE: return shape_json(option, value);
    case OPTION_LAYER: return json_string((*(const wick_node *)value)->name);
    case OPTION_FUNCTION: return json_string((*(const wick_function *const *)value)->name);
    case OPTION_FLAG: return json_true();
    case OPTION_CHOICE: return json_string(option->choices[*(const int *)value]);
    default: return float_json(*(const float *)value);
    }
}

/* What need not be said: a flag that is not set, one group, no layer, or a float that is zero by default. */
static bool is_off(const struct option *option, const void *value) {
    if (option->required) return false;
    if (option->kind == OPTION_FLAG) return !*(const bool *)value;
    if (option->kind == OPTION_COUNT) return *(const int *)value == 1;
    if (option->kind == OPTION_LAYER) return !*(const wick_node *)value;
    return option->kind >= OPTION_NUMBER && option->fallback == 0 && *(const float *)value == 0;
}

static json_t *with_options(json_t *object, const struct option *table, const void *opts) {
    int failed = 0;
    for (; table->key; table++)
        if (!is_off(table, option_in(table, opts)))
            failed |= json_object_set_new(object, table->key, option_json(table, option_in(table, opts)));
    return unless_failed(failed, object);
}

static json_t *layer_json(const struct wick_layer *layer) {
    json_t *object = json_pack("{s:s, s:s}", "name", layer->name, "type", layer->type->name);
    int failed = layer->input_count && json_object_set_new(object, "inputs", json_array());
    for (int i = 0; i < layer->input_count; i++)
        failed |= json_array_append_new(json_object_get(object, "inputs"), json_string(layer->inputs[i]->name));
    return with_options(unless_failed(failed, object), layer->type->options, layer->opts);
}

wick_status write_description(const wick_model *model, char **text) {
    wick_optimizer kind = model->optimizer.optimizer;
    json_t *root = json_pack("{s:i, s:[], s:[]}", "wick", FORMAT_VERSION, "layers", "outputs");
    json_t *optimizer = json_pack("{s:s}", "type", optimizer_names[kind]);
    int failed =
        json_object_set_new(root, "optimizer", with_options(optimizer, optimizer_options(kind), &model->optimizer));
    for (int i = 0; i < model->layer_count; i++)
        failed |= json_array_append_new(json_object_get(root, "layers"), layer_json(model->layers[i]));
    for (int i = 0; i < model->output_count; i++) {
        json_t *output = json_pack("{s:s}", "name", model->output_ports[i].name);
        failed |= json_array_append_new(json_object_get(root, "outputs"),
                                        with_options(output, output_options, &model->outputs[i].opts));
    }
    wick_status status = failed ? json_failure() : print_json(root, text);
    json_decref(root);
    return status;
}
