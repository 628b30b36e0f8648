/* The images that --data names, of whichever kind. */
#include "images.h"
#include "form.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool read_images(const struct options *options, const wick_model *earlier, struct images *images) {
    uint64_t seed = options->training.line.model.seed;
    if (access(options->data, F_OK) != 0)
        return failure("cannot read %s: %s; name your images with --data, or install the package dataset-fashion-mnist",
                       options->data, strerror(errno));
    if (earlier && !find_model_form(earlier, &(struct image){0})) return false;

    images->noise = new_noise(options->noise);
    images->are_photos = !has_idx_files(options->data);
    return images->are_photos ? read_photos(options, earlier, images->noise, &images->photos)
                              : read_idx_sets(options->data, images->noise, seed, &images->idx);
}

void free_images(struct images *images) {
    free_photo_sets(&images->photos);
    free_idx_sets(&images->idx);
    free(images->noise);
}
