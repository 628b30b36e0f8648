/* `wick doctor`: checks the GPU stack, and then computes on it. A broken library can end the process that loads it, so
 * each part runs in a child, and this process never touches CUDA. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "commands.h"

enum { PATIENCE_SECONDS = 120, ROWS = 4, ROW_SIZE = 8 * 8 * 4 };

#define FETCH_REMEDY "run `./run cuda` to fetch a matching set of libraries"

/* In memory that the children share, so that it outlives them. */
struct visit {
    struct command_line line;
    char running[64]; /* the check that a child is at */
    bool has_card, failed;
    char fallback[2048]; /* the line in which wick gave up on a library */
};

static json_t *text_or_null(const char *text) {
    return text ? json_text(text) : json_null();
}

static void report(void *user, const wick_check *check) {
    struct visit *visit = user;
    snprintf(visit->running, sizeof visit->running, "%s", check->check);
    if (!check->finished) return;
    visit->has_card |= check->ok && strncmp(check->check, "gpu:", 4) == 0;
    if (visit->line.json) {
        print_json(json_pack("{s:s, s:b, s:o, s:o, s:o, s:o}", "check", check->check, "ok", check->ok, "path",
                             text_or_null(check->path), "version", text_or_null(check->version), "cause",
                             text_or_null(check->cause), "remedy", text_or_null(check->remedy)));
    } else {
        printf("%-4s  %s", check->ok ? "ok" : "FAIL", check->check);
        if (check->version) printf("  %s", check->version);
        if (check->path) printf("  %s", check->path);
        if (!check->ok) printf("\n      cause:  %s\n      remedy: %s", check->cause, check->remedy);
        putchar('\n');
    }
    fflush(stdout);
}

/* Reports the running check, which is ok if there is no cause. */
static bool conclude(struct visit *visit, const char *cause, const char *remedy) {
    char name[sizeof visit->running];
    memcpy(name, visit->running, sizeof name);
    report(visit, &(wick_check){
                      .check = name, .finished = true, .ok = !cause, .cause = cause, .remedy = cause ? remedy : NULL});
    return !cause;
}

/* ---- Computing ---- */

/* Each has two layers, so that the gradient of a layer's input is checked too. */
static wick_node convolutions(wick_model *m) {
    wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(8, 8, 4));
    x = wick_conv2d(m, x, .filters = 8, .kernel = {3}, .stride = {2}, .padding = WICK_SAME);
    return wick_conv2d_transpose(m, x, .filters = 4, .kernel = {3}, .stride = {2}, .padding = WICK_SAME);
}

static wick_node lstms(wick_model *m) {
    wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(8, 32));
    return wick_lstm(m, wick_lstm(m, x, .units = 16, .return_sequences = true), .units = 32, .return_sequences = true);
}

static wick_node products(wick_model *m) {
    wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(ROW_SIZE));
    return wick_dense(m, wick_dense(m, x, .units = 16), .units = ROW_SIZE);
}

static const struct exercise {
    const char *name;
    wick_node (*build)(wick_model *model);
} exercises[] = {{"convolution", convolutions}, {"LSTM", lstms}, {"product", products}};

/* The gradients of a model that is to reproduce its input. */
static wick_arrays *gradients_on(const wick_device_opts *opts, const struct exercise *exercise) {
    float values[ROWS * ROW_SIZE];
    for (int i = 0; i < ROWS * ROW_SIZE; i++) values[i] = sinf((float)(i * i % 1009));
    wick_device *device = wick_open(opts);
    wick_model *model = wick_model_new(device, NULL);
    wick_output(model, exercise->build(model), .loss = WICK_MSE);
    wick_arrays *gradients = NULL;
    if (wick_compile(model) == WICK_OK) {
        wick_array rows = WICK_ARRAY(NULL, values, ROWS);
        wick_shape shape = wick_info(model)->inputs[0].shape;
        for (int axis = 0; axis < shape.rank; axis++) rows.shape.size[rows.shape.rank++] = shape.size[axis];
        gradients = wick_gradients(model, NULL, &(wick_data){.x = {rows}, .y = {rows}});
    }
    wick_model_free(model);
    wick_close(device);
    return gradients;
}

static bool agree(const wick_arrays *got, const wick_arrays *wanted) {
    for (int i = 0; i < wanted->count; i++) {
        size_t count = wick_elements(wanted->items[i].shape);
        if (!(relative_error(got->items[i].values, wanted->items[i].values, NULL, count) < 1e-2)) return false;
    }
    return true;
}

static void watch_log(void *user, wick_log_kind kind, const char *line) {
    struct visit *visit = user;
    if (kind == WICK_LOG_NOTE && strstr(line, "falling back"))
        snprintf(visit->fallback, sizeof visit->fallback, "%s", line);
}

static bool compute(struct visit *visit, const struct exercise *exercise) {
    wick_device_opts opts = visit->line.device;
    const char *card = opts.name && strncmp(opts.name, "gpu", 3) == 0 ? opts.name : "gpu";
    opts.log = watch_log;
    opts.log_user = visit;
    opts.name = "cpu";
    visit->fallback[0] = '\0';
    wick_arrays *wanted = gradients_on(&opts, exercise);
    opts.name = card;
    if (!opts.kernels) opts.kernels = WICK_KERNELS_VENDOR;
    wick_arrays *got = wanted ? gradients_on(&opts, exercise) : NULL;

    bool ok = false;
    if (!got)
        conclude(visit, wick_error(),
                 wick_error_status() == WICK_NO_MEMORY ? "free some of the card's memory" : FETCH_REMEDY);
    else if (*visit->fallback)
        conclude(visit, visit->fallback, FETCH_REMEDY);
    else
        ok = conclude(visit, agree(got, wanted) ? NULL : "the GPU's gradients differ from the CPU's",
                      "set WICK_KERNELS=plain, and report this with the output of `wick doctor`");
    wick_arrays_free(got);
    wick_arrays_free(wanted);
    return ok;
}

/* ---- Children ---- */

/* Runs an exercise or, without one, the checks of the stack. */
static void run_apart(struct visit *visit, const struct exercise *exercise) {
    snprintf(visit->running, sizeof visit->running, "%s", exercise ? exercise->name : "driver");
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        bool ok = exercise ? compute(visit, exercise) : wick_doctor(report, visit) == WICK_OK;
        visit->running[0] = '\0';
        _exit(!ok);
    }
    int status = 0;
    bool waited = child > 0 && waitpid(child, &status, 0) == child;
    visit->failed |= !waited || status != 0 || *visit->running;
    if (!waited) {
        conclude(visit, "no process could be started for the check", "raise the limit on processes");
    } else if (*visit->running) {
        const char *how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it called exit";
        bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
        char *cause = hung ? formatted("it gave no answer in %d seconds", PATIENCE_SECONDS)
                           : formatted("a library ended the process (%s)", how);
        conclude(visit, cause, strcmp(visit->running, "driver") ? FETCH_REMEDY : "reinstall the NVIDIA driver");
        free(cause);
    }
}

bool doctor_command(int argc, char **argv) {
    const struct usage usage = {
        .command = "wick doctor",
        .about = "Checks the driver, each card and each library, and then compares the GPU's results with the CPU's."};
    struct command_line line = parse_command_line(&usage, argc, argv);
    struct visit *visit = mmap(NULL, sizeof *visit, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (visit == MAP_FAILED) return failure("out of memory");
    visit->line = line;

    signal(SIGCHLD, SIG_DFL); /* a caller that ignores it would hide how a child ended */
    run_apart(visit, NULL);
    for (size_t i = 0; visit->has_card && i < sizeof exercises / sizeof *exercises; i++)
        run_apart(visit, &exercises[i]);
    bool ok = !visit->failed;
    say("%s", ok ? "the GPU is fully usable" : visit->has_card ? "the GPU is usable only in part" : "no GPU is usable");
    munmap(visit, sizeof *visit);
    return ok;
}
