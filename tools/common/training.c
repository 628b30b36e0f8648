/* A program's run of training: where its model comes from, and the report and the checkpoint after each epoch. */
#include "common/training.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/history.h"

static volatile sig_atomic_t caught_signal;

/* A second Ctrl-C ends the program at once. Signals that come together are one: `timeout` sends each twice. */
static void note_signal(int number) {
    static volatile time_t first_time;
    if (!caught_signal) first_time = time(NULL);
    caught_signal = number;
    if (time(NULL) - first_time < 2) return;
    signal(number, SIG_DFL);
    raise(number);
}

static void handle_signals(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static char *model_path(const struct training *training) {
    return formatted("%s%s", training->out, training->out_is_folder ? "/model.safetensors" : "");
}

/* As `mkdir -p`. */
static bool make_folder(const char *folder) {
    char *path = formatted("%s/", folder);
    bool made = true;
    for (char *slash = strchr(path + 1, '/'); slash && made; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            made = failure("cannot make the folder %s: %s; choose another with --out", path, strerror(errno));
        *slash = '/';
    }
    free(path);
    return made;
}

bool prepare_output(const struct training *training) {
    if (!is_first_process()) return true;
    if (training->out_is_folder && !make_folder(training->out)) return false;
    char *path = model_path(training);
    bool writable = wick_did(wick_check_writable(path) == WICK_OK);
    free(path);
    return writable;
}

static bool can_resume(const struct training *training) {
    char *saved = model_path(training);
    bool can = training->resume && access(saved, F_OK) == 0;
    free(saved);
    return can;
}

bool load_earlier_model(const struct training *training, wick_device *device, wick_model **model) {
    char *saved = model_path(training);
    const char *path = training->load;
    if (can_resume(training))
        path = saved;
    else if (training->resume)
        say("there is no %s to resume yet, so training starts at the beginning", saved);

    *model = path ? wick_load(device, path, &training->line.model) : NULL;
    bool loaded = wick_did(!path || *model);
    free(saved);
    return loaded;
}

static void add_figure(json_t *record, const char *prefix, const char *output, const char *figure, double value) {
    char *key = formatted("%s%s%s%s", prefix, output, *output ? "_" : "", figure);
    json_object_set_new(record, key, json_number(value));
    free(key);
}

/* Under Keras's names: loss, OUTPUT_loss where there are several, and OUTPUT_accuracy. */
static void add_metrics(json_t *record, const char *prefix, const wick_model_info *info, const wick_metrics *metrics) {
    add_figure(record, prefix, "", "loss", metrics->loss);
    for (int i = 0; i < info->output_count; i++) {
        const wick_port *output = &info->outputs[i];
        if (info->output_count > 1 && output->loss != WICK_NO_LOSS)
            add_figure(record, prefix, output->name, "loss", metrics->outputs[i].loss);
        if (!isnan(metrics->outputs[i].accuracy))
            add_figure(record, prefix, output->name, "accuracy", metrics->outputs[i].accuracy);
    }
}

static json_t *record_of(const struct run *run, const wick_epoch *epoch) {
    const wick_model_info *info = wick_info(run->model);
    json_t *record = or_exit(json_pack("{s:i}", "epoch", epoch->epoch));
    add_metrics(record, "", info, epoch->train);
    if (epoch->validation) add_metrics(record, "val_", info, epoch->validation);
    if (run->shows_rate) json_object_set_new(record, "learning_rate", json_number(epoch->learning_rate));
    json_object_set_new(record, "seconds", json_number(epoch->seconds));
    return record;
}

static void print_record(json_t *record) {
    const char *key = NULL, *gap = "";
    json_t *value = NULL;
    json_object_foreach(record, key, value) {
        printf("%s%s %.*g", gap, key, json_is_integer(value) ? 10 : 4, json_number_value(value));
        gap = "  ";
    }
    putchar('\n');
    fflush(stdout);
}

/* The history goes first: a run that is killed between the two has a row too many, which resuming drops. */
static bool save(const struct run *run) {
    bool has_history = run->training->out_is_folder && json_array_size(run->history) > 0;
    if (!all_did(!has_history || !is_first_process() || write_history(run->history, run->training->out))) return false;
    char *path = model_path(run->training);
    bool saved = wick_did(wick_save(run->model, path) == WICK_OK);
    free(path);
    return saved;
}

struct run begin_run(const struct training *training, wick_model *model) {
    struct run run = {training,
                      model,
                      .resumes = can_resume(training),
                      .quiet = !isatty(STDERR_FILENO),
                      .signal = &caught_signal,
                      .history = or_exit(json_array())};
    int done = training->resume ? wick_info(model)->epochs : 0;
    if (done < training->epochs) run.epochs = training->epochs - done;
    run.last_epoch =
        training->resume ? training->epochs : (int)fmin((double)wick_info(model)->epochs + run.epochs, INT_MAX);
    handle_signals(note_signal);
    if (training->out_is_folder && run.resumes) read_history(run.history, training->out, done);
    return run;
}

bool end_epoch(void *user, const wick_epoch *epoch) {
    struct run *run = user;
    json_t *record = record_of(run, epoch);
    run->has_trained = true;
    json_array_append_new(run->history, record);
    run->save_failed = !save(run);

    bool on_screen_already = !run->quiet && isatty(STDOUT_FILENO);
    if (run->training->line.json)
        print_json(json_incref(record));
    else if (!on_screen_already)
        print_record(record);
    return !run->save_failed && !caught_signal;
}

/* The model is saved once more, as it may have been paused within an epoch, or have got its best weights back. */
bool end_run(struct run *run, wick_status status) {
    const struct training *training = run->training;
    int epochs = wick_info(run->model)->epochs;
    bool saved = wick_did(status == WICK_OK) && !run->save_failed && save(run);
    bool stopped = saved && wick_agree(NULL, caught_signal ? "it was stopped" : NULL) != WICK_OK; /* on any process */
    if (stopped && is_first_process() && training->out_is_folder && json_array_size(run->history) == 0)
        remove_history(training->out); /* it is another run's */
    json_decref(run->history);
    handle_signals(SIG_DFL);

    if (stopped) {
        say("stopped, and saved in %s; to go on, add --resume --epochs %d", training->out, run->last_epoch);
        fflush(stdout);
        wick_agree(NULL, NULL); /* The launcher ends all when one ends, so none does until that is said. */
        raise(caught_signal ? caught_signal : SIGTERM);
    } else if (saved && training->resume && epochs > 0 && !run->has_trained) {
        say("the model is at epoch %d already; unless it stopped early, raise --epochs to train it more", epochs);
    }
    return saved && !stopped;
}
