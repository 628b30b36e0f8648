/* --apply: cleans the images on the command line, and gives each result a name that costs no other file. */
#include "apply.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tiles.h"

/* The same text for all the names of one file, or an empty one if there is no such file. The caller frees it. */
static char *identity(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0) return zeroed(1, 1);
    return formatted("%ju:%ju", (uintmax_t)facts.st_dev, (uintmax_t)facts.st_ino);
}

/* `kept` is the set of files and folders that hold what must not be lost. */
static void keep(json_t *kept, const char *path) {
    char *key = identity(path);
    if (*key) json_object_set_new(kept, key, json_true());
    free(key);
}

static bool is_kept(const json_t *kept, const char *path) {
    char *key = identity(path);
    bool found = json_object_get(kept, key) != NULL;
    free(key);
    return found;
}

struct names {
    const char *folder;
    json_t *kept;
    json_t *numbers; /* the last that was tried for each name */
};

/* The inputs and this run's results are never replaced. Nor is anything in an input's folder, where a file named as a
 * result may be another original. */
static bool is_taken(const struct names *names, const char *path) {
    struct stat facts;
    return is_kept(names->kept, path) || (is_kept(names->kept, names->folder) && lstat(path, &facts) == 0);
}

/* NAME.png, or else NAME-2.png and so on. The caller frees it. */
static char *output_path(const struct names *names, const char *input) {
    const char *slash = strrchr(input, '/'), *name = slash ? slash + 1 : input, *dot = strrchr(name, '.');
    char *stem = or_exit(strndup(name, dot && dot > name ? (size_t)(dot - name) : strlen(name))), *path = NULL;
    int number = (int)json_integer_value(json_object_get(names->numbers, stem));
    do {
        free(path);
        path = ++number == 1 ? formatted("%s/%s.png", names->folder, stem)
                             : formatted("%s/%s-%d.png", names->folder, stem, number);
    } while (is_taken(names, path));
    json_object_set_new_nocheck(names->numbers, stem, json_integer(number));
    free(stem);
    return path;
}

static bool write_result(const struct names *names, const char *input, const struct image *clean, bool json) {
    char *output = output_path(names, input);
    wick_array array = WICK_ARRAY("clean", clean->pixels, clean->height, clean->width, clean->channels);
    bool written = wick_did(wick_write_png(output, &array) == WICK_OK);
    keep(names->kept, output);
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

    struct names names = {options->training.out, or_exit(json_object()), or_exit(json_object())};
    for (int i = 0; i < line->operand_count; i++) {
        char *path = formatted("%s", line->operands[i]);
        keep(names.kept, path);
        keep(names.kept, dirname(path));
        free(path);
    }
    bool all_cleaned = true;
    for (int i = 0; i < line->operand_count; i++) all_cleaned &= clean_file(options, model, &names, line->operands[i]);
    json_decref(names.kept);
    json_decref(names.numbers);
    return all_cleaned;
}
