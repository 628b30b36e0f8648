/* Names for the images that a program makes from others, which cost no other file. */
#include "common/names.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/output.h"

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

/* The inputs and this run's results are never replaced. Nor is anything in an input's folder, where a file named as a
 * result may be another original. */
static bool is_taken(const struct names *names, const char *path) {
    struct stat facts;
    return is_kept(names->kept, path) || (is_kept(names->kept, names->folder) && lstat(path, &facts) == 0);
}

char *output_path(const struct names *names, const char *input) {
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

struct names begin_names(const char *folder, const char *const *inputs, int count) {
    struct names names = {folder, or_exit(json_object()), or_exit(json_object())};
    for (int i = 0; i < count; i++) {
        char *path = formatted("%s", inputs[i]);
        keep(names.kept, path);
        keep(names.kept, dirname(path));
        free(path);
    }
    return names;
}

void keep_result(const struct names *names, const char *path) {
    keep(names->kept, path);
}

void end_names(const struct names *names) {
    json_decref(names->kept);
    json_decref(names->numbers);
}
