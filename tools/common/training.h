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

/* One call of wick_fit(), between begin_run() and end_run(). */
struct run {
    const struct training *training;
    wick_model *model;
    int epochs; /* left to do, which may be none */
    bool quiet; /* wick's own progress bar and lines are only for a terminal */
    json_t *history;
    bool save_failed;
};

struct run begin_run(const struct training *training, wick_model *model);

/* The epoch callback, whose `user` is the run. It saves the model and the history, and prints the results. */
bool end_epoch(void *user, const wick_epoch *epoch);

/* Takes the status of wick_fit(), and returns whether the model is trained and saved. */
bool end_run(struct run *run, wick_status status);

#endif
