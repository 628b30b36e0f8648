/* Reading a description. It fills the same option structs as a C program does, and calls the same functions. */
#include "model/file/description.h"

#include <limits.h>
#include <string.h>

static wick_status wrong(const char *key, const char *must_be) {
    return fail(WICK_BAD_FILE, "`%s` must be %s", key, must_be);
}

/* A key whose value is null counts as left out. */
static json_t *member(const json_t *object, const char *key) {
    json_t *json = json_object_get(object, key);
    return json_is_null(json) ? NULL : json;
}

static bool read_size(const json_t *json, int *size) {
    double value = json_number_value(json);
    if (value < 1 || value > INT_MAX || value != (int)value) return false;
    *size = (int)value;
    return true;
}

static bool read_pair(const json_t *json, int *pair) {
    if (!json_is_array(json)) return read_size(json, pair);
    return json_array_size(json) == 2 && read_size(json_array_get(json, 0), pair) &&
           read_size(json_array_get(json, 1), pair + 1);
}

/* As in Keras: one number for all sides, one for each axis, or two for each. */
static bool read_margins(const json_t *json, int *margins) {
    for (size_t i = 0; i < 4; i++) {
        const json_t *axis = json_array_size(json) == 2 ? json_array_get(json, i / 2) : json;
        const json_t *side = json_array_size(axis) == 2 ? json_array_get(axis, i % 2) : axis;
        if (!json_is_number(side) || (json_number_value(side) != 0 && !read_size(side, &margins[i]))) return false;
    }
    return true;
}

static bool read_shape(const struct option *option, const json_t *json, wick_shape *shape) {
    bool good = json_is_array(json) && json_array_size(json) < WICK_MAX_RANK;
    for (shape->rank = 0; good && (size_t)shape->rank < json_array_size(json); shape->rank++) {
        const json_t *size = json_array_get(json, (size_t)shape->rank);
        shape->size[shape->rank] = WICK_ANY;
        bool is_open = json_is_null(size) || (option->fallback != 0 && json_number_value(size) == option->fallback);
        good = is_open || read_size(size, &shape->size[shape->rank]);
    }
    return good;
}

static wick_status read_option(const struct option *option, const json_t *json, void *value) {
    const char *key = option->key;
    switch (option->kind) {
    case OPTION_COUNT: return read_size(json, value) ? WICK_OK : wrong(key, "a whole number from 1 to 2^28");
    case OPTION_PAIR: return read_pair(json, value) ? WICK_OK : wrong(key, "two whole numbers from 1, such as [3, 3]");
    case OPTION_SHAPE:
        return read_shape(option, json, value) ? WICK_OK : wrong(key, "a list of up to 7 sizes, each from 1 or null");
    case OPTION_MARGINS:
        return read_margins(json, value) ? WICK_OK : wrong(key, "whole numbers, as [[top, bottom], [left, right]]");
    case OPTION_LAYER:
    case OPTION_FUNCTION: return json_is_string(json) ? WICK_OK : wrong(key, "a name"); /* read_names() looks it up */
    case OPTION_FLAG:
        *(bool *)value = json_is_true(json);
        return json_is_boolean(json) ? WICK_OK : wrong(key, "true or false");
    case OPTION_CHOICE:
        return json_is_string(json) ? find_choice(option->choices, key, json_string_value(json), value)
                                    : wrong(key, "a string");
    default:
        *(float *)value = wick_exactly((float)json_number_value(json));
        return json_is_number(json) ? WICK_OK : wrong(key, "a number");
    }
}

static wick_status check_key(const char *key, const struct option *table, const char *const *others) {
    char known[MESSAGE_BYTES / 2] = "";
    if (find_option(table, key)) return WICK_OK;
    for (; *others; others++) {
        if (strcmp(*others, key) == 0) return WICK_OK;
        list_item(known, sizeof known, *others);
    }
    for (; table->key; table++) list_item(known, sizeof known, table->key);
    return fail(WICK_BAD_FILE, "unknown key \"%.100s\"; the keys are %s", key, known);
}

/* Reads an object whose keys are the table's options, and the `others`, which the caller reads. */
static wick_status read_options(json_t *object, const struct option *table, const char *const *others, void *opts) {
    const char *key;
    json_t *json;
    json_object_foreach(object, key, json) TRY(check_key(key, table, others));
    for (; table->key; table++) {
        json = member(object, table->key);
        if (json) TRY(read_option(table, json, option_in(table, opts)));
        if (!json && table->required) return fail(WICK_BAD_FILE, "it needs `%s`", table->key);
    }
    return WICK_OK;
}

static wick_status read_string(const json_t *object, const char *key, const char **text) {
    *text = json_string_value(json_object_get(object, key));
    return *text ? WICK_OK : fail(WICK_BAD_FILE, "it needs a `%s`, as a string", key);
}

static wick_status need_layer(const wick_model *model, const char *name, wick_node *layer) {
    *layer = find_layer(model, name);
    return *layer ? WICK_OK : fail(WICK_BAD_FILE, "no layer before it is named \"%s\"", name);
}

/* A function that the caller did not give is `absent`, a name alone. Such a model can be looked at, but not run. */
static wick_status read_names(const wick_model *model, const json_t *object, const struct option *table, void *opts,
                              wick_function *absent) {
    for (; table->key; table++) {
        const char *name = json_string_value(json_object_get(object, table->key));
        if (name && table->kind == OPTION_LAYER) TRY(need_layer(model, name, option_in(table, opts)));
        if (!name || table->kind != OPTION_FUNCTION) continue;
        const wick_function *const *known = model->functions;
        while (known && *known && strcmp((*known)->name, name) != 0) known++;
        *absent = (wick_function){.name = name};
        *(const wick_function **)option_in(table, opts) = known && *known ? *known : absent;
    }
    return WICK_OK;
}

static wick_status read_inputs(const wick_model *model, const json_t *names, int slots, wick_node *inputs) {
    size_t count = json_array_size(names);
    if (!names && slots && !model->layer_count) return fail(WICK_BAD_FILE, "it comes first, so it has no input");
    if (!names && slots) inputs[0] = model->layers[model->layer_count - 1];
    if (!names) return WICK_OK;
    if (!json_is_array(names)) return wrong("inputs", "a list of layers' names");
    if (count > (size_t)slots || (slots && !count))
        return fail(WICK_BAD_FILE, "it has %zu inputs, and takes %s%d", count, slots > 1 ? "up to " : "", slots);
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        TRY(name ? need_layer(model, name, &inputs[i]) : wrong("inputs", "a list of layers' names"));
    }
    return WICK_OK;
}

static wick_status read_layer(wick_model *model, json_t *json) {
    const char *name, *type_name;
    const struct layer_type *type;
    if (read_string(json, "name", &name)) return fail_in("layer %d", model->layer_count + 1);
    if (read_string(json, "type", &type_name) || find_layer_type(type_name, &type))
        return fail_in("layer \"%s\"", name);

    void *opts = host_alloc(1, type->opts_bytes);
    if (!opts) return failure();
    *opts_name(type, opts) = name;
    wick_status status;
    wick_function absent;
    if (read_options(json, type->options, (const char *const[]){"name", "type", "inputs", NULL}, opts) ||
        read_names(model, json, type->options, opts, &absent) ||
        read_inputs(model, member(json, "inputs"), type->input_slots, opts_inputs(opts)))
        status = fail_in("layer \"%s\" (%s)", name, type->name);
    else
        status = new_layer(model, type, opts) ? WICK_OK : failure();
    free(opts);
    return status;
}

static wick_status read_output(wick_model *model, json_t *json) {
    wick_output_opts opts = {0};
    const char *name;
    if (read_string(json, "name", &name)) return fail_in("output %d", model->output_count + 1);
    if (need_layer(model, name, &opts.node) ||
        read_options(json, output_options, (const char *const[]){"name", NULL}, &opts))
        return fail_in("the output \"%s\"", name);
    wick_output_with(model, &opts);
    return need_model(model);
}

static wick_status read_optimizer(json_t *json, wick_compile_opts *opts) {
    const char *name;
    int kind = 0;
    TRY(read_string(json, "type", &name));
    TRY(find_choice(optimizer_names, "type", name, &kind));
    opts->optimizer = (wick_optimizer)kind;
    return read_options(json, optimizer_options(opts->optimizer), (const char *const[]){"type", NULL}, opts);
}

static wick_status read_list(wick_model *model, const json_t *root, const char *key,
                             wick_status (*read_item)(wick_model *, json_t *)) {
    const json_t *list = json_object_get(root, key);
    if (!json_array_size(list)) return wrong(key, "a list with something in it");
    for (size_t i = 0; i < json_array_size(list); i++) TRY(read_item(model, json_array_get(list, i)));
    return WICK_OK;
}

static wick_status read_root(wick_model *model, json_t *root) {
    json_t *version = json_object_get(root, "wick"), *optimizer = member(root, "optimizer");
    wick_compile_opts opts = {.model = model};
    if (!json_is_integer(version)) return fail(WICK_BAD_FILE, "it is not a wick description: it has no `wick` version");
    if (json_integer_value(version) != FORMAT_VERSION)
        return fail(WICK_BAD_FILE, "it is in version %lld of the format, and this wick reads version %d",
                    (long long)json_integer_value(version), FORMAT_VERSION);
    TRY(read_options(root, &(struct option){0}, (const char *const[]){"wick", "layers", "outputs", "optimizer", NULL},
                     NULL));
    TRY(read_list(model, root, "layers", read_layer));
    TRY(read_list(model, root, "outputs", read_output));
    if (optimizer && read_optimizer(optimizer, &opts)) return fail_in("the optimizer");
    model->keeps_order = true;
    return wick_compile_with(&opts);
}

wick_status read_description(wick_model *model, const char *text, size_t bytes) {
    json_t *root;
    TRY(parse_json(text, bytes, "its description", &root));
    wick_status status = read_root(model, root);
    json_decref(root);
    return status;
}
