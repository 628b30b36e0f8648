/* The graph of layers in Graphviz's DOT language. A node's id is a number, so names appear only inside labels. */
#include "model/model.h"

#include <errno.h>
#include <string.h>

/* In a label, Graphviz gives meanings to backslashes and to HTML's entities. */
static void print_text(FILE *to, const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') fputc('\\', to);
        fputc(*text, to);
        if (*text == '&') fputs("amp;", to);
    }
}

/* Adds an option to the label, if the layer has it and it does something. */
static void print_option(FILE *to, const struct wick_layer *layer, const char *key) {
    const struct option *option = find_option(layer->type->options, key);
    if (!option) return;
    const int *value = option_in(option, layer->opts);
    if (option->kind == OPTION_CHOICE && *value) fprintf(to, ", %s", option->choices[*value]);
    if (option->kind == OPTION_COUNT && *value > 1) fprintf(to, ", %s %d", key, *value);
    if (option->kind == OPTION_PAIR && value[0] * value[1] > 1) fprintf(to, ", %s %dx%d", key, value[0], value[1]);
}

static const char *loss_of(const wick_model *model, const struct wick_layer *layer) {
    for (int i = 0; i < model->output_count; i++)
        if (model->outputs[i].opts.node == layer)
            return find_option(output_options, "loss")->choices[model->outputs[i].opts.loss];
    return NULL;
}

static const char *colour_of(const struct wick_layer *layer) {
    if (is_input(layer)) return "#d9f0d3";
    return layer->weight_count || layer->owner ? "#dbe9f6" : "#f2f2f2";
}

static void print_node(FILE *to, const wick_model *model, const struct wick_layer *layer) {
    static const char *const shown[] = {"kernel", "window", "stride", "dilation", "groups", "activation"};
    const char *loss = loss_of(model, layer);
    fprintf(to, "    %d [label=\"", layer->index);
    print_text(to, layer->name);
    fprintf(to, "\\n%s", layer->type->name);
    for (int i = 0; i < COUNT_OF(shown); i++) print_option(to, layer, shown[i]);
    fprintf(to, "\\n%s", shape_phrase(layer->shape).text);
    if (loss) fprintf(to, "\\nloss: %s", loss);
    fprintf(to, "\", fillcolor=\"%s\"%s];\n", colour_of(layer), loss ? ", penwidth=2.5" : "");
}

static void print_edges(FILE *to, const struct wick_layer *layer) {
    for (int i = 0; i < layer->input_count; i++) fprintf(to, "    %d -> %d;\n", layer->inputs[i]->index, layer->index);
    if (layer->owner)
        fprintf(to, "    %d -> %d [style=dashed, color=\"#2166ac\", constraint=false];\n", layer->owner->index,
                layer->index);
}

wick_status wick_plot(const wick_model *model, FILE *to) {
    TRY(need_compiled(model));
    if (!to) return fail(WICK_INVALID, "the stream for the plot is NULL");

    fputs("digraph model {\n"
          "    graph [ranksep=0.3, nodesep=0.45];\n"
          "    node [shape=box, style=\"rounded,filled\", fontname=\"Helvetica\", fontsize=11];\n"
          "    edge [arrowsize=0.7];\n",
          to);
    for (int i = 0; i < model->layer_count; i++) {
        print_node(to, model, model->layers[i]);
        print_edges(to, model->layers[i]);
    }
    fputs("}\n", to);
    return fflush(to) || ferror(to) ? fail(WICK_BAD_FILE, "cannot write the plot: %s", strerror(errno)) : WICK_OK;
}
