#include "device/timeline.h"
#include "base/json.h"
#include "base/os.h"
#include "device/device.h"
#include "program/print.h"

#include <errno.h>
#include <string.h>

enum { MOST_LAPS = 1 << 15 };

struct lap {
    const struct op *op;
    int thread;
    double began, ended;
};

struct timeline {
    const struct program *program;
    double began, lap_began[MAX_THREADS];
    atomic_int lap_count;
    struct lap laps[MOST_LAPS];
    double seconds[]; /* of the first thread: for each op, and then the update */
};

void timeline_restart(struct timeline *timeline) {
    double now = timeline ? os_seconds() : 0;
    for (int thread = 0; timeline && thread < MAX_THREADS; thread++) timeline->lap_began[thread] = now;
}

struct timeline *timeline_new(const struct program *program) {
    struct timeline *timeline = host_alloc(1, sizeof *timeline + ((size_t)program->op_count + 1) * sizeof(double));
    if (!timeline) return NULL;
    timeline->program = program;
    timeline->began = os_seconds();
    timeline_restart(timeline);
    return timeline;
}

void timeline_lap(struct timeline *timeline, int thread, const struct op *op) {
    if (!timeline) return;
    struct lap lap = {op, thread, timeline->lap_began[thread], os_seconds()};
    const struct program *program = timeline->program;
    timeline->lap_began[thread] = lap.ended;
    if (!thread) timeline->seconds[op ? op - program->ops : program->op_count] += lap.ended - lap.began;
    int place = timeline->lap_count < MOST_LAPS ? timeline->lap_count++ : MOST_LAPS;
    if (place < MOST_LAPS) timeline->laps[place] = lap;
}

void timeline_print(const struct timeline *timeline, int steps, FILE *to) {
    const struct program *program = timeline->program;
    const double *seconds = timeline->seconds;
    int layer_width = widest_layer(program), stage = 0;
    double total = 0;
    for (int i = 0; i <= program->op_count; i++) total += seconds[i];
    fprintf(to, "  stage  %10s  share  %-*s  %-19s  kernel\n", "us a step", layer_width, "layer", "op");
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++, seconds++) {
        if (op->joined)
            fprintf(to, "%26s", "");
        else
            fprintf(to, "  %5d  %10.1f  %4.0f%%", ++stage, *seconds / steps * 1e6, *seconds / total * 100);
        fprintf(to, "  %-*s  %-19s  %s\n", layer_width, op->layer, op_name(op), op->kernel ? op->kernel : "");
    }
    fprintf(to, "%9s%10.1f  %4.0f%%  the update\n%9s%10.1f  in all\n", "", *seconds / steps * 1e6,
            *seconds / total * 100, "", total / steps * 1e6);
}

static json_t *lap_json(const struct timeline *timeline, const struct lap *lap) {
    const struct op *op = lap->op;
    json_t *name = json_string(op ? stage_phrase(timeline->program, op).text : "the update");
    return json_pack("{s:o, s:s, s:s, s:i, s:i, s:f, s:f}", "name", name, "cat",
                     op && op->kernel ? op->kernel : "update", "ph", "X", "pid", 1, "tid", lap->thread + 1, "ts",
                     (lap->began - timeline->began) * 1e6, "dur", (lap->ended - lap->began) * 1e6);
}

wick_status timeline_write(const struct timeline *timeline, const char *device, FILE *to) {
    json_t *events =
        json_pack("[{s:s, s:s, s:i, s:{s:s}}]", "name", "process_name", "ph", "M", "pid", 1, "args", "name", device);
    int failed = !events, count = timeline->lap_count;
    for (int i = 0; i < MIN(count, MOST_LAPS); i++)
        failed |= json_array_append_new(events, lap_json(timeline, &timeline->laps[i]));
    wick_status status = failed ? json_failure() : WICK_OK;
    if (!status && (json_dumpf(events, to, JSON_COMPACT | JSON_REAL_PRECISION(12)) || fflush(to)))
        status = fail(errno == ENOMEM ? WICK_NO_MEMORY : WICK_BAD_FILE, "cannot write the trace: %s", strerror(errno));
    json_decref(events);
    return status;
}
