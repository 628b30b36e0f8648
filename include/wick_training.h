/* The part of wick.h on training, predicting and model files. */

/* ---- Training and predicting ----------------------------------------------------------------------------------- */

/* The inputs `x` and targets `y` of a call, in any order, each list ending at the first entry without values. An array
 * is named after its input or output; it may go unnamed where the model has only one. A last axis of size 1 may be left
 * out. Ids, labels and floats are checked before any weight changes. wick keeps no pointer after the call. */
typedef struct {
    wick_array x[WICK_MAX_PORTS];
    wick_array y[WICK_MAX_PORTS];
} wick_data;

typedef struct {
    double loss; /* the outputs' losses, weighted and added */
    struct {
        double loss;
        double accuracy; /* NaN unless the loss is a cross-entropy */
    } outputs[WICK_MAX_PORTS];
} wick_metrics;

typedef struct {
    int epoch; /* from 1, counting those of earlier calls */
    double seconds;
    const wick_metrics *train;      /* averaged while the weights changed */
    const wick_metrics *validation; /* NULL without validation data */
} wick_epoch;

/* Called after each epoch. It may save, evaluate or predict with the model, or set its weights, but must neither free
 * it nor change the data. Returning false ends training. */
typedef bool wick_epoch_callback(void *user, const wick_epoch *epoch);

typedef struct {
    size_t size_;
    const wick_data *data;
    int epochs;     /* [1] */
    int batch_size; /* [32] */
    const wick_data *validation;
    bool no_shuffle;
    bool quiet; /* log neither a progress bar nor a line for each epoch */
    wick_epoch_callback *on_epoch;
    void *user;
    FILE *profile; /* gets the time of each op, over the first steps of each epoch, which it slows down */
} wick_fit_opts;

/* Trains. A later call goes on where this one ended. The same seed and the same device options give the same bits. */
wick_status wick_fit_with(wick_model *model, const wick_fit_opts *opts);
#define wick_fit(model, ...) wick_fit_with(model, WICK_OPTS_(wick_fit, .data = __VA_ARGS__))

typedef struct {
    size_t size_;
    const wick_data *data;
    int batch_size; /* [32] */
} wick_run_opts;

/* Measures the losses and accuracies on the data. */
wick_status wick_evaluate_with(wick_model *model, wick_metrics *metrics, const wick_run_opts *opts);
#define wick_evaluate(model, metrics, ...) wick_evaluate_with(model, metrics, WICK_OPTS_(wick_run, .data = __VA_ARGS__))

/* The outputs for the data's `x`, as float arrays named and ordered as the model's outputs are. */
wick_arrays *wick_predict_with(wick_model *model, const wick_run_opts *opts);
#define wick_predict(model, ...) wick_predict_with(model, WICK_OPTS_(wick_run, .data = __VA_ARGS__))

/* The gradient of the loss for each trainable weight, with all the data as one batch. No weight changes. `metrics` may
 * be NULL. */
wick_arrays *wick_gradients(wick_model *model, wick_metrics *metrics, const wick_data *data);

/* ---- Model files ----------------------------------------------------------------------------------------------- */

/* Writes the description, the weights, the state of training and the caller's text as one safetensors file. If that
 * fails or is killed, an earlier file at `path` is left whole. */
wick_status wick_save(wick_model *model, const char *path);

/* Says whether wick_save() could write there, so that a program can find out before it trains. Changes nothing. */
wick_status wick_check_writable(const char *path);

/* Opens a model file, or a bare JSON description with new weights, as a compiled model. A file that was saved in
 * training keeps its own seed, so that training goes on as if unbroken. `opts` may be NULL. */
wick_model *wick_load_with(wick_device *device, const char *path, const wick_model_opts *opts, size_t opts_size);
#define wick_load(device, path, ...) wick_load_with(device, path, __VA_ARGS__, sizeof(wick_model_opts))

/* Keeps a copy of the caller's UTF-8 text, such as class names, with the model and in its file. */
wick_status wick_set_text(wick_model *model, const char *key, const char *text);

/* That text, which the model owns, or NULL if there is none. */
const char *wick_get_text(const wick_model *model, const char *key);
