#include "cpu/winograd.h"

enum {
    BAND_PIXELS = 128,      /* of a plane: enough to be worth fetching its weights for */
    MOST_WEIGHTS = 1 << 18, /* in all the planes; more would not stay in cache, and would cost much memory */
    MOST_PLANES = 1 << 20,  /* floats, of a thread; and of all threads, unless the op's tensors are large too */
    MOST_CUTS = 2,
    MOST_TILE_LINES = 8, /* More round worse, for little gain. */
};

static int ceiling(int value, int unit) {
    return (int)divide_up((size_t)value, (size_t)unit);
}

static struct conv_axis long_axis(struct conv conv, bool across) {
    return across ? conv.across : conv.down;
}

static int tile_lines(struct winograd_form form) {
    return 2 * form.pairs + 1 - form.taps;
}

/* Each pair more than doubles the rounding. Going forward it must stay near a plain sum's, since it decides on which
 * side of zero a ReLU's input falls. Going back it adds up from layer to layer, but a filter's gradient goes no
 * further. */
static int most_pairs(const struct op *op) {
    if (op->kind == OP_CONV_FILTER) return MOST_PAIRS;
    return op->goes_back ? 5 : 4;
}

/* A tap that never meets the image must have a gradient of exactly zero, or an optimizer would magnify the noise. And
 * vector/blanks.h takes a pixel's taps for a rectangle. */
static bool suits_planes(const struct op *op, struct conv_axis a) {
    bool has_idle_taps = (a.out - 1) * a.stride < a.pad || a.taps - a.pad > a.in || a.in < a.stride;
    bool has_holes = op->conv.down.dilation > 1 || op->conv.across.dilation > 1;
    return a.dilation == 1 && !(op->kind == OP_CONV_FILTER && has_idle_taps) && (op->goes_back || !has_holes);
}

/* Going forward, a tile is lines of y. In the data direction it is lines of x, for each remainder by the stride. */
static struct winograd_form make_form(const struct op *op, bool across, int pairs, int cuts) {
    struct conv_axis a = long_axis(op->conv, across);
    struct winograd_form form = {pairs, across, cuts, ceiling(a.taps, a.stride * cuts), .inner = op->conv};
    int strands = a.stride * cuts, lines = tile_lines(form);
    if (form.taps < 2 || lines < 2 || lines > MOST_TILE_LINES || strands > MOST_STRANDS || !suits_planes(op, a))
        return (struct winograd_form){0};
    bool to_x = op->kind == OP_CONV_DATA;
    form.tiles = ceiling(to_x ? ceiling(a.pad % a.stride + a.in, a.stride) : a.out, tile_lines(form));
    form.inner.across = long_axis(op->conv, !across);
    form.inner.down =
        to_x ? (struct conv_axis){.in = a.stride,
                                  .out = cuts,
                                  .taps = strands,
                                  .stride = a.stride,
                                  .dilation = 1,
                                  .pad = strands - a.stride}
             : (struct conv_axis){.in = strands, .out = 1, .taps = strands, .stride = strands, .dilation = 1};
    return form;
}

int winograd_least_rows(struct winograd_form form) {
    return ceiling(BAND_PIXELS, form.tiles * form.inner.across.out);
}

/* ---- Choosing ----
 *
 * Costs are for one row, in multiplications of vectors. They were fitted to timings of random shapes. */

enum {
    COPY_COST = 6,    /* for each vector that is copied or activated */
    MOVE_COST = 9,    /* for each vector of a plane of x or y */
    FOLD_COST = 13,   /* for each vector of a plane of w's gradient */
    PIECE_COST = 14,  /* to begin a piece of a strand */
    PLANE_COST = 300, /* to begin a band's plane */
    PACK_COST = 4,    /* for each weight, once a step */
};

/* The tiles alone also apply the bias and the activation, which after the planes is a pass of its own. */
static double direct_cost(const struct op *op, int lanes, int rows, int threads) {
    double x = conv_x_size(op->conv), y = conv_y_size(op->conv);
    double cost = tiling_cost(op->kind, op->conv, lanes, ceiling(rows, threads));
    if (op->kind == OP_CONV_FILTER) return cost + COPY_COST * x / lanes;
    double bordered_less_finished = op->kind == OP_CONV_DATA ? y - x : x - y;
    return cost + COPY_COST * bordered_less_finished / lanes + (double)PACK_COST * conv_w_size(op->conv) / rows;
}

static double moving_cost(struct winograd_form form, int strands, int pixels, int channels, int lanes) {
    double pieces = form.across ? pixels : 1, vectors = ceiling(form.across ? channels : pixels * channels, lanes);
    return (double)form.tiles * strands * pieces * (PIECE_COST + MOVE_COST * vectors * 2 * form.pairs);
}

static double form_cost(const struct op *op, struct winograd_form form, int lanes, int rows, int threads) {
    struct conv inner = form.inner;
    int planes = 2 * form.pairs, turn = MIN(ceiling(rows, threads), winograd_least_rows(form));
    int band = MIN(ceiling(BAND_PIXELS, inner.across.out), turn * form.tiles);
    double weights = (double)planes * inner.down.taps * inner.across.taps * inner.channels * inner.filters;
    double lines = (double)inner.down.in * inner.across.in * inner.channels +
                   (double)inner.down.out * inner.across.out * inner.filters;
    double own = planes * band * lines + (op->kind == OP_CONV_FILTER ? weights : 0);
    double tensors = (double)rows * conv_x_size(op->conv) + (double)rows * conv_y_size(op->conv);
    if (weights > MOST_WEIGHTS || own > MOST_PLANES || own * threads > MAX(MOST_PLANES, 4 * tensors)) return INFINITY;
    double cost = planes * form.tiles * (tiling_cost(op->kind, inner, lanes, band) + (double)PLANE_COST / band) +
                  moving_cost(form, inner.down.in, inner.across.in, inner.channels, lanes) +
                  moving_cost(form, inner.down.out, inner.across.out, inner.filters, lanes) +
                  weights * (op->kind == OP_CONV_FILTER ? (double)FOLD_COST / lanes / turn : (double)PACK_COST / rows);
    size_t tiles = (size_t)rows * (size_t)form.tiles; /* Threads take whole ones. */
    return cost * (double)round_up(tiles, (size_t)threads) / (double)tiles;
}

/* A sequence's convolution may be causal, and must then not see its future even through rounding. */
struct winograd_form winograd_choose(const struct op *op, int lanes, int rows, int threads) {
    struct winograd_form best = {0};
    struct conv conv = op->conv;
    if (!is_conv(op) || conv.groups > 1 || conv_is_product(conv) || MIN(conv.down.in, conv.across.in) == 1) return best;
    double least = 0.95 * direct_cost(op, lanes, rows, threads); /* a little less, as the estimates are rough */
    for (int across = 0; across < 2; across++)
        for (int pairs = 2; pairs <= most_pairs(op); pairs++)
            for (int cuts = 1; cuts <= MOST_CUTS; cuts++) {
                struct winograd_form form = make_form(op, across, pairs, cuts);
                double cost = form.pairs ? form_cost(op, form, lanes, rows, threads) : INFINITY;
                if (cost < least) least = cost, best = form;
            }
    return best;
}

/* ---- Laying out ---- */

/* Even angles on the projective line would be tangents. Drawn a little towards 1, they round least. */
static double point(int pair, int pairs) {
    return pow(tan(M_PI * (2 * pair + 1) / (4 * pairs)), 0.8);
}

/* A polynomial's value at each point. */
static void weigh_by_powers(int pairs, line_weights weights) {
    for (int pair = 0; pair < pairs; pair++) {
        double p = point(pair, pairs);
        for (int line = 0; line < 2 * pairs; line++) weights[line][pair] = (float)pow(p, line);
    }
}

/* The coefficients of Lagrange's polynomial for each point p: (x + p) / 2p, times one in x^2 that has the other pairs
 * as its roots. */
static void weigh_by_interpolation(int pairs, line_weights weights) {
    for (int pair = 0; pair < pairs; pair++) {
        double p = point(pair, pairs), even[MOST_PAIRS] = {0.5};
        for (int other = 0; other < pairs; other++) {
            double root = pow(point(other, pairs), 2);
            for (int i = pairs - 1; i >= 0 && other != pair; i--)
                even[i] = ((i ? even[i - 1] : 0) - root * even[i]) / (p * p - root);
        }
        for (int line = 0; line < 2 * pairs; line++) weights[line][pair] = (float)(even[line / 2] / (line % 2 ? p : 1));
    }
}

static struct sheet cut_into_lines(int height, int width, int channels, bool across) {
    int pitch = width * channels;
    if (across) return (struct sheet){width, channels, height, channels, pitch, .strand_pitch = height * channels};
    return (struct sheet){height, pitch, 1, pitch, .strand_pitch = pitch};
}

static void deal(struct sheet *sheet, int strands, int first, int stride, int cut_pitch) {
    sheet->strands = strands;
    sheet->tile_pitch = strands * sheet->strand_pitch;
    for (int s = 0; s < strands; s++) sheet->first[s] = first + s % stride + s / stride * cut_pitch;
}

/* The side that the taps slide over needs a window of as many lines as there are points. The data direction slides them
 * over y, backwards. */
static void deal_strands(struct winograd *plan, struct conv_axis a, bool to_x) {
    struct winograd_form form = plan->form;
    struct sheet *x = &plan->x, *y = &plan->y, *w = &plan->w, *window = to_x ? y : x, *result = to_x ? x : y;
    int cut = form.taps * a.stride;
    deal(x, form.inner.down.in, to_x ? -(a.pad % a.stride) : -a.pad, a.stride, cut);
    deal(y, form.inner.down.out, to_x ? a.pad / a.stride + 1 - form.cuts * form.taps : 0, 1, form.taps);
    deal(w, form.inner.down.taps, to_x ? cut - a.stride : 0, a.stride, cut);
    x->step = a.stride;
    y->step = 1;
    w->step = to_x ? -a.stride : a.stride;
    window->length = 2 * form.pairs;
    result->length = y->advance = tile_lines(form);
    x->advance = y->advance * a.stride;
    w->length = form.taps;
    weigh_by_interpolation(form.pairs, window->weights);
    weigh_by_powers(form.pairs, result->weights);
    weigh_by_powers(form.pairs, w->weights);
}

/* An odd number of cache lines, so that the planes do not compete for one set of the cache. */
static size_t plane_pitch(const struct sheet *sheet, int tiles) {
    enum { LINE = 16 };
    return (divide_up((size_t)sheet->tile_pitch * (size_t)tiles, LINE) | 1) * LINE;
}

/* The inner convolution's source is spread straight to where its border would put it. */
static void place_planes(struct winograd *plan) {
    const struct border *border = &plan->tiling->border;
    struct sheet *source = plan->tiling->from_y ? &plan->y : &plan->x;
    source->origin = border->left * border->channels;
    source->strand_pitch = border->full_width * border->channels;
    source->tile_pitch = plan->tiling->phases->source.per_row;
    plan->x.plane_pitch = plane_pitch(&plan->x, plan->band);
    plan->y.plane_pitch = plane_pitch(&plan->y, plan->band);
    plan->w.plane_pitch = plane_pitch(&plan->w, 1);
}

struct winograd *winograd_new(enum op_kind direction, struct conv conv, struct winograd_form form, int lanes,
                              int tiles) {
    struct winograd *plan = NEW(struct winograd, 1);
    if (!plan) return NULL;
    plan->form = form;
    plan->band = MIN(ceiling(BAND_PIXELS, form.inner.across.out), tiles);
    plan->tiling = tiling_new(direction, form.inner, lanes, plan->band, false);
    if (!plan->tiling) {
        free(plan);
        return NULL;
    }
    plan->x = cut_into_lines(conv.down.in, conv.across.in, conv.channels, form.across);
    plan->y = cut_into_lines(conv.down.out, conv.across.out, conv.filters, form.across);
    plan->w = cut_into_lines(conv.down.taps, conv.across.taps, conv.channels * conv.filters, form.across);
    deal_strands(plan, long_axis(conv, form.across), direction == OP_CONV_DATA);
    place_planes(plan);
    return plan;
}

/* The planes of x and of y; or while it packs, one pair of w's. */
size_t winograd_workspace(const struct winograd *winograd) {
    return MAX(planes_floats(winograd, &winograd->x) + planes_floats(winograd, &winograd->y),
               2 * winograd->w.plane_pitch);
}
