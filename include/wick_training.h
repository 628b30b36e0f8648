/* The part of wick.h on training, predicting and model files. */

/* ---- Training -------------------------------------------------------------------------------------------------- */

typedef struct wick_data wick_data;

/* The rows that a batch callback is asked for. They follow from the seed, the epoch and the index alone. */
typedef struct {
    int epoch; /* from 1 in wick_fit(); 0 in its validation, and in other calls */
    int index; /* of the batch, from 0 */
    int count;
    const int *rows;       /* the number of each in the whole data */
    const uint64_t *seeds; /* random bits for each, new in every epoch, for choosing a crop or adding noise */
} wick_batch;

/* Points the empty `data` at arrays of exactly those rows, which must last until the next call of the callback. Sizes
 * on WICK_ANY axes may differ from batch to batch. It runs on the caller's thread, while a GPU works on the batches
 * before, and must not use the model or a part of it. A failure ends wick's call with that status, and with the message
 * of any call of wick that failed inside. */
typedef wick_status wick_batch_callback(void *user, const wick_batch *batch, wick_data *data);

/* The inputs `x` and targets `y` of a call, in any order, each list ending at the first entry with neither a name nor
 * values. An array is named after its input or output; it may go unnamed where the model has only one. A last axis of
 * size 1 may be left out. Ids, labels and floats are checked before they change any weight. wick keeps no pointer after
 * the call. */
struct wick_data {
    wick_array x[WICK_MAX_PORTS];
    wick_array y[WICK_MAX_PORTS];

    /* Optional: a float for each row, which multiplies its loss in the output of that name, or without a name, in every
     * output. Accuracies are not weighted. */
    wick_array sample_weights[WICK_MAX_PORTS];

    /* In place of the arrays, for data that is larger than memory or made as it is needed. Not for predicting. */
    wick_batch_callback *fill;
    void *user;
    int rows; /* in all */
};

typedef struct {
    double loss; /* the outputs' losses, weighted and added */
    struct {
        double loss;
        double accuracy;       /* NaN unless the loss is a cross-entropy */
    } outputs[WICK_MAX_PORTS]; /* in the order of wick_info() */
} wick_metrics;

typedef struct {
    int epoch;                      /* from 1, counting those of earlier calls */
    double seconds;                 /* with several processes, the slowest one's */
    const wick_metrics *train;      /* averaged while the weights changed */
    const wick_metrics *validation; /* NULL without validation data */
    float learning_rate;            /* of its last step */
} wick_epoch;

/* Called after each epoch; `epoch` lasts until it returns. It may save, evaluate or predict with the model, or set its
 * weights or learning rate, but must not fit or free it, or change the data. Returning false ends training. */
typedef bool wick_epoch_callback(void *user, const wick_epoch *epoch);

/* What becomes of the model's learning rate in the course of a run. */
typedef enum {
    WICK_CONSTANT,
    WICK_COSINE,      /* it falls with each step, along half a cosine, to reach zero at the end of the last epoch */
    WICK_EXPONENTIAL, /* it is multiplied by `decay` after every `decay_epochs` epochs */
    WICK_PLATEAU,     /* likewise, whenever that many epochs have not improved the loss */
} wick_schedule;

/* "The loss" that can improve is that of the validation, or without any, that of training. */
typedef struct {
    size_t size_;
    const wick_data *data;
    int epochs;     /* [1] */
    int batch_size; /* [32] */
    bool no_shuffle;

    const wick_data *validation;
    float validation_split; /* or else this share of the data, from its end, is held out as the validation */

    wick_schedule schedule;
    float decay;      /* [0.5] */
    int decay_epochs; /* [1] */
    int warmup_steps; /* the rate first rises evenly, over this many */

    /* With `patience`, the run ends once that many epochs in a row have not improved the loss. However it ends, the
     * model gets back the weights of its best epoch, unless the run fails or is paused. */
    int patience;
    float min_delta; /* a smaller gain is no improvement */

    const char *checkpoint;    /* the model is saved here after each epoch, and when the run ends or is paused */
    const volatile int *pause; /* once a signal handler makes this non-zero, the call returns WICK_OK in a few steps */

    /* Goes on with the model's latest run, from wherever it was saved or paused, until the model has had `epochs` in
     * all. With the same data and options, the result has the bits of an unbroken run. It does not read `checkpoint`:
     * give it the model from wick_load(). */
    bool resume;

    bool quiet;  /* log neither a progress bar nor a line for each epoch */
    bool no_bar; /* log only the lines */
    wick_epoch_callback *on_epoch;
    void *user;
    FILE *profile; /* gets the time of each op, over the first steps of each epoch, which it slows down */
    FILE *trace;   /* gets a timeline of the first steps, as JSON that Perfetto opens */
} wick_fit_opts;

/* A run of training, from the weights and the optimizer's state that the model has. The same seed and the same device
 * options give the same bits. Wrong options or arrays, and a checkpoint that cannot be written, are refused before the
 * first step. After a later failure, such as WICK_DIVERGED, the model keeps the steps that it finished. */
wick_status wick_fit_with(wick_model *model, const wick_fit_opts *opts);
#define wick_fit(model, ...) wick_fit_with(model, WICK_OPTS_(wick_fit, .data = __VA_ARGS__))

typedef struct {
    size_t size_;
    const wick_data *data;
    int batch_size; /* [32] */
} wick_run_opts;

/* Measures the losses and accuracies on the data, into `metrics`, and changes no weight. It fails if the data does not
 * fit the model, or no output has a loss. */
wick_status wick_evaluate_with(wick_model *model, wick_metrics *metrics, const wick_run_opts *opts);
#define wick_evaluate(model, metrics, ...) wick_evaluate_with(model, metrics, WICK_OPTS_(wick_run, .data = __VA_ARGS__))

/* ---- A loop of your own ---------------------------------------------------------------------------------------- */

/* In these two, all the data is one batch, and `metrics` may be NULL. The first takes one step of the optimizer, and
 * fails as wick_fit() does. The second changes no weight. It gives the gradient of the loss for each trainable weight,
 * named after it, for wick_arrays_free(); or NULL. */
wick_status wick_train_batch(wick_model *model, wick_metrics *metrics, const wick_data *data);
wick_arrays *wick_gradients(wick_model *model, wick_metrics *metrics, const wick_data *data);

/* Takes one step of the optimizer with these gradients, each named after its weight. One that is left out is zero.
 * Batch norm's moving statistics follow the batch of the latest wick_gradients(). If it fails, nothing changes. */
wick_status wick_apply_gradients(wick_model *model, const wick_array *gradients, int count);

/* The rate that a schedule starts from, and that is saved with the model; NaN unless it is compiled. It may be 0. */
float wick_learning_rate(const wick_model *model);
wick_status wick_set_learning_rate(wick_model *model, float rate);

/* ---- Predicting ------------------------------------------------------------------------------------------------ */

/* The outputs for the data's `x`, as float arrays named and ordered as the model's outputs are, for wick_arrays_free();
 * or NULL if the data does not fit the model, or memory is short. */
wick_arrays *wick_predict_with(wick_model *model, const wick_run_opts *opts);
#define wick_predict(model, ...) wick_predict_with(model, WICK_OPTS_(wick_run, .data = __VA_ARGS__))

/* The lists are in the order of wick_info(). */
typedef struct {
    size_t size_;
    wick_model *model;
    const void *x[WICK_MAX_PORTS]; /* each input's floats or int32_t ids */
    float *y[WICK_MAX_PORTS];      /* room for each output */
    const wick_shape *shapes;      /* of each input, without the rows; needed only where the model has WICK_ANY */
    bool pixels;                   /* the inputs of floats are given as bytes */
    bool keep_state;               /* LSTMs and causal convolutions go on from the last such call, and not from zeros */
} wick_predict_one_opts;

/* Predicts one sample:  wick_predict_one(m, .x = {image}, .y = {classes}). Called again with the same shapes, it
 * allocates nothing, as the model keeps the memory for it until it runs in another way or is freed. It fails on a NULL
 * pointer, a wrong shape, a bad id or a NaN, and cannot keep the state of a bidirectional LSTM. */
wick_status wick_predict_one_with(const wick_predict_one_opts *opts);
#define wick_predict_one(...) wick_predict_one_with(WICK_OPTS_(wick_predict_one, .model = __VA_ARGS__))

/* Makes the next call with `keep_state` start a new sequence. */
void wick_reset_state(wick_model *model);

/* Gives each output's shape, for inputs of those shapes. None has the rows. `inputs` may be NULL, as `shapes` may. It
 * fails if they do not fit the model. */
wick_status wick_output_shapes(const wick_model *model, const wick_shape *inputs, wick_shape *outputs);

/* ---- Several processes ----------------------------------------------------------------------------------------- */

/* Started by mpirun or srun, or given a `communicator`, processes train one model together. Each builds the same model
 * and has all the data, and takes its share of every batch. All must make these calls, in the same order and from one
 * thread at a time: wick_open, wick_fit, wick_evaluate, wick_train_batch, wick_gradients, wick_save and wick_agree.
 * Each then fails on all or on none. Only the first process logs, and writes the file of wick_save(). A program that
 * starts MPI itself must give a communicator, or each process works alone; it closes the device before MPI_Finalize. */

/* This process's number from 0, and how many there are. A NULL device stands for the launcher's processes. */
int wick_rank(const wick_device *device);
int wick_ranks(const wick_device *device);

/* Shares a failure of the caller's own, or with a NULL `problem`, waits to hear of any. With a problem, it fails with
 * that text, and so does the call that each other process is in, or comes to next. `device` may be NULL likewise. */
wick_status wick_agree(wick_device *device, const char *problem);

/* ---- Model files ----------------------------------------------------------------------------------------------- */

/* Writes the description, the weights, the state of training and the caller's text as one safetensors file. If that
 * fails or is killed, an earlier file at `path` is left whole. */
wick_status wick_save(wick_model *model, const char *path);

/* Says whether wick_save() could write there, so that a program can find out before it trains. Changes nothing. */
wick_status wick_check_writable(const char *path);

/* Opens a model file, or a bare JSON description with new weights, as a compiled model for wick_model_free(). It
 * returns NULL if the file is missing or damaged, and passes on a NULL device's error. A file that was saved in
 * training keeps its own seed, so that training goes on as if unbroken. `opts` may be NULL. */
wick_model *wick_load_with(wick_device *device, const char *path, const wick_model_opts *opts, size_t opts_size);
#define wick_load(device, path, ...) wick_load_with(device, path, __VA_ARGS__, sizeof(wick_model_opts))

/* The same from a file's bytes, which are not needed after the call. */
wick_model *wick_load_memory_with(wick_device *device, const void *bytes, size_t count, const wick_model_opts *opts,
                                  size_t opts_size);
#define wick_load_memory(device, bytes, count, ...) \
    wick_load_memory_with(device, bytes, count, __VA_ARGS__, sizeof(wick_model_opts))

/* Keeps a copy of the caller's text, such as class names, with the model and in its file, in place of any under that
 * key. It fails unless both are UTF-8. */
wick_status wick_set_text(wick_model *model, const char *key, const char *text);

/* That text, which lasts until its key is set again or the model is freed; or NULL, with no error, if there is none. */
const char *wick_get_text(const wick_model *model, const char *key);
