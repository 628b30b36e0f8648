/* A kernel that takes each row through a list of ops: one call for each, with a barrier wherever one needs it.
 *
 * Joined ops get a block for each row, and shared memory as chip.c lays it out. An op on its own gets no shared memory,
 * and as many blocks for each row as it can use. */
#include "cuda/chip.h"
#include "cuda/generate/writer.h"

/* Some memory that ops may race on: a slot, or if negative, a tensor in global memory. */
typedef int place;
enum { SCRATCH = MAX_SLOTS, MAX_TOUCHES = MAX_JOINED * (OP_INPUTS + OP_OUTPUTS + 4) };

struct touch {
    place place;
    bool writes;
};

struct row_writer {
    struct writer *w;
    struct chip chip;
    bool copied[MAX_SLOTS], has_weights;
    struct touch touches[MAX_TOUCHES]; /* since the last barrier */
    int touch_count;
};

/* ---- Barriers ---- */

static place place_of(const struct row_writer *r, tensor_id tensor) {
    int slot = chip_home(&r->chip, tensor);
    return slot ? slot : -tensor;
}

/* Before a call: a barrier, if another thread may still be writing what it touches, or reading what it writes. */
static void prepare_to_touch(struct row_writer *r, const struct touch *touches, int count) {
    bool races = false;
    for (const struct touch *old = r->touches; old < r->touches + r->touch_count; old++)
        for (int i = 0; i < count; i++) races |= old->place == touches[i].place && (old->writes || touches[i].writes);
    if (races) {
        write_line(r->w, "    __syncthreads();");
        r->touch_count = 0;
    }
    for (int i = 0; i < count; i++)
        if (touches[i].place) r->touches[r->touch_count++] = touches[i];
}

static void prepare_for_op(struct row_writer *r, const struct op *op, const int images[2], bool uses_scratch) {
    struct touch touches[OP_INPUTS + OP_OUTPUTS + 2];
    int count = 0;
    for (int i = 0; i < OP_INPUTS; i++)
        touches[count++] = (struct touch){i < 2 && images[i] ? images[i] : place_of(r, op->in[i]), false};
    for (int i = 0; i < OP_OUTPUTS; i++) touches[count++] = (struct touch){place_of(r, op->out[i]), true};

    /* In the arena too, a result may take the memory of an input. */
    place input = place_of(r, op_overwritable(r->w->program, op));
    touches[count++] = (struct touch){input < 0 && place_of(r, op->out[0]) < 0 ? input : 0, true};
    touches[count++] = (struct touch){uses_scratch ? SCRATCH : 0, true};
    prepare_to_touch(r, touches, count);
}

/* ---- Views ---- */

static struct code slot_view(const struct row_writer *r, int index) {
    const struct slot *slot = &r->chip.slots[index];
    struct image image = slot->image;
    size_t size = size_of(r->w->program, slot->tensor);
    if (!image.channels) return code_of("flat(shared + %d, %zu)", slot->offset, size);
    int pitch = pitch_of(image.channels), row_pitch = image.across.count * pitch;
    int first_pixel = slot->offset - image.down.first * row_pitch - image.across.first * pitch;
    return code_of("view{shared + %d, %zu, %d, %d, %d}", first_pixel, size, image.columns, image.channels, row_pitch);
}

static struct code view_of(const struct row_writer *r, tensor_id tensor) {
    if (!tensor) return code_of("none()");
    if (chip_home(&r->chip, tensor)) return slot_view(r, chip_home(&r->chip, tensor));
    struct code at = address(r->w, tensor), size = size_code(r->w, tensor);
    if (r->w->program->tensors[tensor].kind != TENSOR_ROWS) return code_of("flat(%s, %s)", at.text, size.text);
    return code_of("flat(%s + row * %s, %s)", at.text, size.text, size.text);
}

/* Of weights or sums in shared memory. */
static struct code start_of(const struct row_writer *r, tensor_id tensor) {
    return tensor ? code_of("shared + %d", r->chip.slots[chip_home(&r->chip, tensor)].offset) : code_of("NULL");
}

/* ---- Calls ---- */

static void write_conv(struct row_writer *r, const struct op *op, const int images[2], struct blocking b) {
    struct writer *w = r->w;
    bool back = op->kind == OP_CONV_DATA, on_images = is_image_conv(op);
    struct code shape = conv_code(w, op->conv, false);
    struct code from = on_images ? slot_view(r, images[0]) : view_of(r, op->in[0]);
    if (op->kind == OP_CONV_FILTER && on_images) {
        write_line(w, "    correlate<%d, %d>(%s, %s, %s, %d, shared + %d, %s);", b.taps, b.run, shape.text, from.text,
                   slot_view(r, images[1]).text, b.teams, r->chip.scratch_offset, start_of(r, op->out[0]).text);
    } else if (op->kind == OP_CONV_FILTER) {
        write_line(w, "    correlate_vectors(%s, %s, %s, %s);", shape.text, from.text, view_of(r, op->in[1]).text,
                   start_of(r, op->out[0]).text);
    } else {
        struct code function =
            on_images ? code_of("convolve<%d, %d, %d>", b.rows, b.wide, b.unrolled) : code_of("multiply_vector");
        write_line(w, "    %s(%s, %s, %s, %s,", function.text, truth(back), shape.text, from.text,
                   start_of(r, op->in[1]).text);
        write_line(w, "        {%s, %s, %s, %s, %s, %d, %d, 0, 0});", view_of(r, op->out[0]).text,
                   view_of(r, op->in[IN_SAVED]).text, start_of(r, op->in[IN_BIAS]).text, ending_code(op),
                   activation_code(op->activation), back ? op->conv.down.in : op->conv.down.out,
                   back ? op->conv.across.in : op->conv.across.out);
    }
}

/* `part` is the narrower tensor of a concatenation or a slice. Returns its columns. */
static int write_columns(struct row_writer *r, const struct op *op, tensor_id part, int first) {
    struct writer *w = r->w;
    bool slices = op->kind == OP_SLICE;
    size_t positions = size_of(w->program, slices ? op->in[0] : op->out[0]) / (size_t)op->width;
    int columns = (int)(size_of(w->program, part) / positions);
    write_line(w, "    %s_columns(%s, %s, %s, %s, %s);", slices ? "slice" : "place", number(w, op->width).text,
               number(w, first).text, number(w, columns).text, view_of(r, slices ? op->in[0] : part).text,
               view_of(r, op->out[0]).text);
    return columns;
}

static void write_loss(struct row_writer *r, const struct op *op) {
    struct writer *w = r->w;
    if (works_on_classes(op))
        write_line(w, "    score_classes(%d, %s, %s,", op->loss.kind, truth(op->loss.sparse),
                   number(w, op->width).text);
    else
        write_line(w, "    score_elements(%d, %s,", op->loss.kind, number(w, op->width).text);
    write_line(w, "        {%s, %s, %s,", view_of(r, op->in[0]).text, view_of(r, op->in[1]).text,
               view_of(r, op->in[2]).text);
    write_line(w, "         %s, %s, %s,", view_of(r, op->out[0]).text, view_of(r, op->out[1]).text,
               view_of(r, op->out[2]).text);
    write_line(w, "         weighted(scale%d, %s)});", (int)(op - w->stage->ops), view_of(r, op->in[3]).text);
}

static void write_pool(struct row_writer *r, const struct op *op) {
    bool back = op->kind == OP_MAX_POOL_BACKWARD;
    write_line(r->w, "    %s_row(%s, %s, %s, %s);", op_name(op),
               conv_code(r->w, op->conv, op_varies(r->w->program, op)).text, view_of(r, op->in[0]).text,
               view_of(r, back ? op->in[1] : op->out[0]).text, view_of(r, op->out[!back]).text);
}

/* Even a window's size may follow a WICK_ANY axis here. */
static void write_window_sums(struct row_writer *r, const struct op *op) {
    struct writer *w = r->w;
    bool general = w->general;
    w->general |= op_varies(w->program, op);
    struct code shape = conv_code(w, op->conv, false);
    w->general = general;
    write_line(w, "    sum_windows_row(%s, %s, %s, %s, %s);", truth(op->kind == OP_SPREAD), truth(op->averages),
               shape.text, view_of(r, op->in[0]).text, view_of(r, op->out[0]).text);
}

static void write_function(struct row_writer *r, const struct op *op) {
    struct writer *w = r->w;
    const struct function *f = &op->function;
    unsigned repeating = 0;
    write_line(w, "    function_row<%d>({{", f->code->input_count);
    for (int i = 0; i < f->code->input_count; i++) {
        enum tensor_kind kind = w->program->tensors[op->in[i]].kind;
        repeating |= (unsigned)(kind == TENSOR_WEIGHT || kind == TENSOR_SCRATCH) << i;
        write_line(w, "        %s,", view_of(r, op->in[i]).text);
    }
    struct code key = mentions(f, "uniform") || mentions(f, "normal")
                          ? code_of("row_key(%s->draws, %s, row)", control_code(w).text, variable(w, f->stream).text)
                          : code_of("0");
    write_line(w, "        }, %s}, %u, %d, %s, %s, %s, %s, %s,", view_of(r, op->in[IN_GRADIENT]).text, repeating,
               op->in[IN_GRADIENT] ? f->slope_of : -1, truth(w->program->mode == MODE_TRAIN),
               mentions(f, "constant") ? float_bits(w, f->constant).text : "0", key.text,
               activation_code(op->activation), view_of(r, op->out[0]).text);
    write_line(w,
               "        [](const float *x, float *slope, bool training, float constant, float uniform, float normal) "
               "-> float { %s });",
               f->code->body);
}

static struct code feed_code(struct writer *w, const struct op *op) {
    return code_of("feed_row(%s, %s, row)", control_code(w).text, variable(w, op->feed.index).text);
}

/* The many whose function is named after the op, and takes a width, the inputs and the result. */
static void write_usual(struct row_writer *r, const struct op *op) {
    char inputs[3 * sizeof(struct code)] = "";
    for (int i = 0; op->in[i]; i++) list_item(inputs, sizeof inputs, view_of(r, op->in[i]).text);
    write_line(r->w, "    %s_row(%s, %s, %s);", op_name(op), number(r->w, op->width).text, inputs,
               op->kind == OP_SUM ? start_of(r, op->out[0]).text : view_of(r, op->out[0]).text);
}

static void write_call(struct row_writer *r, const struct op *op) {
    struct writer *w = r->w;
    switch (op->kind) {
    case OP_LOAD:
        write_line(w, "    load_row(%s, %d, %s, %s);", feed_code(w, op).text, op->feed.type, truth(op->feed.as_ids),
                   view_of(r, op->out[0]).text);
        break;
    case OP_STORE: write_line(w, "    store_row(%s, %s);", feed_code(w, op).text, view_of(r, op->in[0]).text); break;
    case OP_ACTIVATE:
        write_line(w, "    activate_row(%s, %s, %s, %s, %s, %s);", activation_code(op->activation),
                   number(w, op->width).text, view_of(r, op->in[0]).text, address(w, op->in[IN_BIAS]).text,
                   view_of(r, op->in[IN_SAVED]).text, view_of(r, op->out[0]).text);
        break;
    case OP_FUNCTION: write_function(r, op); break;
    case OP_SUM_POOL:
    case OP_SPREAD: write_window_sums(r, op); break;
    case OP_NORMALIZE:
        write_line(w, "    normalize_row(%s, %s, %s, %s, %s);", number(w, op->width).text,
                   float_bits(w, op->norm.epsilon).text, view_of(r, op->in[0]).text, view_of(r, op->out[0]).text,
                   view_of(r, op->out[1]).text);
        break;
    case OP_MAP_STEPS:
        write_line(w, "    map_row(%d, %s, %s, %s, %s);", op->map.kind, truth(op->map.reversed),
                   variable(w, op->map.steps).text, view_of(r, op->in[0]).text, view_of(r, op->out[0]).text);
        break;
    case OP_CONCAT:
        for (int i = 0, first = 0; i < OP_INPUTS && op->in[i]; i++) first += write_columns(r, op, op->in[i], first);
        break;
    case OP_SLICE: write_columns(r, op, op->out[0], op->first_column); break;
    case OP_MAX_POOL:
    case OP_MAX_POOL_BACKWARD: write_pool(r, op); break;
    case OP_LOSS: write_loss(r, op); break;
    default: write_usual(r, op); break;
    }
}

static void write_copy(struct row_writer *r, int slot) {
    tensor_id tensor = r->chip.slots[slot].tensor;
    if (!r->chip.slots[slot].is_copy || r->copied[slot]) return;
    r->copied[slot] = true;
    prepare_to_touch(r, (struct touch[]){{place_of(r, tensor), false}, {slot, true}}, 2);
    write_line(r->w, "    copy_row(%s, %s);", view_of(r, tensor).text, slot_view(r, slot).text);
}

static void write_op(struct row_writer *r, int index) {
    const struct op *op = &r->w->stage->ops[index];
    const int *images = r->chip.images[index];
    bool uses_scratch = r->chip.blockings[index].scratch_floats != 0;
    write_copy(r, images[0]);
    write_copy(r, images[1]);
    if (reads_filter(op) && !r->has_weights) { /* They have been on their way while the row was loaded. */
        write_line(r->w, "    await_copies();");
        r->has_weights = true;
        r->touch_count = 0;
    }
    prepare_for_op(r, op, images, uses_scratch);
    if (is_conv(op))
        write_conv(r, op, images, r->chip.blockings[index]);
    else
        write_call(r, op);

    /* After its own barrier, correlate() only adds the scratch to the sums. So its inputs may be overwritten at once.
     */
    if (uses_scratch) {
        r->touches[0] = (struct touch){SCRATCH, false};
        r->touches[1] = (struct touch){place_of(r, op->out[0]), true};
        r->touch_count = 2;
    }
}

/* ---- Around the loop over rows ---- */

static struct code filter_shape(struct conv c) {
    return code_of("%d, %d, %d", c.down.taps * c.across.taps, c.channels, c.filters);
}

/* Whether no op before this one has the tensor as its filter or its result. */
static bool is_first_with(const struct stage *stage, const struct op *op, tensor_id tensor) {
    for (const struct op *before = stage->ops; before < op; before++)
        if (before->in[1] == tensor || before->out[0] == tensor) return false;
    return true;
}

static void write_opening(const struct row_writer *r) {
    struct writer *w = r->w;
    for (const struct op *op = w->stage->ops; op < w->stage->ops + w->stage->op_count; op++) {
        tensor_id bias = op->in[IN_BIAS];
        if (op->kind == OP_LOSS)
            write_line(w, "const loss_scale scale%d = %s->scales[%s];", (int)(op - w->stage->ops), control_code(w).text,
                       number(w, op->loss.output).text);
        if (!reads_filter(op)) continue;
        if (is_first_with(w->stage, op, op->in[1]))
            write_line(w, "stage_weights(%s, %s, %s);", start_of(r, op->in[1]).text, address(w, op->in[1]).text,
                       filter_shape(op->conv).text);
        if (bias)
            write_line(w, "stage_weights(%s, %s, 1, 1, %zu);", start_of(r, bias).text, address(w, bias).text,
                       size_of(w->program, bias));
    }
    if (!r->chip.floats) return;
    write_line(w, "clear(shared + %d, %d);", r->chip.zeros_offset, r->chip.scratch_offset - r->chip.zeros_offset);
    write_line(w, "__syncthreads();");
}

static void write_prefetches(struct writer *w) {
    for (const struct op *op = w->stage->ops + 1; op < w->stage->ops + w->stage->op_count; op++)
        if (op->kind == OP_LOAD)
            write_line(w, "    prefetch_row(%s, %s, %d);", feed_code(w, op).text, size_code(w, op->out[0]).text,
                       op->feed.type == FEED_U8 ? 1 : 4);
}

static void write_closing(const struct row_writer *r) {
    struct writer *w = r->w;
    for (const struct op *op = w->stage->ops; op < w->stage->ops + w->stage->op_count; op++) {
        tensor_id sum = op->out[0];
        if (w->program->tensors[sum].kind != TENSOR_SUM || !is_first_with(w->stage, op, sum)) continue;
        if (is_conv(op))
            write_line(w, "hand_in_filter(%s, %s, %s);", start_of(r, sum).text, filter_shape(op->conv).text,
                       tray(w, sum, 0).text);
        else
            write_line(w, "hand_in_sums(%s, %d, %s);", start_of(r, sum).text, op->width, tray(w, sum, 0).text);
    }
}

static void size_lone(struct writer *w) {
    enum { THREADS = 256, MOST_THREADS = 1024, MOST_SLICES = 1024 };
    const struct op *op = w->stage->ops;
    size_t work = row_work(w->program, op);
    size_t slices =
        works_on_classes(op) ? divide_up(work / (size_t)op->width, THREADS / 32) : divide_up(work, 4UL * THREADS);
    w->general = true;
    w->sliced = op->kind != OP_SCATTER && op->kind != OP_MAP_STEPS;
    w->stage->threads = op->kind == OP_SCATTER ? MOST_THREADS : THREADS; /* Its row has only the one block. */
    w->resident = MOST_THREADS / w->stage->threads;
    w->stage->blocks[0] = w->program->rows;
    w->stage->blocks[1] = w->sliced ? (int)MIN(slices, MOST_SLICES) : 1;
}

/* Each block that hands in sums adds to the work of `combine`, so there are no more than can run at once. */
static void size_joined(struct writer *w, struct chip *chip) {
    struct stage *stage = w->stage;
    chip_lay_out(chip, w->program, stage->ops, stage->op_count, shared_floats_of(w->step->queue->card));
    stage->threads = chip->threads;
    stage->shared_floats = chip->floats;
    bool convolves = false;
    for (int i = 0; i < stage->op_count; i++) convolves |= is_image_conv(&stage->ops[i]);
    w->resident = (convolves ? 512 : 1024) / chip->threads; /* 128 registers for each thread, or 64 */
    stage->blocks[0] = blocks_at_once(w, w->program->rows);
    for (const struct slot *slot = chip->slots + 1; slot < chip->slots + chip->slot_count; slot++) {
        struct tensor *tensor = &w->program->tensors[slot->tensor];
        if (tensor->kind == TENSOR_ROWS && !slot->is_copy) tensor->kind = TENSOR_ON_CHIP;
    }
}

void write_row_kernel(struct writer *w) {
    struct row_writer *r = NEW(struct row_writer, 1);
    if (!r) {
        w->status = failure();
        return;
    }
    r->w = w;
    w->header = "narrow.cuh";
    if (w->stage->op_count == 1)
        size_lone(w);
    else
        size_joined(w, &r->chip);

    write_opening(r);
    write_line(w, "for (int row = blockIdx.x; row < %s; row += gridDim.x) {", variable(w, w->program->rows).text);
    write_prefetches(w);
    for (int i = 0; i < w->stage->op_count; i++) write_op(r, i);
    if (r->chip.floats) write_line(w, "    __syncthreads();");
    write_line(w, "}");
    write_closing(r);
    free(r);
}
