/* A program is one step of a model as a flat list of ops on numbered tensors. Layers write the forward ops, and
 * backward.c derives the rest. A back end knows only ops: it rewrites the list to suit its kernels, has the tensors
 * placed in one arena, and runs it.
 *
 * Every op treats each row of the batch on its own, or adds the rows up into `sums`. So any share of the rows can go
 * through the whole list apart from the others: on a CPU thread, in a thread block, or as one part of a split batch.
 * The one exception is OP_MOMENTS, for batch norm. */
#pragma once

#include "base/host.h"
#include "math/conv.h"
#include "math/loss.h"
#include "math/lstm.h"
#include "math/step.h"

/* An index into a program's tensors. 0 is none. */
typedef int tensor_id;

enum tensor_kind {
    TENSOR_ROWS,    /* `size` elements for each row, in the arena; written by exactly one op */
    TENSOR_SCRATCH, /* `size` elements whatever the rows, in the arena: the whole batch's, or a back end's own */
    TENSOR_WEIGHT,  /* in the model's weights */
    TENSOR_SUM,     /* in the step's sums: a gradient or a tally. Ops add to it, never overwrite it */
    TENSOR_ON_CHIP, /* a TENSOR_ROWS that a back end keeps elsewhere, and the planner leaves alone */
};

/* Elements are four bytes: floats, or ints for ids and index maps. A tensor has no shape; its ops know theirs. */
struct tensor {
    enum tensor_kind kind;
    size_t size;
    size_t offset; /* in elements; the planner sets those in the arena. All but tallies are 16-byte aligned */
    int maker, first_reader, last_reader; /* places of ops, or -1, as of the last program_trace() */
    int first_stage, last_stage;          /* the planner's: when it is alive */
    bool is_workspace;                    /* the planner's: a kernel's own, and no result of the model */
    tensor_id sum;                        /* a weight's, once it has one */
    bool varies; /* the size follows a WICK_ANY axis, so it must not be compiled into a kernel */
};

/* Each kind lists its `in` slots, then its `out` slots; a name in brackets may be none. An op's result is out[0]. */
enum op_kind {
    OP_LOAD,  /* -> the batch's rows of `feed` */
    OP_STORE, /* x -> ; x goes to the batch's rows of `feed` */

    /* These three end with finish(activation, ...) from scalar.h. Layers leave that to an OP_ACTIVATE, which
     * program_fuse() may fold into the op before it. */
    OP_ACTIVATE,     /* x, none, [bias], [saved] -> y; in positions of `width` channels */
    OP_CONV_FORWARD, /* x, w, [bias], [saved] -> y */
    OP_CONV_DATA,    /* y, w, [bias], [saved] -> x */
    OP_CONV_FILTER,  /* x, y -> w's gradient */

    /* An element-wise function, and then the `activation`. An operand that is not a TENSOR_ROWS is `width` wide and
     * repeats, and one that is none reads as 1. With a gradient, the result is that times the slope by one operand. */
    OP_FUNCTION, /* operands..., [gradient, in IN_GRADIENT] -> y */

    OP_SUM,              /* x -> a sum of `width` elements, over all rows and positions */
    OP_SOFTMAX,          /* z -> p; in positions of `width` classes */
    OP_SOFTMAX_BACKWARD, /* dp, p -> dz */
    OP_CONCAT,           /* a, b, [c], ... -> y; each of y's positions is `width` wide, and has a's, then b's, ... */
    OP_SLICE,            /* x -> y; of each of x's positions, `width` wide, y gets the columns from `first_column` */

    /* `conv` is the window. `chosen` has the number of each maximum's tap, the first of them where there is a tie. */
    OP_MAX_POOL,          /* x -> y, [chosen] */
    OP_MAX_POOL_BACKWARD, /* dy, chosen -> dx */

    /* Each is the other's backward op. If they `average`, a window is divided by its cells that are no padding. */
    OP_SUM_POOL, /* x -> y, the sum of each window */
    OP_SPREAD,   /* y -> x, where each cell gets the sum of the windows that hold it */

    /* norm.h has the formulas. The last four work on a whole batch, in `width` channels, and give TENSOR_SCRATCH. */
    OP_NORMALIZE,           /* x -> y, [each position's scale] */
    OP_NORMALIZE_BACKWARD,  /* dy, y, scales -> dx */
    OP_MOMENTS,             /* a, b, [mask of positions] -> their moments */
    OP_TOTAL,               /* moments, [the total before] -> the moments of all processes, in one part */
    OP_STATISTICS,          /* [moments], [gamma], [beta], mean, variance -> scale, shift, [the last two's changes] */
    OP_STATISTICS_BACKWARD, /* moments, [gamma], the gradient's moments -> scale, shift, [d gamma], [d beta] */

    /* A table is a weight, or each row has its own. Its entries are `width` wide. An index of -1 stands for zeros. */
    OP_GATHER,    /* table, indices -> the entries */
    OP_SCATTER,   /* entries' gradients, indices -> the table's: added to a sum, or a whole TENSOR_ROWS */
    OP_MAP_STEPS, /* [mask] -> indices, by map_steps() */

    /* One direction of an LSTM from a zero state, with the slots of `enum lstm_slot`. The memo is a TENSOR_SCRATCH of
     * size 0, for whoever runs these whole. program_expand_lstms() turns them into products and the next two.
     * A prediction may instead give a state, h and then the cells, and get the one after the last live step. */
    OP_LSTM,          /* x, kernel, recurrent, bias, [state] -> h, [memo, if there is a backward op], [state] */
    OP_LSTM_BACKWARD, /* x, kernel, recurrent, bias, h, memo, dh -> [dx], [d kernel, d recurrent, d bias] */

    /* z is x kernel + bias, [steps, 4 units]. `gates` is z + h recurrent, activated. `h_before` is h one step late. */
    OP_RECUR,          /* z, recurrent, [state] -> [gates], [cells], h, [state]; going back needs the first two */
    OP_RECUR_BACKWARD, /* gates, recurrent, cells, dh -> dz, [h_before] */

    /* An item is one element, or the `width` classes of one position. Results are zero where the mask is. Losses are
     * multiplied by the batch's loss_scale.loss, the gradient by loss_scale.gradient, and both by the row's weight. */
    OP_LOSS, /* y, target, [mask of positions, `width` wide], [weight] -> [y's gradient], items' losses, [their hits] */
};

enum { OP_INPUTS = 8, OP_OUTPUTS = 5 };
enum { IN_BIAS = 2, IN_SAVED = 3, IN_GRADIENT = WICK_MAX_OPERANDS };
enum { IN_IDS = IN_SAVED + 1, IN_ID_MAP }; /* of a product that a back end has given its `struct lookup` */

/* A masked LSTM's ops, and the products that it expands to, get each row's last live step (MAP_LAST) in this slot. What
 * lies beyond it is never used, so a kernel may skip it and leave its results there undefined. A recurrence skips both
 * ways or neither, and going back it leaves zeros. A product may skip only if its recurrence does. */
enum { IN_LAST_STEP = OP_INPUTS - 1 };
enum { OUT_SCRATCH = OP_OUTPUTS - 1 }; /* free in every op, for a back end's workspace */
enum lstm_slot { LSTM_X, LSTM_KERNEL, LSTM_RECURRENT, LSTM_BIAS, LSTM_H, LSTM_MEMO, LSTM_DH, LSTM_STATE = LSTM_H };

/* The bits of `linear` and `added` are operands. They spare the backward pass some work and memory. */
struct function {
    const wick_function *code;
    unsigned linear; /* its slope does not depend on itself */
    unsigned added;  /* its slope is 1 */
    float constant;
    int stream;   /* of random numbers */
    int slope_of; /* the operand, if the op has a gradient */
};

/* Whether a function's code may use that variable. Random numbers are drawn only if so. */
bool mentions(const struct function *function, const char *variable);

/* x; a + b; a b; x scale + shift. */
extern const struct function copy_function, add_function, multiply_function, affine_function;

struct op {
    enum op_kind kind;
    tensor_id in[OP_INPUTS], out[OP_OUTPUTS];
    const char *layer; /* the user's text: for messages only */

    int width;
    enum activation activation;
    bool averages;
    bool goes_back; /* it is one of those that carry gradients */
    union {
        struct function function;
        struct {
            float epsilon, pull; /* how far the moving statistics go towards the batch's */
        } norm;
        struct conv conv;
        int first_column;
        struct {
            int index;
            enum feed_type type;
            bool as_ids;
        } feed;
        struct {
            int steps, features, units;
        } lstm; /* the recurrences too */
        struct {
            enum step_map kind;
            int steps;
            bool reversed;
        } map;
        struct {
            enum loss_kind kind;
            bool sparse; /* the targets are labels */
            int output;
        } loss;
    };

    /* The back end's. */
    bool joined;        /* runs in one stage with the op before: rows may then be at different ops at the same time */
    const char *kernel; /* static text that says what runs it */
    void *plan;
};

enum mode { MODE_TRAIN, MODE_EVALUATE, MODE_PREDICT };

struct program {
    enum mode mode;
    int rows;           /* in each step; any tensor's size times this is below 2^31, and it is at most 65,535 */
    int feed_count;     /* of a job's feeds */
    int output_count;   /* loss_scales for each step */
    size_t trainable;   /* elements at the start of the weights that have gradients; 0 unless training */
    bool frugal;        /* memory is short: prefer kernels with small workspaces */
    bool couples_rows;  /* it has an OP_MOMENTS, so a batch cannot be split */
    bool keep_apart;    /* set by a back end: no op is to wait for another only because they share memory */
    wick_status status; /* the first failure while writing the program; later calls then do nothing */

    struct tensor *tensors;
    struct op *ops;
    int tensor_count, op_count;

    const char *layer; /* given to new ops */
    size_t arena_bytes;
    size_t activation_bytes;      /* the most of one arena that is ever needed at once, workspaces aside */
    int arena_rows, arena_copies; /* the rows that the planner was given; a back end may keep several such arenas */
    void *plan;                   /* the back end's */
};

/* An empty program with the head fields of `head`, or NULL. */
struct program *program_new(const struct program *head);
void program_free(struct program *program);

/* Adds a tensor or an op. A failure goes to program->status. Both may move the arrays. */
tensor_id program_tensor(struct program *program, struct tensor tensor);
void program_add(struct program *program, struct op op);

/* Records a failure of the input's, unless there is one already. */
#define program_refuse(program, ...) \
    ((program)->status = (program)->status ? (program)->status : fail(WICK_INVALID, __VA_ARGS__))

/* A new TENSOR_ROWS of `size` elements that varies if `like` does. */
tensor_id program_rows(struct program *program, size_t size, tensor_id like);

/* Adds the op with such a tensor, like its first input, as its result, and returns that. */
tensor_id program_result(struct program *program, size_t size, struct op op);

/* The place in the sums for a weight, or none unless training changes it. All its users add to the same one. */
tensor_id program_sum_of(struct program *program, tensor_id weight);

/* The most rows that the program could take in one step. */
wick_status program_most_rows(const struct program *program, int *rows);

static inline size_t size_of(const struct program *program, tensor_id id) {
    return program->tensors[id].size;
}

static inline bool is_conv(const struct op *op) {
    return op->kind == OP_CONV_FORWARD || op->kind == OP_CONV_DATA || op->kind == OP_CONV_FILTER;
}

static inline bool is_whole_lstm(const struct op *op) {
    return op->kind == OP_LSTM || op->kind == OP_LSTM_BACKWARD;
}

static inline bool is_batch_op(const struct op *op) {
    return op->kind >= OP_MOMENTS && op->kind <= OP_STATISTICS_BACKWARD;
}

/* Adds an OP_MOMENTS, and returns its result. */
tensor_id program_moments(struct program *program, tensor_id a, tensor_id b, tensor_id mask, int width);

static inline int moment_parts(const struct program *program, tensor_id moments, int width) {
    return (int)(size_of(program, moments) / 2 / (2 * (size_t)width + 1));
}

/* Repeats each run of `width` elements of x, `times` times. The result varies if `like` does. */
tensor_id program_repeat(struct program *program, tensor_id x, size_t width, size_t times, tensor_id like);

/* The geometry of a dense layer that works on `positions` vectors in each row. */
struct conv product_conv(int positions, int channels, int filters);

/* Whether any of the op's sizes follows a WICK_ANY axis. Widths, channels, taps, strides and units never do, but for
 * those of an OP_SUM_POOL or an OP_SPREAD. */
bool op_varies(const struct program *program, const struct op *op);

/* How many ops are in the stage that begins at that place. */
int stage_length(const struct program *program, int first);

/* Finds the ops that make and read each tensor. */
void program_trace(struct program *program);

const char *op_name(const struct op *op);

/* ---- Passes ---- */

/* Appends the ops that carry each OP_LOSS's gradient back to the trainable weights. */
wick_status program_add_backward(struct program *program);

/* Builds the list anew: `replace` adds what takes each op's place. After a failure the old list is back, so that a back
 * end can release the plans in it. */
typedef void op_replacer(struct program *program, const struct op *op, void *context);
wick_status program_replace_ops(struct program *program, op_replacer *replace, void *context);

/* Removes the ops whose results nothing uses. */
wick_status program_prune(struct program *program);

/* A back end's question about an op. */
typedef bool op_test(const struct program *program, const struct op *op, const void *context);

/* Expands the LSTMs that pass the test, which must answer alike for an LSTM and its backward op. NULL passes all. */
wick_status program_expand_lstms(struct program *program, op_test *test, const void *context);

/* Folds each OP_ACTIVATE into the op that makes its input, where that is another, a function, or a convolution that
 * passes the test. NULL passes all. */
wick_status program_fuse(struct program *program, op_test *test, const void *context);

/* Where a product's x comes from if it is an embedding: position p is entry ids[p] of the table. A mask or a reversal
 * makes that ids[map[p]]. */
struct lookup {
    tensor_id table, ids, map;
};

/* All none unless the op is such a product, forward or for its filter. The program must have been traced. */
struct lookup program_find_lookup(const struct program *program, const struct op *op);

/* The input whose memory the op's result may take if nothing reads it later, or none. Every kernel allows for this:
 * it is the input of an element-wise op, the `saved` of a finish, and in[0] of a recurrence. */
tensor_id op_overwritable(const struct program *program, const struct op *op);

/* Gives each TENSOR_ROWS (for `rows` rows) and TENSOR_SCRATCH an offset, a multiple of `alignment` bytes, such that
 * tensors alive in the same stage do not overlap. Sets arena_bytes and activation_bytes. Two ops may run side by
 * side only if neither writes bytes that the other touches. */
wick_status program_plan(struct program *program, int rows, size_t alignment);

static inline bool in_arena(const struct tensor *tensor) {
    return tensor->kind == TENSOR_ROWS || tensor->kind == TENSOR_SCRATCH;
}

/* The elements that a tensor takes when the ops run on `rows` rows. */
static inline size_t tensor_extent(const struct tensor *tensor, int rows) {
    return tensor->kind == TENSOR_ROWS ? tensor->size * (size_t)rows : tensor->size;
}
