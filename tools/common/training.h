/* A program's run of training: where its model comes from, and the report and the checkpoint after each epoch. */
#ifndef COMMON_TRAINING_H
#define COMMON_TRAINING_H

#include "common/flags.h"
#include "common/output.h"

struct training {
    struct command_line line;
    int epochs, batch_size;
    bool no_shuffle;
    const char *load;   /* the model to start from */
    bool resume;        /* start from the saved model instead, if there is one, and count its epochs among `epochs` */
    const char *out;    /* the model file to save */
    bool out_is_folder; /* or a folder for model.safetensors, history.csv and loss.svg */
};

/* Rows for a table of flags. */
// clang-format off
#define TRAINING_FLAGS(t)                                                                       \
    {"epochs", "N", "passes over the data", .count = &(t)->epochs},                             \
    {"batch-size", "N", "rows in a step", .count = &(t)->batch_size, .least = 1},               \
    {"resume", NULL, "go on from the saved model until --epochs in all are done", .on = &(t)->resume}
#define EXAMPLE_FLAGS(t)                                                                        \
    TRAINING_FLAGS(t),                                                                          \
    {"load", "MODEL", "start from this model, not from new weights", .text = &(t)->load},       \
    {"out", "DIR", "the folder for the model and the pictures", .text = &(t)->out}
// clang-format on

/* Makes the output folder and checks that the model can be saved, before any time is spent. */
bool prepare_output(const struct training *training);

/* Loads the model that --resume or --load names. If neither names one, it succeeds and `*model` is NULL. */
bool load_earlier_model(const struct training *training, wick_device *device, wick_model **model);

/* One call of wick_fit(), between begin_run() and end_run(). Meanwhile Ctrl-C and SIGTERM only ask for a pause. */
struct run {
    const struct training *training;
    wick_model *model;
    int epochs;   /* left to do, which may be none */
    bool resumes; /* the model is the saved one */
    bool quiet;   /* wick's own progress bar and lines are only for a terminal */
    int last_epoch;
    const volatile int *signal;
    json_t *history;
    bool has_trained, save_failed;
    bool shows_rate; /* set this where a schedule changes it */
};

struct run begin_run(const struct training *training, wick_model *model);

/* The options of that call, which needs some epochs:  wick_fit(model, &data, RUN_OPTIONS(&run)). */
#define RUN_OPTIONS(run)                                                                                           \
    .epochs = (run)->resumes ? (run)->training->epochs : (run)->epochs, .batch_size = (run)->training->batch_size, \
    .no_shuffle = (run)->training->no_shuffle, .resume = (run)->resumes, .pause = (run)->signal,                   \
    .quiet = (run)->quiet, .on_epoch = end_epoch, .user = (run)

/* The epoch callback, whose `user` is the run. It saves the model and the history, and prints the results. */
bool end_epoch(void *user, const wick_epoch *epoch);

/* Takes the status of wick_fit(), and returns whether the model is trained and saved. After Ctrl-C it saves, and then
 * lets the signal end the program, so that a script which ran it stops too. */
bool end_run(struct run *run, wick_status status);

#endif
