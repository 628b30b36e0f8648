/* What the models need of an image's size. */
#include "form.h"

#include <string.h>

#include "common/output.h"

bool find_model_form(const wick_model *model, struct image *form) {
    const wick_model_info *info = wick_info(model);
    wick_shape shape = info->inputs[0].shape;
    *form = (struct image){shape.size[0], shape.size[1], shape.size[2], NULL};
    bool takes_images = info->input_count == 1 && strcmp(info->inputs[0].name, "noisy") == 0 && shape.rank == 3 &&
                        (form->channels == 1 || form->channels == 3);
    return takes_images || failure("the model is no denoiser, which has one input, 'noisy', of grey or colour images");
}
