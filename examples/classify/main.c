/* wick-classify: names what is in pictures, with a network that was trained in Keras. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "classifier.h"
#include "common/flags.h"
#include "common/output.h"

struct session {
    wick_device *device;
    struct classifier classifier;
    int top;
    bool json;
};

static void print_guesses(const struct session *session, const char *path) {
    const struct classifier *classifier = &session->classifier;
    puts(path);
    for (int i = 0; i < session->top; i++)
        printf("  %7.4f  %s\n", classifier->guesses[i].score, classifier->names[classifier->guesses[i].index]);
    fflush(stdout);
}

static void print_guesses_as_json(const struct session *session, const char *path) {
    const struct classifier *classifier = &session->classifier;
    json_t *top = json_array();
    for (int i = 0; i < session->top; i++) {
        struct guess guess = classifier->guesses[i];
        json_array_append_new(top, json_pack("{s:i, s:o, s:f}", "class", guess.index, "name",
                                             json_text(classifier->names[guess.index]), "score", guess.score));
    }
    print_json(json_pack("{s:o, s:o, s:f, s:I}", "image", json_text(path), "top", top, "predict_us",
                         classifier->seconds * 1e6, "pool_bytes",
                         (json_int_t)wick_memory(session->device).peak_without_data));
}

/* With --json every image gets a line, so that a program that waits for each answer never hangs. */
static bool answer(struct session *session, const char *path) {
    bool classified = classify(&session->classifier, path);
    if (classified)
        (session->json ? print_guesses_as_json : print_guesses)(session, path);
    else if (session->json)
        print_json(json_pack("{s:o, s:n}", "image", json_text(path), "top"));
    return classified;
}

static bool answer_standard_input(struct session *session) {
    char *path = NULL;
    size_t size = 0;
    bool all = true;
    if (isatty(STDIN_FILENO)) say("type an image's path on each line, and Ctrl-D to end");
    while (getline(&path, &size, stdin) > 0) {
        path[strcspn(path, "\r\n")] = '\0';
        if (*path) all &= answer(session, path);
    }
    free(path);
    return ferror(stdin) ? failure("cannot read the paths from standard input") : all;
}

static bool answer_all(struct session *session, char **paths, int count) {
    bool all = true;
    if (session->top > session->classifier.class_count) session->top = session->classifier.class_count;
    for (int i = 0; i < count; i++) all &= answer(session, paths[i]);
    return count ? all : answer_standard_input(session);
}

int main(int argc, char **argv) {
    struct session session = {.top = 5};
    const struct usage usage = {
        "wick-classify",
        "MODEL [IMAGE...]",
        "Prints the likeliest classes of each image. Without any, it reads their paths from standard input.\n"
        "This makes a model:  tools/keras_exchange.py to-wick InceptionV3 inception.safetensors",
        .least_operands = 1,
        .most_operands = INT_MAX,
        .flags = {{"top", "N", "classes to print for an image", .count = &session.top, .least = 1}},
    };
    struct command_line line = parse_command_line(&usage, argc, argv);
    session.json = line.json;
    session.device = wick_open(&line.device);
    bool answered = wick_did(session.device != NULL) &&
                    open_classifier(&session.classifier, session.device, line.operands[0]) &&
                    answer_all(&session, line.operands + 1, line.operand_count - 1);
    close_classifier(&session.classifier);
    wick_close(session.device);
    return exit_status(answered);
}
