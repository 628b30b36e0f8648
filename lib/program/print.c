/* A program as a table of ops, and its arena as a picture. */
#include "program/print.h"

#include <string.h>

static void list_tensors(const struct program *program, const tensor_id *ids, int count, char *list, size_t bytes) {
    static const char letters[] = {
        [TENSOR_ROWS] = 't', [TENSOR_SCRATCH] = 's', [TENSOR_WEIGHT] = 'w', [TENSOR_SUM] = 'g', [TENSOR_ON_CHIP] = 'c'};
    for (int i = 0; i < count; i++) {
        char name[16];
        const struct tensor *tensor = &program->tensors[ids[i]];
        snprintf(name, sizeof name, "%c%d", letters[tensor->is_workspace ? TENSOR_SCRATCH : tensor->kind], ids[i]);
        if (ids[i]) list_item(list, bytes, name);
    }
}

int widest_layer(const struct program *program) {
    int width = (int)strlen("layer");
    for (int i = 0; i < program->op_count; i++) width = MAX(width, (int)strlen(program->ops[i].layer));
    return width;
}

void program_print(const struct program *program, FILE *to) {
    int layer_width = widest_layer(program), stage = 0;
    fprintf(to, "  stage  %-*s  %-19s  %-36s  kernel\n", layer_width, "layer", "op", "tensors");
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++) {
        char in[96] = "", out[64] = "", both[168], number[16] = "";
        list_tensors(program, op->in, OP_INPUTS, in, sizeof in);
        list_tensors(program, op->out, OP_OUTPUTS, out, sizeof out);
        snprintf(both, sizeof both, "%s%s-> %s", in, *in ? " " : "", out);
        if (!op->joined) snprintf(number, sizeof number, "%d", ++stage);
        fprintf(to, "  %5s  %-*s  %-19s  %-36s  %s\n", number, layer_width, op->layer, op_name(op), both,
                op->kernel ? op->kernel : "");
    }
    fprintf(to, "  t: in the arena, c: on the chip, s: a kernel's workspace, w: a weight, g: a gradient or a tally\n");
}

struct stage_phrase stage_phrase(const struct program *program, const struct op *first) {
    struct stage_phrase phrase;
    int more = stage_length(program, (int)(first - program->ops)) - 1;
    snprintf(phrase.text, sizeof phrase.text, more ? "%s %.200s and %d more ops" : "%s %.200s", first->layer,
             op_name(first), more);
    return phrase;
}

static size_t planned_bytes(const struct program *program, tensor_id id) {
    return tensor_extent(&program->tensors[id], program->arena_rows) * sizeof(float);
}

/* Names are UTF-8 without control characters. XML forbids two more, U+FFFE and U+FFFF, which become U+FFFD. */
static void print_as_text(const char *text, FILE *to) {
    for (; *text; text++)
        if (strchr("<>&\"", *text)) {
            fprintf(to, "&#%d;", *text);
        } else if (strncmp(text, "\xEF\xBF\xBE", 3) == 0 || strncmp(text, "\xEF\xBF\xBF", 3) == 0) {
            fputs("&#xFFFD;", to);
            text += 2;
        } else {
            fputc(*text, to);
        }
}

enum { WIDTH = 900, HEIGHT = 480, LEFT = 80, TOP = 40, BOTTOM = 40, LABEL_HEIGHT = 12, LETTER_WIDTH = 7 };

static void draw_tensor(const struct program *program, const struct op *op, tensor_id id, int stages, size_t top,
                        FILE *to) {
    const struct tensor *tensor = &program->tensors[id];
    size_t bytes = planned_bytes(program, id);
    int x = LEFT + tensor->first_stage * WIDTH / stages, width = LEFT + (tensor->last_stage + 1) * WIDTH / stages - x;
    int y = TOP + (int)(tensor->offset * sizeof(float) * HEIGHT / top), height = MAX((int)(bytes * HEIGHT / top), 1);
    fprintf(to, "<rect x='%d' y='%d' width='%d' height='%d' fill='%s' fill-opacity='0.8' stroke='white'><title>", x, y,
            width, height, tensor->is_workspace ? "#f0b775" : "#8db8e0");
    print_as_text(op->layer, to);
    fprintf(to, ": %s, %s</title></rect>\n", op_name(op), bytes_phrase(bytes).text);
    if (height < LABEL_HEIGHT || width < LETTER_WIDTH * (int)strlen(op->layer)) return;
    fprintf(to, "<text x='%d' y='%d' text-anchor='middle'>", x + width / 2, y + height / 2 + 4);
    print_as_text(op->layer, to);
    fputs("</text>\n", to);
}

void program_draw(const struct program *program, FILE *to) {
    int stages = 1;
    size_t top = 1;
    for (tensor_id id = 1; id < program->tensor_count; id++) {
        const struct tensor *tensor = &program->tensors[id];
        if (!in_arena(tensor) || tensor->first_stage < 0) continue;
        stages = MAX(stages, tensor->last_stage + 1);
        top = MAX(top, tensor->offset * sizeof(float) + planned_bytes(program, id));
    }
    fprintf(
        to,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='11'>\n"
        "<rect width='100%%' height='100%%' fill='white'/>\n"
        "<text x='%d' y='24' font-size='14'>The arena for %d row%s: activations in blue, workspace in orange</text>\n"
        "<rect x='%d' y='%d' width='%d' height='%d' fill='none' stroke='#999'/>\n",
        LEFT + WIDTH + 20, TOP + HEIGHT + BOTTOM, LEFT, program->arena_rows, program->arena_rows == 1 ? "" : "s", LEFT,
        TOP, WIDTH, HEIGHT);
    for (int quarter = 0; quarter <= 4; quarter++)
        fprintf(to, "<text x='%d' y='%d' text-anchor='end'>%s</text>\n", LEFT - 6, TOP + HEIGHT * quarter / 4 + 4,
                bytes_phrase(top * (size_t)quarter / 4).text);
    fprintf(to, "<text x='%d' y='%d' text-anchor='middle'>stages 1 to %d: forward, then backward</text>\n",
            LEFT + WIDTH / 2, TOP + HEIGHT + 24, stages);
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++)
        for (int i = 0; i < OP_OUTPUTS; i++)
            if (in_arena(&program->tensors[op->out[i]])) draw_tensor(program, op, op->out[i], stages, top, to);
    fputs("</svg>\n", to);
}
