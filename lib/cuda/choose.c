/* What runs each op. The rules look only at shapes and at the card; docs/gpu.md has them as a table. */
#include "cuda/chip.h"
#include "cuda/step.h"
#include "cuda/vendor.h"

enum {
    NARROW = 32 * 32,          /* channels x filters; beyond, the vendor's tensor cores have enough to chew on */
    SMALL_UNITS = 128,         /* of an LSTM: four threads each, with the recurrent matrix in one multiprocessor */
    SMALL_SIDE = 1024,         /* of a product's weights: one block goes through a whole side alone */
    SMALL_WEIGHTS = 1 << 17,   /* of a product */
    SMALL_WORK = 1 << 29,      /* multiplications in a product, for the whole batch */
    THIN_SIDE = 64,            /* of a product that mostly waits for memory, however large the batch */
    JOINED_WEIGHTS = 4096,     /* of a dense layer, or sums of an OP_SUM, of which every block can have a copy */
    JOINED_ELEMENTS = 1 << 15, /* in a row; more are better spread over many blocks */
};

static bool is_narrow(const struct step *step, const struct op *op, struct card_tiling *tiling) {
    return op->conv.groups == 1 && (long)op->conv.channels * op->conv.filters <= NARROW &&
           tile_conv(step->program, op, shared_floats_of(step->queue->card), tiling);
}

static bool is_small_lstm(const struct step *step, const struct op *op) {
    return op->lstm.units <= SMALL_UNITS &&
           hold_recurrent(op->lstm.units).shared_floats <= shared_floats_of(step->queue->card);
}

static bool is_small_product(const struct step *step, struct conv c) {
    return conv_is_product(c) && MAX(c.channels, c.filters) <= SMALL_SIDE && conv_w_size(c) <= SMALL_WEIGHTS &&
           (MIN(c.channels, c.filters) <= THIN_SIDE || conv_work(c) * step->program->rows <= SMALL_WORK);
}

static wick_kernels policy(const struct step *step) {
    return step->queue->base.device->settings.kernels;
}

/* ---- The vendor's share ---- */

static bool wants_vendor(const struct step *step, const struct op *op) {
    struct card_tiling tiling;
    if (op->kind == OP_LSTM && op->in[LSTM_STATE]) return false;
    if (policy(step) != WICK_KERNELS_AUTO) return policy(step) == WICK_KERNELS_VENDOR;
    if (!is_conv(op)) return !is_small_lstm(step, op);
    return !is_narrow(step, op, &tiling) && !is_small_product(step, op->conv);
}

static wick_status offer_to_vendor(struct step *step, bool lstms) {
    struct program *program = step->program;
    for (struct op *op = program->ops; op < program->ops + program->op_count; op++) {
        if (!(lstms ? is_whole_lstm(op) : is_conv(op)) || !wants_vendor(step, op)) continue;
        if (!step->is_sketch) TRY(vendor_prepare(step->queue, program, op));
        if (step->is_sketch) op->plan = step, op->kernel = "cuDNN or cuBLASLt, whose source is NVIDIA's";
    }
    return WICK_OK;
}

static bool is_ours(const struct program *program, const struct op *op, const void *context) {
    (void)program;
    (void)context;
    return !op->plan;
}

/* What runs an op that is a stage on its own. What the vendor turned down ends up on a plain kernel. */
static enum method lone_method(const struct step *step, const struct op *op) {
    bool plain = policy(step) == WICK_KERNELS_PLAIN;
    struct card_tiling tiling;
    if (op->plan) return BY_VENDOR;
    if (op->kind == OP_TOTAL) return BY_TOTAL;
    if (is_batch_op(op)) return op->kind == OP_MOMENTS ? BY_MOMENTS : BY_STATISTICS;
    if (op->kind == OP_RECUR && op->out[3])
        return BY_PLAIN; /* A kept state is for few steps, which reuse no weights. */
    if (op->kind == OP_RECUR || op->kind == OP_RECUR_BACKWARD)
        return !plain && is_small_lstm(step, op) ? BY_RECURRENCE : BY_PLAIN;
    if (is_conv(op) && !plain && conv_is_product(op->conv)) return BY_PRODUCT;
    if (is_conv(op)) return !plain && is_narrow(step, op, &tiling) ? BY_TILES : BY_PLAIN;
    if (step->program->tensors[op->out[0]].kind != TENSOR_SUM) return BY_ROW;
    return op->kind == OP_SUM ? BY_COLUMN_SUMS : BY_TABLE_SCATTER;
}

/* ---- Joining ----
 *
 * A small step is mostly launches and waits, so ops that one block can do for one row are joined into one kernel. */

static bool can_join(const struct step *step, const struct op *op) {
    struct card_tiling tiling;
    if (policy(step) != WICK_KERNELS_AUTO || row_work(step->program, op) > JOINED_ELEMENTS) return false;
    switch (lone_method(step, op)) {
    case BY_ROW: return true;
    case BY_COLUMN_SUMS: return op->width <= JOINED_WEIGHTS;
    case BY_PRODUCT:
    case BY_TILES:
        if (op_varies(step->program, op) || op->in[IN_IDS] || op->out[OUT_BIAS]) return false;
        return is_vector_product(op) ? conv_w_size(op->conv) <= JOINED_WEIGHTS : is_narrow(step, op, &tiling);
    default: return false;
    }
}

/* An embedding is read from its table, which stays in the cache. The copy then need not be made. */
static void absorb_lookup(const struct program *program, struct op *product) {
    struct lookup lookup = program_find_lookup(program, product);
    if (!lookup.table) return;
    product->in[0] = lookup.table;
    product->in[IN_IDS] = lookup.ids;
    product->in[IN_ID_MAP] = lookup.map;
}

static void absorb_bias(struct program *program, struct op *filter) {
    const struct tensor *y = &program->tensors[filter->in[1]];
    for (struct op *op = program->ops + y->first_reader; op <= program->ops + y->last_reader; op++) {
        if (op->kind != OP_SUM || op->in[0] != filter->in[1] || op->width != filter->conv.filters || !op->out[0])
            continue;
        filter->out[OUT_BIAS] = op->out[0];
        op->out[0] = 0;
        return;
    }
}

/* A small product that is a kernel of its own takes over the ops that only read or write what it does. */
static wick_status absorb_neighbours(const struct step *step) {
    struct program *program = step->program;
    program_trace(program);
    for (struct op *op = program->ops; op < program->ops + program->op_count; op++) {
        if (!is_conv(op) || lone_method(step, op) != BY_PRODUCT || can_join(step, op)) continue;
        absorb_lookup(program, op);
        if (op->kind == OP_CONV_FILTER) absorb_bias(program, op);
    }
    return program_prune(program);
}

/* An op while the list is being ordered. Its level counts the kernel boundaries that must come before it. */
struct node {
    struct op op;
    bool joinable;
    int level, group, place;
};

/* The node that makes an input of another, or NULL. */
static struct node *maker_of(const struct program *program, struct node *nodes, const struct node *reader, int slot) {
    int place = program->tensors[reader->op.in[slot]].maker;
    return place < 0 ? NULL : &nodes[place];
}

/* Each op goes as early as it can. One with no inputs, such as a load, goes as late as it can instead, so that it can
 * join its first reader. */
static void find_levels(const struct program *program, struct node *nodes) {
    const struct node *end = nodes + program->op_count;
    for (struct node *node = nodes; node < end; node++) {
        node->level = 0;
        for (int i = 0; i < OP_INPUTS; i++) {
            const struct node *maker = maker_of(program, nodes, node, i);
            if (maker) node->level = MAX(node->level, maker->level + !(maker->joinable && node->joinable));
        }
    }
    for (struct node *node = nodes; node < end; node++)
        if (!node->op.in[0] && node->joinable) node->level = program->op_count;
    for (const struct node *reader = nodes; reader < end; reader++)
        for (int i = 0; i < OP_INPUTS; i++) {
            struct node *maker = maker_of(program, nodes, reader, i);
            if (maker && !maker->op.in[0] && maker->joinable)
                maker->level = MIN(maker->level, reader->level - !reader->joinable);
        }
}

/* A group is known by its first node, to which the others lead. */
static int group_of(struct node *nodes, int place) {
    while (nodes[place].group != place) place = nodes[place].group = nodes[nodes[place].group].group;
    return place;
}

/* Ops of one level that feed each other are a group. Separate branches stay separate, and can run side by side. */
static void find_groups(const struct program *program, struct node *nodes) {
    for (int place = 0; place < program->op_count; place++) {
        nodes[place].group = nodes[place].place = place;
        for (int i = 0; i < OP_INPUTS; i++) {
            const struct node *maker = maker_of(program, nodes, &nodes[place], i);
            if (!maker || maker->level != nodes[place].level) continue;
            int a = group_of(nodes, maker->place), b = group_of(nodes, place);
            nodes[MAX(a, b)].group = MIN(a, b);
        }
    }
    for (int place = 0; place < program->op_count; place++) nodes[place].group = group_of(nodes, place);
}

static int in_order(const void *left, const void *right) {
    const struct node *a = left, *b = right;
    if (a->level != b->level) return a->level - b->level;
    return a->group != b->group ? a->group - b->group : a->place - b->place;
}

static void arrange(struct program *program, struct node *nodes) {
    find_levels(program, nodes);
    find_groups(program, nodes);
    qsort(nodes, (size_t)program->op_count, sizeof *nodes, in_order);
    for (int i = 0, length = 0; i < program->op_count; i++) {
        program->ops[i] = nodes[i].op;
        program->ops[i].joined = i && nodes[i].group == nodes[i - 1].group && length < MAX_JOINED;
        length = program->ops[i].joined ? length + 1 : 1;
    }
    program_trace(program);
}

/* A joined kernel saves launches and trips to memory, but gives each row only one multiprocessor. Heavy convolutions
 * on a small batch do better as tiles, which use the whole card. */
static bool is_worth_joining(const struct chip *chip, int multiprocessors) {
    enum { LAUNCH_CYCLES = 5000, TILED_WORK_A_CYCLE = 24 };
    long joined = 0, tiled = 0, rows = chip->program->rows;
    for (int i = 0; i < chip->op_count; i++) {
        if (!is_image_conv(&chip->ops[i])) continue;
        joined += chip->blockings[i].cycles * (long)divide_up(rows, multiprocessors);
        tiled += LAUNCH_CYCLES + conv_work(chip->ops[i].conv) * rows / multiprocessors / TILED_WORK_A_CYCLE;
    }
    return joined <= tiled;
}

/* Takes a stage's convolutions out of it, or failing that, whatever else needs shared memory. */
static void disband(struct node *nodes, int count) {
    bool has_images = false;
    for (int i = 0; i < count; i++) has_images |= is_image_conv(&nodes[i].op);
    for (int i = 0; i < count; i++) {
        const struct op *op = &nodes[i].op;
        if (has_images ? is_image_conv(op) : is_conv(op) || op->kind == OP_SUM) nodes[i].joinable = false;
    }
}

/* Whether every stage can stay as it is. */
static bool check_stages(const struct step *step, struct node *nodes, struct chip *chip) {
    const struct program *program = step->program;
    const struct card *card = step->queue->card;
    bool good = true;
    for (int first = 0, length = 0; first < program->op_count; first += length) {
        length = stage_length(program, first);
        if (length == 1 || (chip_lay_out(chip, program, program->ops + first, length, shared_floats_of(card)) &&
                            is_worth_joining(chip, card->multiprocessors)))
            continue;
        disband(nodes + first, length);
        good = false;
    }
    return good;
}

static wick_status join_ops(struct step *step) {
    struct program *program = step->program;
    struct node *nodes = NEW(struct node, program->op_count);
    struct chip *chip = NEW(struct chip, 1);
    wick_status status = nodes && chip ? WICK_OK : failure();
    if (!status) {
        for (int i = 0; i < program->op_count; i++)
            nodes[i] = (struct node){program->ops[i], .joinable = can_join(step, &program->ops[i])};
        program_trace(program);
        do arrange(program, nodes);
        while (!check_stages(step, nodes, chip));
    }
    free(nodes);
    free(chip);
    return status;
}

static const char *kernel_name(const struct stage *stage) {
    static const char *const names[] = {
        [BY_ROW] = "row kernel",
        [BY_PLAIN] = "plain kernel",
        [BY_TILES] = "narrow tiles",
        [BY_PRODUCT] = "small product",
        [BY_RECURRENCE] = "persistent recurrence",
        [BY_COLUMN_SUMS] = "column sums",
        [BY_MOMENTS] = "column sums",
        [BY_TOTAL] = "all-reduce",
        [BY_STATISTICS] = "a warp for each channel",
        [BY_TABLE_SCATTER] = "table scatter",
    };
    return stage->op_count > 1 ? "fused row kernel" : names[stage->method];
}

wick_status choose_stages(struct step *step) {
    struct program *program = step->program;
    TRY(offer_to_vendor(step, true));
    TRY(program_expand_lstms(program, is_ours, NULL));
    TRY(offer_to_vendor(step, false));
    TRY(program_fuse(program, is_ours, NULL));
    TRY(absorb_neighbours(step));
    TRY(join_ops(step));
    step->copies = NEW(struct copies, program->tensor_count);
    if (!step->copies) return failure();
    for (int first = 0; first < program->op_count;) {
        struct stage *stage = APPEND(step->stages, step->stage_count);
        if (!stage) return failure();
        stage->ops = program->ops + first;
        stage->op_count = stage_length(program, first);
        stage->method = stage->op_count > 1 ? BY_ROW : lone_method(step, stage->ops);
        for (int i = 0; i < stage->op_count && stage->method != BY_VENDOR; i++)
            stage->ops[i].kernel = kernel_name(stage);
        first += stage->op_count;
    }
    return WICK_OK;
}

void free_stages(struct step *step) {
    for (int i = 0; i < step->stage_count; i++) free(step->stages[i].arguments);
    free(step->stages);
    free(step->copies);
}
