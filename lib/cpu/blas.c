/* Convolutions as matrix products on CBLAS. The patch of x under each pixel of y is copied out as one row of a matrix
 * ("im2col"), a block of pixels at a time. A dense layer's x is that matrix already. */
#include "cpu/cpu.h"

#include <cblas.h>
#include <string.h>

enum { BLOCK_FLOATS = 1 << 19, MOST_BLOCK_PIXELS = 512 };

/* Only OpenBLAS has it. */
int openblas_get_parallel(void) __attribute__((weak)); // NOLINT(readability-redundant-declaration)

/* OpenBLAS's pthread build starts threads of its own beside wick's, and its one setting for that is process-wide. */
bool blas_suits_threads(void) {
    enum { USES_OPENMP = 2 };
    return openblas_get_parallel && openblas_get_parallel() == USES_OPENMP;
}

static int patch_size(struct conv conv) {
    return conv_w_size(conv) / conv.filters;
}

static int block_pixels(struct conv conv) {
    return MAX(MIN(BLOCK_FLOATS / patch_size(conv), MOST_BLOCK_PIXELS), 1);
}

size_t blas_workspace(const struct op *op) {
    return conv_is_product(op->conv) ? 0 : (size_t)block_pixels(op->conv) * (size_t)patch_size(op->conv);
}

/* Copies the patches under `count` pixels of y out of x or, `backward`, adds them into it. */
static void move_patches(struct conv conv, float *x, int first, int count, float *patches, bool backward) {
    size_t bytes = (size_t)conv.channels * sizeof(float);
    for (int pixel = first; pixel < first + count; pixel++) {
        int q = pixel % conv.across.out, p = pixel / conv.across.out % conv.down.out;
        float *image = x + pixel / conv.across.out / conv.down.out * conv_x_size(conv);
        for (int tap = 0; tap < conv.down.taps * conv.across.taps; tap++, patches += conv.channels) {
            int i = tap_source(conv.down, p, tap / conv.across.taps),
                j = tap_source(conv.across, q, tap % conv.across.taps);
            float *cell = i < 0 || j < 0 ? NULL : image + (i * conv.across.in + j) * conv.channels;
            if (backward)
                for (int k = 0; cell && k < conv.channels; k++) cell[k] += patches[k];
            else if (cell)
                memcpy(patches, cell, bytes);
            else
                memset(patches, 0, bytes);
        }
    }
}

/* With fewer pixels than columns the time goes on the weights, and so members divide those, unless patches overlap. */
static bool divides_columns(const struct call *call) {
    struct conv conv = call->op->conv;
    int pixels = call->rows * conv.down.out * conv.across.out;
    return call->op->kind == OP_CONV_DATA ? conv_is_product(conv) && pixels < conv.channels : pixels < conv.filters;
}

/* y = x w, or x = y times w's transpose, in this member's columns of the result. */
static void multiply(const struct call *call, const float *in, int count, float *out) {
    bool forward = call->op->kind == OP_CONV_FORWARD;
    int patch = patch_size(call->op->conv), filters = call->op->conv.filters;
    int depth = forward ? patch : filters, width = forward ? filters : patch;
    struct range mine =
        divides_columns(call) ? my_share(call, (size_t)width, LINE_FLOATS) : (struct range){0, (size_t)width};
    const float *w = (float *)call->in[1] + mine.begin * (size_t)(forward ? 1 : filters);
    int columns = (int)(mine.end - mine.begin);
    if (count == 1) /* A product of matrices would first repack w. */
        cblas_sgemv(CblasRowMajor, forward ? CblasTrans : CblasNoTrans, forward ? depth : columns,
                    forward ? columns : depth, 1, w, filters, in, 1, 0, out + mine.begin, 1);
    else
        cblas_sgemm(CblasRowMajor, CblasNoTrans, forward ? CblasNoTrans : CblasTrans, count, columns, depth, 1, in,
                    depth, w, filters, 0, out + mine.begin, width);
}

static void run_block(const struct call *call, int first, int count) {
    struct conv conv = call->op->conv;
    enum op_kind kind = call->op->kind;
    int patch = patch_size(conv), filters = conv.filters;
    bool copies = !conv_is_product(conv);
    float *x = kind == OP_CONV_DATA ? call->out[0] : call->in[0],
          *patches = copies ? call->workspace : x + first * patch;
    if (copies && kind != OP_CONV_DATA) move_patches(conv, x, first, count, patches, false);

    if (kind == OP_CONV_FORWARD) {
        multiply(call, patches, count, (float *)call->out[0] + first * filters);
    } else if (kind == OP_CONV_DATA) {
        multiply(call, (float *)call->in[0] + first * filters, count, patches);
        if (copies) move_patches(conv, x, first, count, patches, true);
    } else {
        struct range mine = my_share(call, (size_t)patch, 1);
        cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (int)(mine.end - mine.begin), filters, count, 1,
                    patches + mine.begin, patch, (float *)call->in[1] + first * filters, filters, 1,
                    (float *)call->out[0] + mine.begin * (size_t)filters, filters);
    }
}

/* Otherwise members divide the pixels, but whole rows where patches overlap as they are added. */
void blas_conv(const struct call *call) {
    struct conv conv = call->op->conv;
    size_t row_pixels = (size_t)conv.down.out * (size_t)conv.across.out, pixels = (size_t)call->rows * row_pixels;
    bool adds = call->op->kind == OP_CONV_DATA && !conv_is_product(conv);
    struct range mine = call->op->kind == OP_CONV_FILTER || divides_columns(call)
                            ? (struct range){0, pixels}
                            : my_share(call, pixels, adds ? row_pixels : 1);
    size_t block = conv_is_product(conv) ? pixels : (size_t)block_pixels(conv), x_size = (size_t)conv_x_size(conv);
    if (adds)
        memset((float *)call->out[0] + mine.begin / row_pixels * x_size, 0,
               (mine.end - mine.begin) / row_pixels * x_size * sizeof(float));
    for (size_t first = mine.begin; first < mine.end; first += block)
        run_block(call, (int)first, (int)MIN(block, mine.end - first));
}

void blas_product(const struct call *call, const float *in, int rows, float *out) {
    int units = call->op->lstm.units, gates = 4 * units;
    bool forward = call->op->kind == OP_RECUR;
    int depth = forward ? units : gates, columns = forward ? gates : units;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, forward ? CblasNoTrans : CblasTrans, rows, columns, depth, 1, in, depth,
                call->in[1], gates, 0, out, columns);
}
