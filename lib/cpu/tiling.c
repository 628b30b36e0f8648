#include "cpu/tiling.h"

#include <limits.h>

static const double NARROW_COST = 1.4;
enum { MOST_LANEWISE_COLUMNS = 8 }; /* of a group; its source is copied that many times */

/* One axis of a convolution, as seen from the side that is written. */
struct side {
    struct conv_axis axis;
    bool from_y;
};

static int source_size(struct side s) {
    return s.from_y ? s.axis.out : s.axis.in;
}

static int target_size(struct side s) {
    return s.from_y ? s.axis.in : s.axis.out;
}

static int source_step(struct side s) {
    return s.from_y ? 1 : s.axis.stride;
}

static int target_step(struct side s) {
    return s.from_y ? s.axis.stride : 1;
}

static int phase_count(struct side s) {
    return MIN(target_step(s), target_size(s));
}

static int phase_size(struct side s, int phase) {
    return (target_size(s) - phase + target_step(s) - 1) / target_step(s);
}

/* Whether the `nth` tap, in the order of the source's addresses, reaches the phase; and if so which tap it is, and
 * which source cell it reads for the phase's first pixel. */
static bool find_tap(struct side s, int phase, int nth, int *tap, int *cell) {
    *tap = s.from_y ? s.axis.taps - 1 - nth : nth;
    int reach = *tap * s.axis.dilation - s.axis.pad;
    *cell = s.from_y ? (phase - reach) / s.axis.stride : reach;
    return !s.from_y || (phase - reach) % s.axis.stride == 0;
}

/* How far before the source the taps reach, and how long it is with the border on both sides. */
static void measure_border(struct side s, int *before, int *full) {
    int lowest = 0, highest = source_size(s) - 1, tap, cell;
    for (int phase = 0; phase < phase_count(s); phase++)
        for (int nth = 0; nth < s.axis.taps; nth++) {
            if (!find_tap(s, phase, nth, &tap, &cell)) continue;
            lowest = MIN(lowest, cell);
            highest = MAX(highest, cell + (phase_size(s, phase) - 1) * source_step(s));
        }
    *before = -lowest;
    *full = highest - lowest + 1;
}

static size_t bordered_size(struct conv_axis axis) {
    return (size_t)axis.in + 2 * (size_t)(axis.taps - 1) * (size_t)axis.dilation;
}

size_t bordered_floats(struct conv conv) {
    double channels = MAX(conv.channels, conv.filters), copies = conv.groups > 1 ? MOST_LANEWISE_COLUMNS : 1;
    return (size_t)MIN((double)bordered_size(conv.down) * (double)bordered_size(conv.across) * channels * copies,
                       0x1p62);
}

static void list_taps(const struct tiling *tiling, struct conv conv, int a, int b, struct phase *phase) {
    struct side down = {conv.down, tiling->from_y}, across = {conv.across, tiling->from_y};
    const struct border *border = &tiling->border;
    int r, s, i, j;
    for (int m = 0; m < conv.down.taps; m++)
        for (int n = 0; n < conv.across.taps; n++) {
            if (!find_tap(down, a, m, &r, &i) || !find_tap(across, b, n, &s, &j)) continue;
            int pixel = ((border->top + i) * border->full_width + border->left + j) * border->full_channels;
            int tap = (r * conv.across.taps + s) * (conv.channels / conv.groups) * conv.filters;
            for (int k = 0; k < tiling->channels; k++, phase->depth++) {
                if (!phase->source_at) continue; /* only counting */
                phase->source_at[phase->depth] = pixel + (tiling->form == LANEWISE ? k * tiling->columns : k);
                phase->weight_at[phase->depth] = tap + (tiling->from_y ? k : k * conv.filters);
            }
        }
}

static bool make_phase(const struct tiling *tiling, struct conv conv, int a, int b, struct phase *phase) {
    struct side down = {conv.down, tiling->from_y}, across = {conv.across, tiling->from_y};
    const struct border *border = &tiling->border;
    int line = border->full_width * border->full_channels;
    int target_pixel = tiling->groups * tiling->columns, target_line = target_size(across) * target_pixel;
    phase->height = phase_size(down, a);
    phase->width = phase_size(across, b);
    /* A step is clamped to the size, where only one pixel would take it, so that the product fits an int. */
    phase->source = (struct lattice){0, border->full_height * line, MIN(source_step(down), border->full_height) * line,
                                     MIN(source_step(across), border->full_width) * border->full_channels};
    phase->target = (struct lattice){a * target_line + b * target_pixel, target_size(down) * target_line,
                                     phase_count(down) * target_line, phase_count(across) * target_pixel};
    list_taps(tiling, conv, a, b, phase);
    phase->source_at = NEW(int, phase->depth);
    phase->weight_at = NEW(int, phase->depth);
    if (!phase->source_at || !phase->weight_at) return false;
    phase->depth = 0;
    list_taps(tiling, conv, a, b, phase);
    return true;
}

static bool list_columns(struct tiling *tiling, struct conv conv) {
    int count = tiling->groups * tiling->columns, channels = conv.channels / conv.groups;
    tiling->column_at = NEW(int, count);
    for (int i = 0; tiling->column_at && i < count; i++)
        tiling->column_at[i] = tiling->from_y ? i % channels * conv.filters + i / channels * tiling->channels : i;
    tiling->columns_adjoin = !tiling->from_y || conv.filters == 1 || (conv.groups == conv.filters && channels == 1);
    return tiling->column_at;
}

/* Makes all the groups one, in which each column has its own copy of what it reads. */
static bool make_lanewise(struct tiling *tiling) {
    struct border *border = &tiling->border;
    int group_columns = tiling->columns;
    tiling->form = LANEWISE;
    tiling->columns *= tiling->groups;
    tiling->groups = 1;
    if (tiling->channels * group_columns == 1) return true;
    border->full_channels = tiling->channels * tiling->columns;
    border->channel_at = NEW(int, border->full_channels);
    for (int i = 0; border->channel_at && i < border->full_channels; i++)
        border->channel_at[i] = i % tiling->columns / group_columns * tiling->channels + i / tiling->columns;
    return border->channel_at;
}

/* The time for each useful multiplication, if vectors run along `columns`. A tile one vector wide waits on loads. */
static double vector_cost(int columns, int lanes) {
    return (double)round_up((size_t)columns, (size_t)lanes) / columns * (columns <= lanes ? NARROW_COST : 1);
}

static bool prefers_lanewise(const struct tiling *tiling, struct conv conv, int lanes) {
    enum { COPY_COST = 2, TILE_COST = 6 }; /* in vector multiplications: to copy one value, and to store one vector */
    if (tiling->groups == 1 || tiling->columns > MOST_LANEWISE_COLUMNS) return false;
    double taps = (double)conv.down.taps * conv.across.taps, stride = (double)conv.down.stride * conv.across.stride;
    double work = taps + TILE_COST * (tiling->from_y ? stride : 1) / tiling->channels;
    double copying = tiling->channels * tiling->columns == 1 ? 0 : COPY_COST * lanes * (tiling->from_y ? 1 : stride);
    return work * vector_cost(tiling->groups * tiling->columns, lanes) + copying <
           work * vector_cost(tiling->columns, lanes);
}

static bool fill_tiling(struct tiling *tiling, struct conv conv, int lanes) {
    struct side down = {conv.down, tiling->from_y}, across = {conv.across, tiling->from_y};
    struct border *border = &tiling->border;
    int channels = tiling->groups * tiling->channels;
    *border = (struct border){source_size(down), source_size(across), channels, .full_channels = channels};
    measure_border(down, &border->top, &border->full_height);
    measure_border(across, &border->left, &border->full_width);
    if (prefers_lanewise(tiling, conv, lanes) && !make_lanewise(tiling)) return false;
    if (border->full_height > border->height || border->full_width > border->width || border->channel_at)
        tiling->copy_floats = (size_t)border->full_height * (size_t)border->full_width * (size_t)border->full_channels;
    for (int i = 0; i < tiling->phase_count; i++)
        if (!make_phase(tiling, conv, i / phase_count(across), i % phase_count(across), &tiling->phases[i]))
            return false;
    return list_columns(tiling, conv);
}

/* How many runs of that length cover the taps across of all the phases, for one tap down. */
static double count_runs(struct conv conv, bool from_y, int run) {
    struct side across = {conv.across, from_y};
    long pixel = from_y ? conv.filters : conv.channels, runs = 0;
    int tap, cell;
    for (int phase = 0; phase < phase_count(across); phase++) {
        long covered = LONG_MIN;
        for (int nth = 0; nth < conv.across.taps; nth++) {
            if (!find_tap(across, phase, nth, &tap, &cell)) continue;
            long from = MAX(covered, cell * pixel), more = (cell * pixel + pixel / conv.groups - from + run - 1) / run;
            runs += more;
            covered = from + more * run;
        }
    }
    return (double)runs;
}

/* The time for a pixel of each phase, in multiplications of vectors. */
static double run_cost(struct conv conv, bool from_y, int run, int lanes) {
    int columns = (from_y ? conv.channels : conv.filters) / conv.groups, adding_up = run == 1 ? 0 : run == 2 ? 1 : 3;
    int phases = phase_count((struct side){conv.down, from_y}) * phase_count((struct side){conv.across, from_y});
    double steps = count_runs(conv, from_y, run) * conv.down.taps + (double)adding_up * phases;
    return steps * columns * run / lanes * vector_cost(columns * run, lanes);
}

static int best_run(struct conv conv, bool from_y, int lanes, bool is_recurrence) {
    int best = 1, columns = (from_y ? conv.channels : conv.filters) / conv.groups;
    if (is_recurrence && (from_y ? conv.filters : conv.channels) % 2) return best;
    if (run_cost(conv, from_y, 2, lanes) < 0.95 * run_cost(conv, from_y, best, lanes)) best = 2;
    bool may_dot = !is_recurrence && columns < lanes;
    return may_dot && run_cost(conv, from_y, lanes, lanes) < run_cost(conv, from_y, best, lanes) ? lanes : best;
}

static bool make_runs(struct tiling *tiling, int run) {
    bool has_gaps = false;
    if (run == 1 || tiling->form == LANEWISE) return true;
    tiling->form = run == 2 ? PAIRS : DOTS;
    tiling->run = run;
    for (struct phase *phase = tiling->phases; phase < tiling->phases + tiling->phase_count; phase++) {
        int runs = 0, *weight_at = NEW(int, (size_t)phase->depth *(size_t)run);
        if (!weight_at) return false;
        for (int d = 0; d < phase->depth; runs++) {
            int start = phase->source_at[d];
            for (int lane = 0; lane < run; lane++)
                weight_at[runs * run + lane] =
                    d < phase->depth && phase->source_at[d] == start + lane ? phase->weight_at[d++] : -1;
            phase->source_at[runs] = start;
        }
        has_gaps |= runs * run > phase->depth;
        free(phase->weight_at);
        phase->weight_at = weight_at;
        phase->depth = runs;
    }
    /* A lane in a gap is multiplied by zero, but the last ones lie beyond the source, and must not hold a NaN. */
    if (has_gaps) tiling->copy_floats = (size_t)tiling->phases->source.per_row + (size_t)run;
    for (int i = 0; has_gaps && i < tiling->phase_count; i++) tiling->phases[i].source.per_row += run;
    return true;
}

/* A filter's gradient can have its vectors along the filters, as w does, with one lane for each or two. Along the
 * channels, or along x's runs of channels and taps, it has to be added one element at a time, which pays only over
 * enough pixels. */
struct filter_vectors {
    bool along_channels;
    int run;
    double cost; /* of each useful multiplication */
};

static struct filter_vectors choose_filter_vectors(struct conv conv, int lanes, int rows) {
    int channels = conv.channels / conv.groups, filters = conv.filters / conv.groups;
    int run = conv.across.dilation == 1 ? channels * conv.across.taps : channels;
    double scattering = 1 + 24 / MIN((double)rows * conv.down.out * conv.across.out, 256);
    double repeating = 3.0 * lanes / channels / conv.down.taps / conv.across.taps; /* y's values, in vectors */
    double with_gaps = 2 * count_runs(conv, false, 2) / channels / conv.across.taps;
    double in_pairs = vector_cost(2 * filters, lanes) * with_gaps * (1.03 + repeating / 6);
    double in_runs = (vector_cost(run, lanes) * NARROW_COST + repeating) * scattering; /* It waits on loads too. */
    const struct filter_vectors choices[] = {
        {false, 1, vector_cost(filters, lanes)},
        {false, 2, in_pairs},
        {true, 1, vector_cost(channels, lanes) * scattering},
        {false, lanes, conv.groups == 1 && filters <= lanes ? in_runs : INFINITY},
    };
    int best = 0;
    for (int i = 1; i < COUNT_OF(choices); i++)
        if (choices[i].cost < choices[best].cost) best = i;
    return choices[best];
}

double tiling_cost(enum op_kind direction, struct conv conv, int lanes, int rows) {
    enum { VECTOR_COST = 3, SHORT_VECTOR_COST = 6 }; /* to put one in its place, and more if it is not whole */
    struct side down = {conv.down, direction == OP_CONV_DATA}, across = {conv.across, down.from_y};
    int columns = down.from_y ? conv.channels : conv.filters;
    double pixels = (double)target_size(down) * target_size(across);
    double placing =
        VECTOR_COST * (double)divide_up((size_t)columns, (size_t)lanes) + (columns % lanes ? SHORT_VECTOR_COST : 0);
    if (direction == OP_CONV_FILTER)
        return pixels * (placing + choose_filter_vectors(conv, lanes, rows).cost * conv_w_size(conv) / lanes);
    double each = run_cost(conv, down.from_y, best_run(conv, down.from_y, lanes, false), lanes);
    return pixels * (placing + each / phase_count(down) / phase_count(across));
}

static void place_packed_weights(struct tiling *tiling, size_t lanes) {
    size_t width = round_up((size_t)tiling->columns * (size_t)tiling->run, lanes);
    for (struct phase *phase = tiling->phases; phase < tiling->phases + tiling->phase_count; phase++) {
        phase->packed_at = tiling->packed_floats;
        tiling->packed_floats += (size_t)tiling->groups * (size_t)phase->depth * width;
    }
}

struct tiling *tiling_new(enum op_kind direction, struct conv conv, int lanes, int rows, bool is_recurrence) {
    bool is_filter = direction == OP_CONV_FILTER;
    struct filter_vectors filter = choose_filter_vectors(conv, lanes, rows);
    bool from_y = is_filter ? filter.along_channels : direction == OP_CONV_DATA;
    int phases = phase_count((struct side){conv.down, from_y}) * phase_count((struct side){conv.across, from_y});
    struct tiling *tiling = host_alloc(1, sizeof *tiling + (size_t)phases * sizeof(struct phase));
    if (!tiling) return NULL;
    *tiling = (struct tiling){.run = 1,
                              .from_y = from_y,
                              .groups = conv.groups,
                              .channels = (from_y ? conv.filters : conv.channels) / conv.groups,
                              .columns = (from_y ? conv.channels : conv.filters) / conv.groups,
                              .phase_count = phases};
    if (!fill_tiling(tiling, conv, lanes) ||
        !make_runs(tiling, is_filter ? filter.run : best_run(conv, from_y, lanes, is_recurrence))) {
        tiling_free(tiling);
        return NULL;
    }
    if (!is_filter) place_packed_weights(tiling, (size_t)lanes);
    return tiling;
}

void tiling_free(struct tiling *tiling) {
    if (!tiling) return;
    for (int i = 0; i < tiling->phase_count; i++) {
        free(tiling->phases[i].source_at);
        free(tiling->phases[i].weight_at);
    }
    free(tiling->column_at);
    free(tiling->border.channel_at);
    free(tiling);
}
