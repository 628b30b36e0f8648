/* What the tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <wick.h>

#undef fail /* cmocka's; the library has its own. fail_msg is rewritten to do without it. */
#undef fail_msg
#define fail_msg(...) (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__), __builtin_abort())

#define assert_ok(call) ((call) == WICK_OK ? (void)0 : fail_msg("%s: %s", #call, wick_error()))
#define assert_made(pointer) ((pointer) ? (void)0 : fail_msg("%s: %s", #pointer, wick_error()))

/* The call must fail, which for a pointer is written !call, with all these words in its message. */
#define assert_refused(failed, ...) \
    check_refused((failed) != 0, (const char *const[]){__VA_ARGS__, NULL}, __FILE__, __LINE__)
void check_refused(bool failed, const char *const *words, const char *file, int line);

/* A device in float32 unless the options say otherwise, whose notes go to logged() and nowhere else. */
wick_device *open_device(wick_device_opts opts);
const char *logged(void);
void forget_log(void);

/* A path in a folder that is removed when the program ends. It lasts for the next seven calls. */
const char *scratch_path(const char *name);
void write_file(const char *path, const void *bytes, size_t count);

/* The caller frees it. It has a zero byte after its end. */
char *read_file(const char *path, size_t *count);

/* A model from a description in which ' stands for ", or NULL. */
wick_model *model_from(wick_device *device, const char *description, uint64_t seed);

/* |got - want| / (|want| + 1e-6), as model-format.md compares. */
double relative_error(const wick_array *got, const wick_array *want);

/* The same arrays by name and shape, each within the tolerance; with 0, bit for bit. */
void assert_close(const wick_arrays *got, const wick_arrays *want, double tolerance);
void assert_close_and_free(wick_arrays *got, wick_arrays *want, double tolerance);

/* Seeded inputs and targets for a model, with every WICK_ANY axis at `length`. A quarter of the ids are 0. */
struct sample {
    wick_data data;
    wick_arrays *arrays;
};

struct sample *sample_new(wick_model *model, int rows, int length, uint64_t seed);
void sample_free(struct sample *sample);

/* A seeded model of every kind of layer, the same on any device. `scale`, from 1, multiplies its sizes. A `smooth` one
 * has no kink in any activation or loss. No weight is left at 0. */
wick_model *random_model(wick_device *device, uint64_t seed, int scale, bool smooth);

/* Its batch norms need not be frozen, so its batches cannot be split. */
wick_model *random_coupled_model(wick_device *device, uint64_t seed, int scale, bool smooth);

/* For loading either from a file. */
extern const wick_function *const random_model_functions[];

/* Two models of the same weights must agree in predictions, losses and gradients, and after an epoch of small batches.
 */
void assert_models_agree(wick_model *model, wick_model *reference, int rows, int length, uint64_t seed);
