/* The course of a run: its learning rate, its best epoch, and when it is over. */
#pragma once

#include "model/model.h"

/* Checks the options, and fills in their defaults. */
wick_status settle_fit(wick_fit_opts *opts);

/* Begins a new run, unless the options resume the latest. From then on, their `epochs` are those in all. */
void course_begin(wick_model *model, wick_fit_opts *opts);

/* The rate for that batch of the epoch under way. `*lasts` is cleared if the next batch has another. */
float course_rate(const wick_model *model, const wick_fit_opts *opts, int batch, int batches, bool *lasts);

/* Takes note of the loss of the epoch that has just ended. */
wick_status course_judge(wick_model *model, const wick_fit_opts *opts, double loss);

bool course_has_stalled(const wick_model *model, const wick_fit_opts *opts);

/* Gives the model the weights of its best epoch, or else its latest ones, if it has kept both. */
wick_status course_choose_weights(wick_model *model, bool best);
