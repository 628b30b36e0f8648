/* More results for each thread mean fewer loads for each multiplication, but also fewer threads at work. The best trade
 * differs from layer to layer, so this tries them all against a rough count of cycles. */
#include "cuda/blocking.h"

#include <limits.h>

enum {
    WARP = 32,
    SCHEDULERS = 4,       /* of a multiprocessor; each starts one instruction of one warp in a cycle */
    MOST_RESULTS = 32,    /* for a thread; with its weights and addresses, that stays under 128 registers */
    MOST_PATCH = 64,      /* the same for a filter's gradient, which holds no weights */
    MOST_UNROLLED = 640,  /* multiplications in straight code: enough to hide a loop's overhead, and quick to compile */
    MOST_SCRATCH = 16384, /* floats; adding up more teams than that costs what they save */
};

static long whole(long count, long unit) {
    return (long)divide_up((size_t)count, (size_t)unit);
}

/* The cycles for `items` threads that each issue `instructions`, and keep shared memory busy for `bank_cycles` a warp.
 */
static long cycles_for(long items, int threads, long instructions, long bank_cycles) {
    long warps = whole(items, WARP), in_turn = MAX(whole(warps, SCHEDULERS), 2 * whole(items, threads));
    return in_turn * instructions + warps * bank_cycles; /* A lone warp waits about as long as it works. */
}

/* Shared memory gives 32 floats a cycle, if they lie in different banks. */
static long bank_cycles_of(int vector, int lane_step) {
    int clash = 1;
    while (clash * vector < WARP && lane_step / vector % (2 * clash) == 0) clash *= 2;
    return (long)vector * clash;
}

static long convolve_cycles(struct conv c, bool back, int threads, int rows, int wide) {
    int ins = back ? c.filters : c.channels, outs = padded(back ? c.channels : c.filters), vector = vector_of(ins);
    int columns = cells_along(c.across, back), step_down = back ? 1 : c.down.stride;
    long items = whole(cells_along(c.down, back), rows) * columns * (outs / wide);

    /* For one column of the filter, and one vector of channels. */
    long pixels = (long)rows * c.down.taps, weights = c.down.taps * whole((long)vector * wide, 4);
    if (!back || c.down.stride == 1)
        pixels = MIN(pixels, (rows - 1) * step_down + (c.down.taps - 1) * c.down.dilation + 1);
    int lane_step = pitch_of(ins) * (columns == 1 ? rows * step_down : back ? 1 : c.across.stride);
    long multiplications = (long)c.down.taps * vector * rows * wide, times = (long)c.across.taps * padded(ins) / vector;
    return times * cycles_for(items, threads, multiplications + pixels + weights,
                              pixels * bank_cycles_of(vector, lane_step) + weights);
}

/* How many of convolve()'s loops to unroll, from the inside. The phases share the taps, so they add only endings. */
static int loops_to_unroll(struct conv c, bool back, int results) {
    int ins = back ? c.filters : c.channels, phases = back ? c.down.stride * c.across.stride : 1;
    const int counts[] = {c.down.taps, padded(ins) / vector_of(ins), c.across.taps};
    long multiplications = (long)results * vector_of(ins);

    /* With few sums, each addition waits for the last. The compiler fills the waits with loads, until it spills. */
    long most = (results <= 4 ? 48L * results : MOST_UNROLLED) * (phases > 1 && phases <= 4 ? 2 : 1);
    for (int loop = 0; loop < COUNT_OF(counts); loop++) {
        multiplications *= counts[loop];
        if (multiplications > most) return loop;
    }
    return phases <= 4 ? 4 : 3;
}

static struct blocking block_convolve(struct conv c, bool back, int threads) {
    int outs = back ? c.channels : c.filters;
    struct blocking best = {.cycles = LONG_MAX};
    for (int wide = vector_of(outs); wide <= MIN(padded(outs), 12); wide += 4)
        for (int rows = 1; rows <= MIN(cells_along(c.down, back), 8) && rows * wide <= MOST_RESULTS; rows++) {
            long cycles = convolve_cycles(c, back, threads, rows, wide);
            if (padded(outs) % wide == 0 && cycles < best.cycles)
                best = (struct blocking){rows, wide, loops_to_unroll(c, back, rows * wide), .cycles = cycles};
        }
    return best;
}

static struct blocking try_correlate(struct conv c, int threads, int spare_floats, int taps, int run) {
    int block = vector_of(c.channels) * vector_of(c.filters), floats = filter_floats(c);
    int patches = c.down.taps * c.across.taps / taps * padded(c.channels) * padded(c.filters) / block;
    long runs = (long)c.down.out * (c.across.out / run);
    long teams = MAX(1, MIN(MIN(threads / patches, MIN(spare_floats, MOST_SCRATCH) / floats), runs));
    teams = whole(runs, whole(runs, teams)); /* the fewest that finish as soon */

    long loads = run + MIN(run * taps, (run - 1) * c.across.stride + (taps - 1) * c.across.dilation + 1);
    long addressing = 16,
         cycles = cycles_for(teams * patches, threads, (long)run * taps * block + loads + addressing, 2 * loads);
    return (struct blocking){.taps = taps,
                             .run = run,
                             .teams = (int)teams,
                             .scratch_floats = teams > 1 ? (int)teams * floats : 0,
                             .cycles = whole(runs, teams) * cycles + 3 * teams * floats / WARP};
}

static struct blocking block_correlate(struct conv c, int threads, int spare_floats) {
    int block = vector_of(c.channels) * vector_of(c.filters);
    struct blocking best = {.cycles = LONG_MAX};
    for (int taps = 1; taps <= c.across.taps && taps * block <= MOST_PATCH; taps++)
        for (int run = 1; run <= 8; run++) {
            if (c.across.taps % taps || c.across.out % run) continue;
            struct blocking next = try_correlate(c, threads, spare_floats, taps, run);
            if (next.cycles < best.cycles) best = next;
        }
    return best;
}

struct blocking block_conv(enum op_kind kind, struct conv c, int threads, int spare_floats) {
    if (kind == OP_CONV_FILTER) return block_correlate(c, threads, spare_floats);
    return block_convolve(c, kind == OP_CONV_DATA, threads);
}

/* ---- Tiles ---- */

/* An axis of a tile of at most `most` cells: the size that wastes least on the last tile, if the image's is known. */
static struct conv_axis tile_axis(struct conv_axis a, bool back, bool varies, int most) {
    long cells = back ? whole(a.in + a.pad % a.stride, a.stride) : a.out;
    a.out = varies ? most : (int)whole(cells, whole(cells, most));
    a.in = a.out * a.stride;
    a.pad = 0;
    return a;
}

/* As the kernels of tiles.cuh lay it out, but for the scratch. */
static int tile_floats(enum op_kind kind, struct conv tile) {
    bool back = kind == OP_CONV_DATA;
    int rest = back ? tile.channels : tile.filters;
    if (kind == OP_CONV_FILTER) rest = tile.down.out * tile.across.out * pitch_of(tile.filters);
    return filter_floats(tile) + window_floats(tile, back) + whole_vectors(rest);
}

/* Whether the window of the largest tile can be counted in an int. One that cannot is far from fitting anyway. */
static bool is_modest(struct conv_axis a) {
    return a.stride <= 64 && (long)a.taps * a.dilation <= 256;
}

/* A tile starts at 16 x 16 cells. It is halved until it fits, and once more if it would keep one block busy for long
 * while a small batch leaves others idle. */
bool tile_conv(const struct program *program, const struct op *op, int shared_floats, struct card_tiling *tiling) {
    enum { SIDE = 16, LONG_WORK = 1 << 17 };
    bool back = op->kind == OP_CONV_DATA, varies = op_varies(program, op);
    struct conv tile = op->conv;
    if (!is_modest(tile.down) || !is_modest(tile.across)) return false;
    for (int down = SIDE, across = SIDE; down >= 2;) {
        tile.down = tile_axis(op->conv.down, back, varies, down);
        tile.across = tile_axis(op->conv.across, back, varies, across);
        int floats = tile_floats(op->kind, tile);
        bool slow = tile.down.out * tile.across.out > SIDE * SIDE / 2 && conv_work(tile) > LONG_WORK;
        if (floats <= shared_floats && !slow) {
            struct blocking blocking = block_conv(op->kind, tile, TILE_THREADS, shared_floats - floats);
            *tiling = (struct card_tiling){tile, blocking, floats + blocking.scratch_floats};
            return true;
        }
        if (down == across)
            down /= 2;
        else
            across /= 2;
    }
    return false;
}

/* ---- Recurrences ---- */

/* Each scheduler has 512 registers for each lane, and deals them to its warps in eights. */
struct residence hold_recurrent(int units) {
    enum { REGISTERS = 512, FOR_OTHER_USES = 56, MOST_RESIDENT = 16 };
    int warps = (int)whole(4L * units, WARP), span = whole_vectors(units);
    int kept = MIN(span, REGISTERS / (int)whole(warps, SCHEDULERS) / 8 * 8 - FOR_OTHER_USES);
    int resident = REGISTERS / (int)round_up(kept + FOR_OTHER_USES, 8) * SCHEDULERS / warps;
    return (struct residence){warps * WARP, kept, 8 * span + (span - kept) * warps * WARP,
                              MIN(resident, MOST_RESIDENT)};
}
