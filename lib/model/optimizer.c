/* The optimizers' options. Their formulas are in math/step.h. */
#include "model/model.h"

_Static_assert((int)OPTIMIZER_SGD == (int)WICK_SGD && (int)OPTIMIZER_ADAM == (int)WICK_ADAM,
               "step.h numbers the optimizers as wick.h does");

const char *const optimizer_names[] = {"rmsprop", "sgd", "adam", NULL};

#define AMOUNT(field, value) OPTION(wick_compile_opts, field, OPTION_AMOUNT, .fallback = (value))
#define FRACTION(field, value) OPTION(wick_compile_opts, field, OPTION_FRACTION, .fallback = (value))
#define COMMON(rate) AMOUNT(learning_rate, rate), AMOUNT(weight_decay, 0), AMOUNT(clip_norm, 0)

static const struct option tables[][7] = {
    [WICK_RMSPROP] = {COMMON(0.001F), FRACTION(rho, 0.9F), AMOUNT(epsilon, 1e-7F)},
    [WICK_SGD] = {COMMON(0.01F), FRACTION(momentum, 0)},
    [WICK_ADAM] = {COMMON(0.001F), FRACTION(beta1, 0.9F), FRACTION(beta2, 0.999F), AMOUNT(epsilon, 1e-7F)},
};

const struct option *optimizer_options(wick_optimizer optimizer) {
    return tables[optimizer];
}

wick_status settle_optimizer(wick_compile_opts *opts) {
    static const struct option kind[] = {
        OPTION(wick_compile_opts, optimizer, OPTION_CHOICE, .choices = optimizer_names), {0}};
    TRY(settle_options(kind, opts));
    const char *name = optimizer_names[opts->optimizer];
    for (int other = 0; other < COUNT_OF(tables); other++)
        for (const struct option *option = tables[other]; option->key; option++)
            if (*(float *)option_in(option, opts) != 0 && !find_option(tables[opts->optimizer], option->key))
                return fail(WICK_INVALID, "the optimizer %s has no `%s`; that is an option of %s", name, option->key,
                            optimizer_names[other]);
    return settle_options(tables[opts->optimizer], opts) ? fail_in("the optimizer %s", name) : WICK_OK;
}

float wick_learning_rate(const wick_model *model) {
    return need_compiled(model) ? NAN : model->optimizer.learning_rate;
}

wick_status wick_set_learning_rate(wick_model *model, float rate) {
    TRY(need_idle(model));
    if (!is_finite(rate) || rate < 0)
        return fail(WICK_INVALID, "the learning rate is %g, and must be at least 0 and finite", rate);
    model->optimizer.learning_rate = rate == wick_exactly(0) ? 0 : rate;
    return WICK_OK;
}

struct optimizer device_optimizer(const wick_model *model) {
    const wick_compile_opts *opts = &model->optimizer;
    bool is_adam = opts->optimizer == WICK_ADAM;
    return (struct optimizer){.kind = (int)opts->optimizer,
                              .learning_rate = opts->learning_rate,
                              .mean_decay = is_adam ? opts->beta1 : opts->momentum,
                              .square_decay = is_adam ? opts->beta2 : opts->rho,
                              .epsilon = opts->epsilon,
                              .weight_decay = opts->weight_decay,
                              .clip_norm = opts->clip_norm,
                              .first_non_negative = (long long)model->role_starts[WEIGHT_NON_NEGATIVE],
                              .first_average = (long long)model->role_starts[WEIGHT_AVERAGE]};
}
