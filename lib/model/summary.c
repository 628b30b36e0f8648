/* The table of layers. */
#include "model/model.h"

#include <errno.h>
#include <string.h>

enum { NAME, TYPE, SHAPE, PARAMETERS, INPUTS, COLUMNS };

struct row {
    char cells[COLUMNS][MESSAGE_BYTES / 2];
};

static void fill_row(const struct wick_layer *layer, struct row *row) {
    size_t parameters = 0, bytes = sizeof row->cells[0];
    for (int i = 0; i < layer->weight_count; i++) parameters += wick_elements(layer->weights[i].shape);
    snprintf(row->cells[NAME], bytes, "%s", layer->name);
    snprintf(row->cells[TYPE], bytes, "%s", layer->type->name);
    snprintf(row->cells[SHAPE], bytes, "%s", shape_phrase(layer->shape).text);
    snprintf(row->cells[PARAMETERS], bytes, "%s", count_phrase(parameters).text);
    row->cells[INPUTS][0] = '\0';
    for (int i = 0; i < layer->input_count; i++) list_item(row->cells[INPUTS], bytes, layer->inputs[i]->name);
}

/* printf's widths count bytes, and a name may have letters of several. */
static int letters(const char *text) {
    int count = 0;
    for (; *text; text++) count += (*text & 0xC0) != 0x80;
    return count;
}

static void print_row(FILE *to, const struct row *row, const int *widths) {
    for (int column = NAME; column < PARAMETERS; column++)
        fprintf(to, "%s%*s  ", row->cells[column], widths[column] - letters(row->cells[column]), "");
    fprintf(to, "%*s%s%s\n", widths[PARAMETERS], row->cells[PARAMETERS], *row->cells[INPUTS] ? "  " : "",
            row->cells[INPUTS]);
}

wick_status wick_summary(const wick_model *model, FILE *to) {
    static const struct row heading = {{"layer", "type", "output", "parameters", "inputs"}};
    TRY(need_compiled(model));
    if (!to) return fail(WICK_INVALID, "the stream for the summary is NULL");

    struct row row;
    int widths[COLUMNS];
    for (int column = 0; column < COLUMNS; column++) widths[column] = letters(heading.cells[column]);
    for (int i = 0; i < model->layer_count; i++) {
        fill_row(model->layers[i], &row);
        for (int column = 0; column < COLUMNS; column++)
            widths[column] = MAX(widths[column], letters(row.cells[column]));
    }
    print_row(to, &heading, widths);
    for (int i = 0; i < model->layer_count; i++) {
        fill_row(model->layers[i], &row);
        print_row(to, &row, widths);
    }

    const wick_model_info *info = &model->info;
    fprintf(to, "%s parameters (%s)", count_phrase(info->parameters).text,
            bytes_phrase(info->parameters * sizeof(float)).text);
    if (info->trainable_parameters < info->parameters)
        fprintf(to, ", of which %s are trainable", count_phrase(info->trainable_parameters).text);
    fputc('\n', to);
    return fflush(to) || ferror(to) ? fail(WICK_BAD_FILE, "cannot write the summary: %s", strerror(errno)) : WICK_OK;
}
