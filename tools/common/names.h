/* Names for the images that a program makes from others, which cost no other file. */
#ifndef COMMON_NAMES_H
#define COMMON_NAMES_H

#include <jansson.h>

struct names {
    const char *folder;
    json_t *kept;
    json_t *numbers; /* the last that was tried for each name */
};

/* For the results of those inputs, in that folder. The caller ends them. */
struct names begin_names(const char *folder, const char *const *inputs, int count);
void end_names(const struct names *names);

/* NAME.png, or else NAME-2.png and so on. The caller frees it. */
char *output_path(const struct names *names, const char *input);

/* Says that the file is written, so that no later result replaces it. */
void keep_result(const struct names *names, const char *path);

#endif
