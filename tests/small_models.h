/* Models small enough to work out by hand, for the tests of data and of training. */
#pragma once

#include "support.h"

/* y = kernel x, with the kernel at 1 and a squared loss. `opts` needs no model. */
wick_model *line_model(wick_device *device, wick_compile_opts opts);

/* Ids of any length below 5, embedded with masks and read by a bidirectional LSTM, give "class", one of 3. */
wick_model *text_model(wick_device *device, uint64_t seed, wick_compile_opts opts);

/* One element of a weight. */
float weight_at(wick_model *model, const char *name, int place);

/* The model's weights must be these, bit for bit. */
void assert_weights(wick_model *model, const wick_arrays *want);
void assert_same_weights(wick_model *model, wick_model *reference);

#define assert_near(got, want) check_near(got, want, __FILE__, __LINE__)
void check_near(double got, double want, const char *file, int line);
