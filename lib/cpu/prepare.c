/* Choosing each op's kernel, how the threads divide the work, and how many rows go through the ops together. */
#include "cpu/cpu.h"

#include <limits.h>

enum {
    WIDE = 256,                 /* channels */
    LARGE = 1 << 20,            /* weights */
    FEW_PIXELS = 64,            /* in a step */
    PIXEL_WEIGHTS = 4096,       /* whose repacking costs what CBLAS loses on one more pixel */
    FRUGAL_WEIGHTS = 1 << 17,   /* the most that an op repacks when memory is short */
    CACHE_BYTES = 256 << 10,    /* what a core can count on having nearby */
    THREAD_WORK = 3 << 18,      /* multiplications that are worth waking a thread for */
    FLOAT_WORK = 24,            /* multiplications that take as long as passing a float between cores */
    BARRIER_FLOATS = 2048,      /* that pass between cores in the time that the threads take to meet */
    MOST_COPIED_SUMS = 1 << 24, /* floats, over all teams */
    PRODUCT_PIXELS = 4,         /* a tile with fewer waits on loading the weights */
    RECURRENCE_ROWS = 18,       /* three tiles' worth, as each step loads the weights anew */
};

enum method { TILED, WINOGRAD, BLAS, PLAIN };

static bool is_recurrence(const struct op *op) {
    return op->kind == OP_RECUR || op->kind == OP_RECUR_BACKWARD;
}

/* A recurrence's is that of one step. */
static struct conv geometry(const struct op *op) {
    return is_recurrence(op) ? product_conv(1, op->lstm.units, 4 * op->lstm.units) : op->conv;
}

/* Whether the tiles would repack the weights for so few pixels that the repacking would take most of the time. Outside
 * training they are packed once for many steps, but one pixel still gains nothing from it. */
static bool is_bound_by_weights(const struct program *program, struct conv conv) {
    double pixels = (double)program->rows * conv.down.out * conv.across.out;
    return pixels <= (program->mode == MODE_TRAIN ? FEW_PIXELS : 1) &&
           (pixels + 1) * PIXEL_WEIGHTS <= conv_w_size(conv);
}

/* CBLAS also wins where the tiles would walk down the columns of a wide matrix, or repack a large one. A convolution's
 * other two directions use each weight for many pixels, and there im2col costs more. */
static bool suits_blas(const struct program *program, const struct op *op) {
    if (!is_conv(op) || !blas_suits_threads()) return false;
    if (is_bound_by_weights(program, op->conv)) return true;
    if (op->conv.channels < WIDE || op->conv.filters < WIDE) return false;
    return op->kind == OP_CONV_FILTER ||
           (conv_is_product(op->conv) && (program->frugal || conv_w_size(op->conv) >= LARGE));
}

static struct winograd_form winograd_form(const struct program *program, const struct op *op,
                                          const wick_device *device) {
    const struct processor *processor = device->state;
    return winograd_choose(op, processor->kernels->lanes, program->rows, processor->threads);
}

static enum method choose_method(const struct program *program, const struct op *op, const wick_device *device) {
    wick_kernels kernels = device->settings.kernels;
    struct conv conv = geometry(op);
    size_t bordered = bordered_floats(conv), own = (size_t)conv_x_size(conv) + (size_t)conv_y_size(conv);
    if (kernels == WICK_KERNELS_PLAIN) return PLAIN;
    /* Taps that reach far beyond a small image would make its border enormous. */
    if (!conv_is_product(conv) && (bordered > (size_t)INT_MAX / 2 / (size_t)program->rows || bordered > 4096 * own))
        return conv.groups > 1 ? PLAIN : BLAS;
    bool saves_a_copy = program->frugal && op->kind != OP_CONV_FILTER && conv_w_size(conv) > FRUGAL_WEIGHTS;
    if (conv.groups == 1 && (kernels == WICK_KERNELS_VENDOR || saves_a_copy || suits_blas(program, op))) return BLAS;
    return !program->frugal && winograd_form(program, op, device).pairs ? WINOGRAD : TILED;
}

static bool can_finish(const struct program *program, const struct op *op, const void *device) {
    return choose_method(program, op, device) == TILED;
}

/* What one row costs. Multiplications include the lanes that are wasted. */
struct costs {
    double multiplications, activations;
    double in_images;     /* of the multiplications, those that a team can divide within a row */
    size_t weight_floats; /* read or written, however few the rows */
    size_t least_rows;
};

static struct costs count_costs(const struct program *program, const wick_device *device) {
    struct costs costs = {.least_rows = 1};
    int lanes = ((const struct processor *)device->state)->kernels->lanes;
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++) {
        costs.activations += (double)size_of(program, op->in[0]) * (op->kind != OP_GATHER);
        if (!is_conv(op) && !is_recurrence(op)) continue;
        struct conv conv = geometry(op);
        int uses = is_conv(op) ? conv.down.out * conv.across.out : op->lstm.steps;
        double work = (double)conv_w_size(conv) * uses;
        if (is_conv(op) && conv.groups == 1) work = lanes * tiling_cost(op->kind, conv, lanes, program->rows);
        /* Threads cannot share one row's recurrence, and it runs slower for fetching its operands from them. */
        costs.multiplications +=
            is_conv(op) || program->rows > 1 ? work : -work - (double)FLOAT_WORK * conv_w_size(conv);
        if (!conv_is_product(conv)) costs.in_images += work;
        costs.weight_floats += (size_t)conv_w_size(conv);
        size_t rows = is_recurrence(op) ? RECURRENCE_ROWS : divide_up(PRODUCT_PIXELS, (size_t)uses);
        if (choose_method(program, op, device) == WINOGRAD)
            rows = (size_t)winograd_least_rows(winograd_form(program, op, device));
        costs.least_rows = MAX(costs.least_rows, rows);
    }
    return costs;
}

/* What costs time is passing floats between cores: apart, the copies of the sums, and as one team, the activations.
 * Apart, threads also wait where the rows do not go round. */
static void form_teams(const struct program *program, struct costs costs, int most_threads, struct program_plan *plan) {
    double work = (costs.multiplications + costs.activations) * program->rows, copied = (double)program->trainable;
    plan->threads = (int)MAX(MIN(work / THREAD_WORK, most_threads), 1);
    copied *= plan->threads;
    double shared = costs.activations * program->rows + (double)program->op_count * BARRIER_FLOATS;
    size_t missing_rows = round_up((size_t)program->rows, (size_t)plan->threads) - (size_t)program->rows;
    double waiting = (double)missing_rows * costs.in_images / FLOAT_WORK;
    bool apart = program->rows >= plan->threads && copied + waiting <= shared && copied <= MOST_COPIED_SUMS;
    plan->teams = apart && !program->frugal && !program->couples_rows ? plan->threads : 1;
    plan->pace = (struct pace){plan->threads, .threads = plan->threads};
}

/* Few enough to stay in cache; but if the weights do not fit there anyway, enough to be worth fetching them for. */
static int choose_rows(const struct program *program, struct costs costs, const struct program_plan *plan,
                       size_t row_bytes) {
    if (program->couples_rows) return program->rows;
    size_t members = (size_t)(plan->threads / plan->teams),
           share = divide_up((size_t)program->rows, (size_t)plan->teams);
    size_t rows = MAX(CACHE_BYTES, costs.weight_floats * sizeof(float)) / MAX(row_bytes, 1);
    rows = MAX(rows, costs.least_rows) * members;
    return (int)divide_up(share, divide_up(share, rows));
}

/* The others are light, and members divide their rows. */
static bool shares_itself(const struct program *program, const struct op *op) {
    static const bool by_kind[OP_LOSS + 1] = {
        [OP_ACTIVATE] = true, [OP_FUNCTION] = true, [OP_CONCAT] = true, [OP_SLICE] = true,
        [OP_MAX_POOL] = true, [OP_SUM_POOL] = true, [OP_SPREAD] = true};
    return by_kind[op->kind] || is_conv(op) || is_batch_op(op) || program->tensors[op->out[0]].kind == TENSOR_SUM;
}

/* A small filter's gradient is best summed in parts, so that each member reads only its own pixels. */
static tensor_id filter_parts(struct program *program, struct conv conv, int rows) {
    const struct program_plan *plan = program->plan;
    size_t floats = (size_t)plan->threads * round_up((size_t)conv_w_size(conv), LINE_FLOATS);
    if (plan->threads == plan->teams || program->frugal || 2 * floats > (size_t)rows * (size_t)conv_y_size(conv))
        return 0;
    return program_tensor(program, (struct tensor){TENSOR_SCRATCH, .size = floats});
}

static wick_status take_winograd(struct program *program, struct op *op, const wick_device *device, int rows) {
    const struct program_plan *whole = program->plan;
    struct op_plan *plan = op->plan;
    struct winograd_form form = winograd_form(program, op, device);
    size_t members = (size_t)(whole->threads / whole->teams),
           tiles = divide_up((size_t)rows * (size_t)form.tiles, members);
    plan->winograd = winograd_new(op->kind, op->conv, form, whole->kernels->lanes, (int)tiles);
    if (!plan->winograd) return failure();
    plan->tiling = plan->winograd->tiling;
    plan->run = whole->kernels->winograd;
    op->kernel = "Winograd planes";
    size_t parts_floats = members * planes_floats(plan->winograd, &plan->winograd->w);
    if (op->kind == OP_CONV_FILTER)
        op->out[OUT_PARTS] = program_tensor(program, (struct tensor){TENSOR_SCRATCH, .size = parts_floats});
    else
        plan->pack = whole->kernels->pack_planes;
    return program->status;
}

static wick_status choose_kernel(struct program *program, struct op *op, const wick_device *device, int rows) {
    static const char *const forms[] = {[BROADCAST] = "register tiles",
                                        [PAIRS] = "paired tiles",
                                        [DOTS] = "dot products",
                                        [LANEWISE] = "lanewise tiles"};
    const struct program_plan *whole = program->plan;
    struct op_plan *plan = op->plan;
    plan->run = whole->kernels->ops[op->kind];
    plan->shares_itself = shares_itself(program, op);
    op->kernel = "loop";
    if (!is_conv(op) && !is_recurrence(op)) return WICK_OK;

    enum method method = choose_method(program, op, device);
    if (method == WINOGRAD) return take_winograd(program, op, device, rows);
    op->kernel = method == BLAS ? "CBLAS" : "plain";
    plan->product = method == TILED ? whole->kernels->product : method == BLAS ? blas_product : plain_product;
    if (is_conv(op) && method != TILED) plan->run = method == BLAS ? blas_conv : plain_conv;
    if (method == TILED) {
        enum op_kind direction = is_conv(op) ? op->kind : op->kind == OP_RECUR ? OP_CONV_FORWARD : OP_CONV_DATA;
        plan->tiling = tiling_new(direction, geometry(op), whole->kernels->lanes, rows, is_recurrence(op));
        if (!plan->tiling) return failure();
        if (direction == OP_CONV_FILTER)
            op->out[OUT_PARTS] = filter_parts(program, op->conv, rows);
        else
            plan->pack = whole->kernels->pack;
        op->kernel = forms[plan->tiling->form];
    }
    size_t scratch = is_recurrence(op) ? RECURRENCE_SCRATCH * (size_t)op->lstm.units
                     : plan->tiling    ? plan->tiling->copy_floats
                                       : 0;
    program->layer = op->layer;
    if (scratch) op->out[OUT_SCRATCH] = program_rows(program, scratch, 0);
    return program->status;
}

static int rising(const void *left, const void *right) {
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return (a > b) - (a < b);
}

/* Each thread updates its share of every stretch between two cuts. A large weight is a stretch of its own, so that the
 * thread which worked out some rows of its gradient still has them in its cache. */
static void cut_weights(const struct program *program, struct program_plan *plan) {
    size_t large = MAX(CACHE_BYTES / sizeof(float), program->trainable / MOST_LARGE_WEIGHTS + 1);
    plan->cuts[1] = program->trainable;
    plan->cut_count = 2;
    for (const struct tensor *sum = program->tensors; sum < program->tensors + program->tensor_count; sum++) {
        if (sum->kind != TENSOR_SUM || sum->size < large || plan->cut_count == COUNT_OF(plan->cuts)) continue;
        plan->cuts[plan->cut_count++] = round_up(sum->offset - TALLY_COUNT, LINE_FLOATS);
        plan->cuts[plan->cut_count++] = round_up(sum->offset - TALLY_COUNT + sum->size, LINE_FLOATS);
    }
    qsort(plan->cuts, (size_t)plan->cut_count, sizeof *plan->cuts, rising);
}

static void place_workspaces(struct program *program) {
    struct program_plan *plan = program->plan;
    plan->arena_floats = program->arena_bytes / sizeof(float);
    plan->sums_floats = program->mode == MODE_PREDICT ? 0 : TALLY_COUNT + program->trainable;
    size_t teams = (size_t)plan->teams, floats = teams * plan->arena_floats + (teams - 1) * plan->sums_floats;
    for (int i = 0; i < program->op_count; i++) {
        struct op_plan *op = &plan->ops[i];
        size_t planes = op->winograd ? 2 * (size_t)op->winograd->form.pairs : 1;
        size_t own = op->winograd           ? winograd_workspace(op->winograd)
                     : op->run == blas_conv ? blas_workspace(&program->ops[i])
                                            : 0;
        op->packed_at = floats;
        if (op->pack) floats += round_up(planes * op->tiling->packed_floats, LINE_FLOATS);
        plan->workspace_floats = MAX(plan->workspace_floats, round_up(own, LINE_FLOATS));
    }
    plan->workspaces_at = floats;
    program->arena_bytes = (floats + (size_t)plan->threads * plan->workspace_floats) * sizeof(float);
    program->arena_copies = plan->teams;
}

wick_status cpu_prepare(struct queue *queue, struct program *program) {
    const struct processor *processor = queue->device->state;
    size_t line_bytes = LINE_FLOATS * sizeof(float);
    TRY(program_expand_lstms(program, NULL, NULL));
    TRY(program_fuse(program, can_finish, queue->device));
    TRY(program_plan(program, 1, line_bytes)); /* to learn the size of a row */

    struct program_plan *plan = host_alloc(1, sizeof *plan + (size_t)program->op_count * sizeof(struct op_plan));
    if (!plan) return failure();
    struct costs costs = count_costs(program, queue->device);
    program->plan = plan;
    plan->kernels = processor->kernels;
    form_teams(program, costs, processor->threads, plan);
    int rows = choose_rows(program, costs, plan, program->arena_bytes);
    for (int i = 0; i < program->op_count; i++) {
        program->ops[i].plan = &plan->ops[i];
        TRY(choose_kernel(program, &program->ops[i], queue->device, rows));
    }
    TRY(cpu_take_ids_once(program));
    TRY(program_plan(program, rows, line_bytes));
    place_workspaces(program);
    cut_weights(program, plan);
    return WICK_OK;
}

void cpu_release(struct queue *queue, struct program *program) {
    struct program_plan *plan = program->plan;
    (void)queue;
    for (int i = 0; plan && i < program->op_count; i++) {
        tiling_free(plan->ops[i].tiling);
        free(plan->ops[i].winograd);
    }
    free(plan);
}
