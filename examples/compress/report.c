/* Codes whole photos, prints their rate and PSNR, and writes them as they are decoded. */
#include "report.h"

#include <math.h>
#include <stdlib.h>

#include "common/names.h"

struct score {
    double bpp, psnr;
};

/* In decibels, over all three colours. It is infinite if the two are the same. */
static double psnr_of(const struct image *image, const struct image *decoded) {
    uint64_t squares = 0;
    for (size_t i = 0; i < image_bytes(image); i++) {
        int error = image->pixels[i] - decoded->pixels[i];
        squares += (uint64_t)(error * error);
    }
    return 10 * log10(255.0 * 255 * (double)image_bytes(image) / (double)squares);
}

static bool code_file(const struct codec *codec, const char *input, const char *output, struct score *score) {
    wick_arrays *file = wick_read_image(input, .channels = 3);
    if (!wick_did(file != NULL)) return false;
    struct image image = image_in(file), decoded = image;
    decoded.pixels = zeroed(image_bytes(&decoded), 1);

    double bits = 0;
    wick_array array = WICK_ARRAY("decoded", decoded.pixels, decoded.height, decoded.width, 3);
    bool done = (code_image(codec, &image, &decoded, &bits) || failure("%s was not coded", input)) &&
                wick_did(wick_write_png(output, &array) == WICK_OK);
    if (done) *score = (struct score){bits / image.height / image.width, psnr_of(&image, &decoded)};
    free(decoded.pixels);
    wick_arrays_free(file);
    return done;
}

static void print_photo(const char *input, const char *output, struct score score, bool json) {
    if (json)
        print_json(json_pack("{s:o, s:o, s:o, s:o}", "input", json_text(input), "output", json_text(output), "bpp",
                             json_number(score.bpp), "psnr", json_number(score.psnr)));
    else
        printf("%.4f bits per pixel  %.2f dB  %s -> %s\n", score.bpp, score.psnr, input, output);
    fflush(stdout);
}

static void print_mean(struct score sum, int count, bool json) {
    struct score mean = {sum.bpp / count, sum.psnr / count};
    if (json)
        print_json(json_pack("{s:i, s:o, s:o}", "photos", count, "bpp", json_number(mean.bpp), "psnr",
                             json_number(mean.psnr)));
    else
        printf("%.4f bits per pixel  %.2f dB  the mean of %d photo%s\n", mean.bpp, mean.psnr, count,
               count == 1 ? "" : "s");
}

bool report(const struct training *training, const struct codec *codec, const char *const *paths, int count) {
    if (!is_first_process()) return true;
    struct names names = begin_names(training->out, paths, count);
    struct score sum = {0}, score = {0};
    int done = 0;
    for (int i = 0; i < count; i++) {
        char *output = output_path(&names, paths[i]);
        if (code_file(codec, paths[i], output, &score)) {
            keep_result(&names, output);
            print_photo(paths[i], output, score, training->line.json);
            sum = (struct score){sum.bpp + score.bpp, sum.psnr + score.psnr};
            done++;
        }
        free(output);
    }
    end_names(&names);
    if (done > 0) print_mean(sum, done, training->line.json);
    return done == count;
}
