/* Models and training runs for the tests of memory. */
#pragma once

#include "support.h"

/* One of bench/models. */
wick_model *bench_model(wick_device *device, const char *name);

/* Tags each word of a padded sequence, so its loss is masked, and its activations grow with the length. It also has a
 * wide input that no loss depends on, which makes its data large at no cost in arithmetic. */
wick_model *tagger(wick_device *device);
enum { TAGGER_ROWS = 40, TAGGER_BATCH = 16 }; /* the last batch is short */

/* How much each weight changes in training with those options, or NULL if that fails. */
wick_arrays *weight_changes(wick_model *model, wick_fit_opts opts);

/* Compares changes as the conformance cases do, and frees `got`. */
void assert_same_changes(wick_arrays *got, const wick_arrays *want);

/* How often the text is in logged(). */
int times_logged(const char *text);
