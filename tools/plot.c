/* `wick plot`: a model's graph as DOT text, or as a picture that Graphviz draws. */
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "commands.h"

/* The flag that makes `dot` draw a file of that name, or NULL for DOT text. */
static char *format_flag(const char *path) {
    const char *extension = strrchr(path, '.');
    if (extension && strcasecmp(extension, ".png") == 0) return "-Tpng";
    if (extension && strcasecmp(extension, ".svg") == 0) return "-Tsvg";
    if (extension && (strcasecmp(extension, ".dot") == 0 || strcasecmp(extension, ".gv") == 0)) return NULL;
    usage_error("wick plot", "--out takes a file that ends in .png, .svg, .dot or .gv, not '%s'", path);
}

static bool run_dot(FILE *text, char *format, const char *path) {
    char *output = formatted("-o%s", path);
    char *arguments[] = {"dot", format, output, NULL};
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int status = 0;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, fileno(text), STDIN_FILENO);
    if (!error) error = posix_spawnp(&child, "dot", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    free(output);

    if (error) return failure("cannot run dot: %s; install Graphviz, or write a .dot file", strerror(error));
    if (waitpid(child, &status, 0) != child || status != 0) return failure("dot could not draw %s", path);
    return true;
}

/* The text goes through a file, since a pipe would kill this program if `dot` ended early. */
static bool draw(const wick_model *model, char *format, const char *path) {
    FILE *text = tmpfile();
    if (!text) return failure("cannot make a temporary file: %s", strerror(errno));
    bool drawn =
        wick_did(wick_plot(model, text) == WICK_OK) && fseek(text, 0, SEEK_SET) == 0 && run_dot(text, format, path);
    fclose(text);
    return drawn;
}

static bool write_text(const wick_model *model, const char *path) {
    if (!path) return wick_did(wick_plot(model, stdout) == WICK_OK);
    FILE *file = create_file(path);
    if (!file) return false;
    bool written = wick_did(wick_plot(model, file) == WICK_OK);
    return close_file(file, path) && written;
}

bool plot_command(int argc, char **argv) {
    const char *path = NULL;
    const struct usage usage = {
        "wick plot",
        "MODEL",
        "Prints the graph of a model file or a JSON description in Graphviz's DOT language.",
        .least_operands = 1,
        .most_operands = 1,
        .flags = {{"out", "FILE", "write a .dot file, or have Graphviz draw a .png or .svg", 'o', .text = &path}},
    };
    struct command_line line = parse_command_line(&usage, argc, argv);
    char *format = path ? format_flag(path) : NULL;
    wick_model *model = open_model_quietly(line.operands[0]);
    bool plotted = model && (format ? draw(model, format, path) : write_text(model, path));
    wick_model_free(model);
    return plotted;
}
