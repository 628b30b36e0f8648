/* A kernel's arguments, and the text around its body. */
#include "cuda/generate/writer.h"

#include <stdarg.h>
#include <string.h>

struct code code_of(const char *format, ...) {
    struct code code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(code.text, sizeof code.text, format, arguments);
    va_end(arguments);
    return code;
}

void write_line(struct writer *w, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("    ", w->body);
    vfprintf(w->body, format, arguments);
    fputc('\n', w->body);
    va_end(arguments);
}

/* Arguments are named by their place, so that like stages have the same source. Equal numbers are not merged: the
 * source must not depend on their values. */
static struct code name_of(struct writer *w, struct argument argument) {
    struct stage *stage = w->stage;
    bool merges = argument.kind != ARG_NUMBER && argument.kind != ARG_TRAY;
    for (int i = 0; i < stage->argument_count && merges; i++)
        if (stage->arguments[i].kind == argument.kind && stage->arguments[i].value == argument.value)
            return code_of("a%d", i);
    struct argument *added = APPEND(stage->arguments, stage->argument_count);
    if (added)
        *added = argument;
    else
        w->status = failure();
    return code_of("a%d", stage->argument_count - 1);
}

struct code variable(struct writer *w, int value) {
    return name_of(w, (struct argument){ARG_NUMBER, .value = value});
}

struct code number(struct writer *w, int value) {
    return w->general ? variable(w, value) : code_of("%d", value);
}

struct code float_bits(struct writer *w, float value) {
    int bits;
    memcpy(&bits, &value, sizeof bits);
    return variable(w, bits);
}

struct code size_code(struct writer *w, tensor_id tensor) {
    if (w->general || w->program->tensors[tensor].varies)
        return name_of(w, (struct argument){ARG_SIZE, .value = tensor});
    return code_of("%zu", size_of(w->program, tensor));
}

struct code address(struct writer *w, tensor_id tensor) {
    return tensor ? name_of(w, (struct argument){ARG_TENSOR, .value = tensor}) : code_of("NULL");
}

struct code control_code(struct writer *w) {
    return name_of(w, (struct argument){.kind = ARG_CONTROL});
}

struct code tray(struct writer *w, tensor_id sum, int axis) {
    struct copies *copies = &w->step->copies[sum];
    int count = w->stage->blocks[axis];
    struct code to = name_of(w, (struct argument){count > 1 ? ARG_TRAY : ARG_TENSOR, sum, copies->count});
    if (count > 1) copies->count += count;
    return code_of("{%s, (int)blockIdx.%c, (int)gridDim.%c}", to.text, "xy"[axis], "xy"[axis]);
}

static struct code axis_code(struct writer *w, struct conv_axis a, bool varies) {
    struct code (*size)(struct writer *, int) = varies ? variable : number;
    return code_of("{%s, %s, %s, %s, %s, %s}", size(w, a.in).text, size(w, a.out).text, number(w, a.taps).text,
                   number(w, a.stride).text, number(w, a.dilation).text, size(w, a.pad).text);
}

struct code conv_code(struct writer *w, struct conv c, bool varies) {
    return code_of("{%s, %s, %s, %s, %s}", axis_code(w, c.down, varies).text, axis_code(w, c.across, varies).text,
                   number(w, c.channels).text, number(w, c.filters).text,
                   c.groups > 1 ? number(w, c.groups).text : "1");
}

const char *activation_code(enum activation activation) {
    static const char *const names[] = {"LINEAR", "RELU", "LEAKY_RELU", "SIGMOID", "TANH", "GELU", "SILU"};
    return names[activation];
}

const char *ending_code(const struct op *op) {
    if (op->in[IN_SAVED]) return "END_SAVED";
    return op->in[IN_BIAS] ? "END_BIAS" : "END_PLAIN";
}

int blocks_at_once(const struct writer *w, long wanted) {
    const struct card *card = w->step->queue->card;
    int fit = shared_floats_of(card) / MAX(w->stage->shared_floats, 1);
    return (int)MIN(wanted, (long)card->multiprocessors * MIN(fit, w->resident));
}

static void write_whole(FILE *to, const struct writer *w, const char *body) {
    static const char *const types[] = {
        [ARG_NUMBER] = "int ",
        [ARG_SIZE] = "int ",
        [ARG_TENSOR] = "float *",
        [ARG_TRAY] = "float *",
        [ARG_CONTROL] = "const control *",
    };
    fprintf(to, "#define THREADS %d\n#define SLICED %s\n", w->stage->threads, truth(w->sliced));
    fprintf(to, "#include \"cuda/kernels/%s\"\n#include \"cuda/kernels/rows.cuh\"\n\n", w->header);
    fprintf(to, "extern \"C\" __global__ void __launch_bounds__(THREADS, %d) stage(", w->resident);
    for (int i = 0; i < w->stage->argument_count; i++)
        fprintf(to, "%s%sa%d", i ? ", " : "", types[w->stage->arguments[i].kind], i);
    fputs(") {\n", to);
    if (w->stage->shared_floats) fputs("    extern __shared__ __align__(16) float shared[];\n", to);
    fprintf(to, "%s}\n", body);
}

static bool close_text(FILE *file) {
    bool failed = !file || ferror(file);
    return file && fclose(file) == 0 && !failed;
}

wick_status generate_stage(struct step *step, struct stage *stage, char **source) {
    char *body = NULL;
    size_t bytes = 0;
    struct writer w = {step, step->program, stage, .body = open_memstream(&body, &bytes), .resident = 4};
    stage->blocks[1] = 1;
    if (w.body) (stage->method == BY_ROW ? write_row_kernel : write_layer_kernel)(&w);

    *source = NULL;
    FILE *whole = close_text(w.body) && body && !w.status ? open_memstream(source, &bytes) : NULL;
    if (whole) write_whole(whole, &w, body);
    free(body);
    if (close_text(whole) && *source) return WICK_OK;
    free(*source);
    *source = NULL;
    return w.status ? w.status : fail(WICK_NO_MEMORY, "the host has no memory left for a kernel's source");
}
