/* wick-lstm: a model with three inputs and two outputs learns how urgent a support ticket is, and who should get it. */
#include <wick.h>

#include "options.h"
#include "route.h"
#include "tickets.h"

/* An LSTM reads the title's words and another the body's. What they make of them, and the tags, decide both outputs. */
static bool build_model(wick_model *m, const struct tickets *tickets) {
    wick_node title = wick_input(m, "title", WICK_I32, WICK_SHAPE(WICK_ANY));
    wick_node body = wick_input(m, "body", WICK_I32, WICK_SHAPE(WICK_ANY));
    wick_node tags = wick_input(m, "tag", WICK_F32, WICK_SHAPE(TAGS));

    /* Real texts are padded to one length with id 0, which the mask makes the LSTMs skip. */
    bool padded = tickets->padded;
    title = wick_embedding(m, title, .name = "title_words", .vocabulary = VOCABULARY, .units = 64, .mask_zero = padded);
    body = wick_embedding(m, body, .name = "body_words", .vocabulary = VOCABULARY, .units = 64, .mask_zero = padded);
    title = wick_lstm(m, title, .name = "title_lstm", .units = 128);
    body = wick_lstm(m, body, .name = "body_lstm", .units = 32);

    wick_node features = wick_concat(m, title, body, tags, .name = "features");
    if (tickets->has_priority) {
        wick_node priority = wick_dense(m, features, .name = "priority", .units = 1, .activation = WICK_SIGMOID);
        wick_output(m, priority, .loss = WICK_BINARY_CROSSENTROPY);
    }
    wick_node department =
        wick_dense(m, features, .name = "department", .units = tickets->departments, .activation = WICK_SOFTMAX);
    wick_output(m, department, .loss = WICK_CATEGORICAL_CROSSENTROPY, .weight = 0.2F);

    /* A mistake in any call above is reported here. */
    return wick_did(wick_compile(m, .optimizer = WICK_RMSPROP) == WICK_OK);
}

/* A view of `rows` tickets from `first` on. Arrays find their inputs and outputs by name. */
static wick_data data_of(const struct tickets *t, size_t first, int rows) {
    wick_data data = {
        .x = {WICK_ARRAY("title", t->title.ids + first * t->title.length, rows, t->title.length),
              WICK_ARRAY("body", t->body.ids + first * t->body.length, rows, t->body.length),
              WICK_ARRAY("tag", t->tags + first * TAGS, rows, TAGS)},
        .y = {WICK_ARRAY("department", t->department + first * t->departments, rows, t->departments)},
    };
    if (t->has_priority) data.y[1] = WICK_ARRAY("priority", t->priority + first, rows, 1);
    if (t->priority_weight) data.sample_weights[0] = WICK_ARRAY("priority", t->priority_weight + first, rows);
    return data;
}

static bool train(const struct training *training, wick_model *model, const struct tickets *tickets) {
    int rows = tickets->count - tickets->held_out;
    wick_data data = data_of(tickets, 0, rows), validation = data_of(tickets, rows, tickets->held_out);
    if (!training->line.json && !wick_did(wick_summary(model, stdout) == WICK_OK)) return false;

    /* After each epoch, end_epoch() prints the results, draws the loss curve and calls wick_save(). */
    struct run run = begin_run(training, model);
    wick_status status = WICK_OK;
    if (run.epochs > 0)
        status = wick_fit(model, &data, .validation = tickets->held_out ? &validation : NULL, RUN_OPTIONS(&run));
    return end_run(&run, status);
}

static bool learn(const struct options *options, wick_device *device, wick_model **model, struct tickets *tickets) {
    const struct training *training = &options->training;
    bool read = options->csv ? read_examples(options->csv, &options->format, *model, tickets)
                             : make_random_examples(training->line.model.seed, *model, tickets);
    if (!read || !prepare_output(training)) return false;

    if (!*model) {
        *model = wick_model_new(device, &training->line.model);
        if (!build_model(*model, tickets) || !keep_lexicons(tickets, *model)) return false;
    }
    return train(training, *model, tickets);
}

/* --apply: the model file has the vocabulary and the departments' names too, so it is all that routing needs. */
static bool apply(const struct options *options, wick_model *model, struct tickets *tickets) {
    if (!is_first_process()) return true;
    if (!read_new_tickets(options->apply, &options->format, model, tickets)) return false;
    wick_data data = data_of(tickets, 0, tickets->count);

    wick_arrays *outputs = wick_predict(model, &data, .batch_size = options->training.batch_size);
    bool routed = wick_did(outputs != NULL) && print_routes(tickets, outputs, options->training.line.json);
    wick_arrays_free(outputs);
    return routed;
}

int main(int argc, char **argv) {
    struct options options = parse_options(argc, argv);
    struct tickets tickets = {0};
    wick_model *model = NULL;

    wick_device *device = wick_open(&options.training.line.device);
    bool done = wick_did(device != NULL) && load_earlier_model(&options.training, device, &model) &&
                (options.apply ? apply(&options, model, &tickets) : learn(&options, device, &model, &tickets));
    free_tickets(&tickets);
    wick_model_free(model);
    wick_close(device);
    return exit_status(done);
}
