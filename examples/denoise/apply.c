/* --apply: cleans the images on the command line. */
#include "apply.h"

#include <stdlib.h>

#include "common/names.h"
#include "tiles.h"

static bool write_result(const struct names *names, const char *input, const struct image *clean, bool json) {
    char *output = output_path(names, input);
    wick_array array = WICK_ARRAY("clean", clean->pixels, clean->height, clean->width, clean->channels);
    bool written = wick_did(wick_write_png(output, &array) == WICK_OK);
    keep_result(names, output);
    if (written && json)
        print_json(json_pack("{s:o, s:o}", "input", json_text(input), "output", json_text(output)));
    else if (written)
        printf("%s -> %s\n", input, output);
    free(output);
    return written;
}

static bool clean_file(const struct options *options, wick_model *model, const struct names *names, const char *input) {
    wick_arrays *file = wick_read_image(input);
    if (!wick_did(file != NULL)) return false;
    struct image noisy = image_in(file), clean = noisy;
    clean.pixels = zeroed(image_bytes(&clean), 1);

    bool cleaned = clean_image(model, &noisy, options->tile, &clean) || failure("%s was not cleaned", input);
    wick_arrays_free(file);
    cleaned = cleaned && write_result(names, input, &clean, options->training.line.json);
    free(clean.pixels);
    return cleaned;
}

bool apply(const struct options *options, wick_model *model) {
    const struct command_line *line = &options->training.line;
    if (!find_model_form(model, &(struct image){0}) || !prepare_output(&options->training)) return false;

    struct names names = begin_names(options->training.out, (const char **)line->operands, line->operand_count);
    bool all_cleaned = true;
    for (int i = 0; i < line->operand_count; i++) all_cleaned &= clean_file(options, model, &names, line->operands[i]);
    end_names(&names);
    return all_cleaned;
}
