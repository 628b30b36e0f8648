/* The kernels that run one op on the whole batch. Each is a single call. */
#include "cuda/blocking.h"
#include "cuda/generate/writer.h"

enum { PLAIN_THREADS = 256, MOST_SLICES = 65535 };

static int multiprocessors(const struct writer *w) {
    return w->step->queue->card->multiprocessors;
}

static struct code recurrence_code(struct writer *w, const struct op *op) {
    bool back = op->kind == OP_RECUR_BACKWARD;
    tensor_id z = back ? op->out[0] : op->in[0], gates = back ? op->in[0] : op->out[0];
    tensor_id cells = back ? op->in[2] : op->out[1], h = back ? op->in[3] : op->out[2];
    return code_of("{%s, %s, %s, %s, %s, %s, %s, %s, %s}", variable(w, w->program->rows).text,
                   variable(w, op->lstm.steps).text, address(w, op->in[1]).text, address(w, z).text,
                   address(w, gates).text, address(w, cells).text, address(w, h).text,
                   address(w, back ? op->out[1] : 0).text, address(w, op->in[IN_LAST_STEP]).text);
}

static void write_plain_convolve(struct writer *w, const struct op *op) {
    w->sliced = true;
    w->stage->blocks[1] = (int)MIN(divide_up(size_of(w->program, op->out[0]), PLAIN_THREADS), MOST_SLICES);
    write_line(w,
               "auto row_of = [](float *all, int size) { return flat(all ? all + blockIdx.x * size : all, size); };");
    write_line(w, "plain_convolve(%s, %s, %s, row_of(%s, %s), %s, %s, row_of(%s, %s), row_of(%s, %s));",
               truth(op->kind == OP_CONV_DATA), conv_code(w, op->conv, true).text, variable(w, op->activation).text,
               address(w, op->in[0]).text, size_code(w, op->in[0]).text, address(w, op->in[1]).text,
               address(w, op->in[IN_BIAS]).text, address(w, op->in[IN_SAVED]).text, size_code(w, op->out[0]).text,
               address(w, op->out[0]).text, size_code(w, op->out[0]).text);
}

static void write_plain(struct writer *w, const struct op *op) {
    struct stage *stage = w->stage;
    w->header = "plain.cuh";
    stage->threads = PLAIN_THREADS;
    stage->blocks[0] = w->program->rows;
    if (op->kind == OP_CONV_FILTER) {
        stage->blocks[0] = (int)divide_up(conv_w_size(op->conv), PLAIN_THREADS);
        write_line(w, "plain_filter(%s, %s, %s, %s, %s);", conv_code(w, op->conv, true).text,
                   variable(w, w->program->rows).text, address(w, op->in[0]).text, address(w, op->in[1]).text,
                   address(w, op->out[0]).text);
    } else if (is_conv(op)) {
        write_plain_convolve(w, op);
    } else {
        stage->shared_floats = op->lstm.units;
        struct code states = op->kind == OP_RECUR
                                 ? code_of("%s, %s, ", address(w, op->in[2]).text, address(w, op->out[3]).text)
                                 : (struct code){""};
        write_line(w, "plain_%s(%s, %s, %sshared);", op_name(op), variable(w, op->lstm.units).text,
                   recurrence_code(w, op).text, states.text);
    }
}

static void write_recurrence(struct writer *w, const struct op *op) {
    struct residence residence = hold_recurrent(op->lstm.units);
    w->header = "recur.cuh";
    w->stage->threads = residence.threads;
    w->stage->shared_floats = residence.shared_floats;
    w->resident = residence.resident;
    w->stage->blocks[0] = blocks_at_once(w, w->program->rows);
    write_line(w, "%s<%d, %d>(%s, shared);", op_name(op), op->lstm.units, residence.kept, recurrence_code(w, op).text);
}

static void write_tiles(struct writer *w, const struct op *op) {
    struct card_tiling t;
    struct conv c = op->conv;
    bool back = op->kind == OP_CONV_DATA;
    if (!tile_conv(w->program, op, shared_floats_of(w->step->queue->card), &t)) return; /* It was chosen as it can. */
    long tiles = (long)tiles_along(c.down, t.tile.down, back) * tiles_along(c.across, t.tile.across, back);
    w->header = "tiles.cuh";
    w->general = false;
    w->stage->threads = TILE_THREADS;
    w->stage->shared_floats = t.shared_floats;
    w->resident = 2;
    w->stage->blocks[0] = blocks_at_once(w, tiles * w->program->rows);

    write_line(w, "const conv whole = %s;", conv_code(w, c, op_varies(w->program, op)).text);
    write_line(w, "const conv tile = %s;", conv_code(w, t.tile, false).text);
    if (op->kind == OP_CONV_FILTER)
        write_line(w, "correlate_tiles<%d, %d>(whole, tile, %s, %d, %s, %s, %s, shared);", t.blocking.taps,
                   t.blocking.run, variable(w, w->program->rows).text, t.blocking.teams, address(w, op->in[0]).text,
                   address(w, op->in[1]).text, tray(w, op->out[0], 0).text);
    else
        write_line(w, "convolve_tiles<%d, %d, %d>(%s, whole, tile, %s, %s, %s, %s, %s, %s, %s, %s, shared);",
                   t.blocking.rows, t.blocking.wide, t.blocking.unrolled, truth(back),
                   variable(w, w->program->rows).text, ending_code(op), activation_code(op->activation),
                   address(w, op->in[0]).text, address(w, op->in[1]).text, address(w, op->in[IN_BIAS]).text,
                   address(w, op->in[IN_SAVED]).text, address(w, op->out[0]).text);
}

/* Sets a product's grid for tiles of a size, and says how many blocks that makes. A filter's gradient is shared among
 * enough blocks to fill the card, as long as each gets a few chunks. */
static long product_grid(const struct writer *w, const struct op *op, size_t lines, int tile) {
    struct conv c = op->conv;
    size_t down = op->kind == OP_CONV_FILTER ? (size_t)c.channels : lines;
    size_t tiles = divide_up(down, tile) * divide_up(op->kind == OP_CONV_DATA ? c.channels : c.filters, tile);
    size_t shares = MIN(divide_up(lines, 128), divide_up(2 * (size_t)multiprocessors(w), tiles));
    w->stage->blocks[0] = (int)tiles;
    w->stage->blocks[1] = op->kind == OP_CONV_FILTER ? (int)shares : 1;
    return (long)tiles * w->stage->blocks[1];
}

/* The product's first operand, and how it is looked up. */
static struct code operand_code(struct writer *w, const struct op *op) {
    struct code at = address(w, op->in[0]), ids = address(w, op->in[IN_IDS]), map = address(w, op->in[IN_ID_MAP]);
    if (!op->in[IN_ID_MAP]) return code_of("%s, {(const int *)%s}", at.text, ids.text);
    return code_of("%s, {(const int *)%s, (const int *)%s, %s, %s}", at.text, ids.text, map.text,
                   size_code(w, op->in[IN_ID_MAP]).text, size_code(w, op->in[IN_IDS]).text);
}

/* Large tiles load half as much for each multiplication, and are used once there are enough of them to fill the card.
 */
static void write_product(struct writer *w, const struct op *op) {
    struct conv c = op->conv;
    int lines = w->program->rows * c.down.out * c.across.out;
    int tile = MIN(c.channels, c.filters) > 32 && product_grid(w, op, lines, 64) >= 2L * multiprocessors(w) ? 64 : 32;
    product_grid(w, op, lines, tile);
    w->header = "product.cuh";
    w->stage->threads = PRODUCT_THREADS;
    w->resident = 3;
    tensor_id bias = op->out[OUT_BIAS];
    struct code sizes =
        code_of("%s, %s, %s", variable(w, lines).text, variable(w, c.channels).text, variable(w, c.filters).text);
    if (op->kind == OP_CONV_FILTER)
        write_line(w, "product_filter<%d, %s>(%s, %s, %s, %s, %s);", tile, truth(bias), sizes.text,
                   operand_code(w, op).text, address(w, op->in[1]).text, tray(w, op->out[0], 1).text,
                   bias ? tray(w, bias, 1).text : "{}");
    else
        write_line(w, "product<%d>(%s, %s, %s, %s, %s, %s, %s, %s);", tile, truth(op->kind == OP_CONV_DATA), sizes.text,
                   activation_code(op->activation), operand_code(w, op).text, address(w, op->in[1]).text,
                   address(w, op->in[IN_BIAS]).text, address(w, op->in[IN_SAVED]).text, address(w, op->out[0]).text);
}

/* Gives a block its columns, and returns how many. */
static int share_columns(struct writer *w, int width) {
    int abreast = 1;
    while (abreast < MIN(width, 32)) abreast *= 2;
    w->header = "sums.cuh";
    w->stage->threads = PLAIN_THREADS;
    w->stage->blocks[0] = (int)divide_up(width, abreast);
    return abreast;
}

static int lines_of(const struct writer *w, const struct op *op) {
    return (int)((size_t)w->program->rows * size_of(w->program, op->in[0]) / (size_t)op->width);
}

static void write_column_sums(struct writer *w, const struct op *op) {
    enum { LINES_A_THREAD = 8, MOST_COPIES = 256 };
    int abreast = share_columns(w, op->width);
    size_t filling = divide_up(8 * (size_t)multiprocessors(w), w->stage->blocks[0]);
    size_t useful = divide_up(lines_of(w, op), (size_t)PLAIN_THREADS / abreast * LINES_A_THREAD);
    w->stage->blocks[1] = (int)MIN(MIN(useful, filling), MOST_COPIES);
    write_line(w, "sum_columns(%s, %s, %s, %s, %s);", variable(w, lines_of(w, op)).text, variable(w, op->width).text,
               variable(w, abreast).text, address(w, op->in[0]).text, tray(w, op->out[0], 1).text);
}

static void write_moments(struct writer *w, const struct op *op) {
    int abreast = share_columns(w, op->width);
    w->stage->blocks[1] = moment_parts(w->program, op->out[0], op->width);
    write_line(w, "sum_moments(%s, %s, %s, %s, %s, %s, (double *)%s);", variable(w, lines_of(w, op)).text,
               variable(w, op->width).text, variable(w, abreast).text, address(w, op->in[0]).text,
               address(w, op->in[1]).text, address(w, op->in[2]).text, address(w, op->out[0]).text);
}

static void write_total(struct writer *w, const struct op *op) {
    w->header = "sums.cuh";
    w->stage->threads = PLAIN_THREADS;
    w->stage->blocks[0] = (int)divide_up(2 * (size_t)op->width + 1, PLAIN_THREADS / 32);
    write_line(w, "add_parts({(double *)%s, %s, %s}, (double *)%s);", address(w, op->in[0]).text,
               variable(w, op->width).text, variable(w, moment_parts(w->program, op->in[0], op->width)).text,
               address(w, op->out[0]).text);
}

static void write_statistics(struct writer *w, const struct op *op) {
    struct code sizes = code_of("%s, %s", variable(w, op->width).text,
                                variable(w, moment_parts(w->program, op->in[0], op->width)).text);
    w->header = "sums.cuh";
    w->stage->threads = PLAIN_THREADS;
    w->stage->blocks[0] = (int)divide_up(op->width, PLAIN_THREADS / 32);
    write_line(w, "finish_statistics(%s, {{(double *)%s, %s}, {(double *)%s, %s},",
               truth(op->kind == OP_STATISTICS_BACKWARD), address(w, op->in[0]).text, sizes.text,
               address(w, op->in[2]).text, sizes.text);
    for (int i = 1; i <= 4; i++) write_line(w, "    %s,", address(w, op->in[i]).text);
    for (int i = 0; i < 4; i++) write_line(w, "    %s,", address(w, op->out[i]).text);
    write_line(w, "    __int_as_float(%s), __int_as_float(%s)});", float_bits(w, op->norm.epsilon).text,
               float_bits(w, op->norm.pull).text);
}

/* Every block looks through all the ids, so there are only as many as fill the card, unless their sums need more room.
 */
static void write_table_scatter(struct writer *w, const struct op *op) {
    enum { FLOATS_AN_ENTRY = SCATTER_THREADS / 32 * SCATTER_COLUMNS };
    size_t vocabulary = size_of(w->program, op->out[0]) / (size_t)op->width, entries = vocabulary;
    size_t most_entries = shared_floats_of(w->step->queue->card) / 2 / FLOATS_AN_ENTRY;
    int bits = 0, strips = (int)divide_up(op->width, SCATTER_COLUMNS);
    while (entries > 1 && (entries > most_entries || strips << bits < multiprocessors(w)))
        entries = divide_up(vocabulary, (size_t)1 << ++bits);
    w->header = "sums.cuh";
    w->stage->threads = SCATTER_THREADS;
    w->resident = 2;
    w->stage->blocks[0] = 1 << bits;
    w->stage->blocks[1] = strips;
    w->stage->shared_floats = (int)entries * FLOATS_AN_ENTRY;
    write_line(w, "scatter_to_table(%s, %s, %s, %s, %s, %s, (const int *)%s, %s, shared);",
               variable(w, w->program->rows * (int)size_of(w->program, op->in[1])).text, variable(w, op->width).text,
               variable(w, (int)vocabulary).text, variable(w, bits).text, variable(w, (int)entries).text,
               address(w, op->in[0]).text, address(w, op->in[1]).text, address(w, op->out[0]).text);
}

void write_layer_kernel(struct writer *w) {
    static void (*const writers[])(struct writer *, const struct op *) = {
        [BY_PLAIN] = write_plain,
        [BY_TILES] = write_tiles,
        [BY_PRODUCT] = write_product,
        [BY_RECURRENCE] = write_recurrence,
        [BY_COLUMN_SUMS] = write_column_sums,
        [BY_MOMENTS] = write_moments,
        [BY_TOTAL] = write_total,
        [BY_STATISTICS] = write_statistics,
        [BY_TABLE_SCATTER] = write_table_scatter,
    };
    w->general = true;
    writers[w->stage->method](w, w->stage->ops);
}
