/* One image, and what the models need of its size. */
#include "image.h"

#include <string.h>

#include "common/output.h"

struct image image_in(const wick_arrays *file) {
    const int *size = file->items[0].shape.size;
    return (struct image){size[1], size[2], size[3], (uint8_t *)file->items[0].values};
}

static int mirrored(int place, int size) {
    if (place < size) return place;
    place %= 2 * size;
    return place < size ? place : 2 * size - 1 - place;
}

void copy_part(const struct image *image, int top, int left, int channel, const struct image *part) {
    uint8_t *to = part->pixels;
    for (int y = top; y < top + part->height; y++)
        for (int x = left; x < left + part->width; x++) {
            const uint8_t *from = pixel_at(image, mirrored(y, image->height), mirrored(x, image->width));
            for (int i = 0; i < part->channels; i++) *to++ = from[image->channels == 1 ? 0 : channel + i];
        }
}

uint8_t byte_of(float value) {
    if (value >= 1) return UINT8_MAX;
    return value > 0 ? (uint8_t)((510 * value + 1) / 2) : 0;
}

bool find_model_form(const wick_model *model, struct image *form) {
    const wick_model_info *info = wick_info(model);
    wick_shape shape = info->inputs[0].shape;
    *form = (struct image){shape.size[0], shape.size[1], shape.size[2], NULL};
    bool takes_images = info->input_count == 1 && strcmp(info->inputs[0].name, "noisy") == 0 && shape.rank == 3 &&
                        (form->channels == 1 || form->channels == 3);
    return takes_images || failure("the model is no denoiser, which has one input, 'noisy', of grey or colour images");
}
