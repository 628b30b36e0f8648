#include "cpu/tiling.h"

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
    double floats =
        (double)bordered_size(conv.down) * (double)bordered_size(conv.across) * MAX(conv.channels, conv.filters);
    return (size_t)MIN(floats, 0x1p62);
}

static void list_taps(const struct tiling *tiling, struct conv conv, int a, int b, struct phase *phase) {
    struct side down = {conv.down, tiling->from_y}, across = {conv.across, tiling->from_y};
    const struct border *border = &tiling->border;
    int r, s, i, j;
    for (int m = 0; m < conv.down.taps; m++)
        for (int n = 0; n < conv.across.taps; n++) {
            if (!find_tap(down, a, m, &r, &i) || !find_tap(across, b, n, &s, &j)) continue;
            int pixel = ((border->top + i) * border->full_width + border->left + j) * border->channels;
            int tap = (r * conv.across.taps + s) * conv.channels * conv.filters;
            for (int k = 0; k < border->channels; k++, phase->depth++) {
                if (!phase->source_at) continue; /* only counting */
                phase->source_at[phase->depth] = pixel + k;
                phase->weight_at[phase->depth] = tap + (tiling->from_y ? k : k * conv.filters);
            }
        }
}

static bool make_phase(const struct tiling *tiling, struct conv conv, int a, int b, struct phase *phase) {
    struct side down = {conv.down, tiling->from_y}, across = {conv.across, tiling->from_y};
    int line = tiling->border.full_width * tiling->border.channels, target_line = target_size(across) * tiling->columns;
    phase->height = phase_size(down, a);
    phase->width = phase_size(across, b);
    /* A step is clamped to the size, where only one pixel would take it, so that the product fits an int. */
    phase->source = (struct lattice){0, tiling->border.full_height * line,
                                     MIN(source_step(down), tiling->border.full_height) * line,
                                     MIN(source_step(across), tiling->border.full_width) * tiling->border.channels};
    phase->target = (struct lattice){a * target_line + b * tiling->columns, target_size(down) * target_line,
                                     phase_count(down) * target_line, phase_count(across) * tiling->columns};
    list_taps(tiling, conv, a, b, phase);
    phase->source_at = NEW(int, phase->depth);
    phase->weight_at = NEW(int, phase->depth);
    if (!phase->source_at || !phase->weight_at) return false;
    phase->depth = 0;
    list_taps(tiling, conv, a, b, phase);
    return true;
}

static struct tiling *make_tiling(struct conv conv, bool from_y) {
    struct side down = {conv.down, from_y}, across = {conv.across, from_y};
    int phases = phase_count(down) * phase_count(across);
    struct tiling *tiling = host_alloc(1, sizeof *tiling + (size_t)phases * sizeof(struct phase));
    if (!tiling) return NULL;
    struct border *border = &tiling->border;
    *tiling = (struct tiling){.columns = from_y ? conv.channels : conv.filters,
                              .column_step = from_y ? conv.filters : 1,
                              .from_y = from_y,
                              .border = {.height = source_size(down),
                                         .width = source_size(across),
                                         .channels = from_y ? conv.filters : conv.channels},
                              .phase_count = phases};
    measure_border(down, &border->top, &border->full_height);
    measure_border(across, &border->left, &border->full_width);
    if (border->full_height > border->height || border->full_width > border->width)
        tiling->copy_floats = (size_t)border->full_height * (size_t)border->full_width * (size_t)border->channels;
    for (int i = 0; i < phases; i++)
        if (!make_phase(tiling, conv, i / phase_count(across), i % phase_count(across), &tiling->phases[i])) {
            tiling_free(tiling);
            return NULL;
        }
    return tiling;
}

/* How many vectors cover the phase's depth. */
static int count_vectors(const struct phase *phase, int lanes) {
    int vectors = 0;
    for (int d = 0, end = 0; d < phase->depth; d++)
        if (phase->source_at[d] >= end) {
            end = phase->source_at[d] + lanes;
            vectors++;
        }
    return vectors;
}

static bool prefers_dots(const struct tiling *tiling, int lanes) {
    enum { LANE_SUM_COST = 3 }; /* in multiplications, for adding up one vector */
    double dots = 0, broadcasts = 0;
    for (const struct phase *phase = tiling->phases; phase < tiling->phases + tiling->phase_count; phase++) {
        dots += (double)tiling->columns * (count_vectors(phase, lanes) + LANE_SUM_COST);
        broadcasts += phase->depth;
    }
    return tiling->columns < lanes && dots < broadcasts;
}

static bool make_dots(struct tiling *tiling, int lanes) {
    bool has_gaps = false;
    tiling->dots = true;
    for (struct phase *phase = tiling->phases; phase < tiling->phases + tiling->phase_count; phase++) {
        int vectors = count_vectors(phase, lanes), *weight_at = NEW(int, (size_t)vectors *(size_t)lanes);
        if (!weight_at) return false;
        for (int v = 0, d = 0; v < vectors; v++) {
            int start = phase->source_at[d];
            for (int lane = 0; lane < lanes; lane++)
                weight_at[v * lanes + lane] =
                    d < phase->depth && phase->source_at[d] == start + lane ? phase->weight_at[d++] : -1;
            phase->source_at[v] = start;
        }
        has_gaps |= vectors * lanes > phase->depth;
        free(phase->weight_at);
        phase->weight_at = weight_at;
        phase->depth = vectors;
    }
    /* A lane in a gap is multiplied by zero, but the last ones lie beyond the source, and must not hold a NaN. */
    if (has_gaps) tiling->copy_floats = (size_t)tiling->phases->source.per_row + (size_t)lanes;
    for (int i = 0; has_gaps && i < tiling->phase_count; i++) tiling->phases[i].source.per_row += lanes;
    return true;
}

/* The time for each useful multiplication, if vectors run along `columns`. A tile one vector wide waits on loads. */
static double vector_cost(int columns, int lanes) {
    return (double)round_up((size_t)columns, (size_t)lanes) / columns * (columns <= lanes ? 1.3 : 1);
}

/* Vectors along the channels give a gradient that has to be transposed, which pays only over enough pixels. */
static bool filter_prefers_y(struct conv conv, int lanes, int rows) {
    double pixels = MIN((double)rows * conv.down.out * conv.across.out, 256);
    return vector_cost(conv.channels, lanes) * (1 + 24 / pixels) < vector_cost(conv.filters, lanes);
}

struct tiling *tiling_new(enum op_kind direction, struct conv conv, struct vector_shape shape, int rows,
                          bool allow_dots) {
    bool is_filter = direction == OP_CONV_FILTER;
    struct tiling *tiling =
        make_tiling(conv, is_filter ? filter_prefers_y(conv, shape.lanes, rows) : direction == OP_CONV_DATA);
    if (!tiling || is_filter) return tiling;
    if (allow_dots && prefers_dots(tiling, shape.lanes) && !make_dots(tiling, shape.lanes)) {
        tiling_free(tiling);
        return NULL;
    }
    size_t columns = (size_t)tiling->columns, lanes = (size_t)shape.lanes;
    for (struct phase *phase = tiling->phases; phase < tiling->phases + tiling->phase_count; phase++) {
        phase->packed_at = tiling->packed_floats;
        tiling->packed_floats += (size_t)phase->depth * (tiling->dots ? columns * lanes : round_up(columns, lanes));
    }
    return tiling;
}

void tiling_free(struct tiling *tiling) {
    for (int i = 0; tiling && i < tiling->phase_count; i++) {
        free(tiling->phases[i].source_at);
        free(tiling->phases[i].weight_at);
    }
    free(tiling);
}
