/* Showing the kernels that a program would compile to. */
#include "cuda/step.h"

#include <string.h>

static const struct card h100 = {.name = "H100", .multiprocessors = 132, .shared_bytes = 227 << 10};

static bool is_meant(const struct stage *stage, int number, const char *which) {
    char digits[16];
    snprintf(digits, sizeof digits, "%d", number);
    bool meant = strcmp(digits, which) == 0;
    for (const struct op *op = stage->ops; op < stage->ops + stage->op_count; op++)
        meant |= strcmp(op->layer, which) == 0 || strcmp(op_name(op), which) == 0;
    return meant;
}

static wick_status print_stage(struct step *step, struct stage *stage, int number, FILE *to) {
    char *source = NULL;
    if (stage->method != BY_VENDOR) TRY(generate_stage(step, stage, &source));
    fprintf(to, "// Stage %d on the %s: %s\n", number, step->queue->card->name, stage->ops->kernel);
    for (const struct op *op = stage->ops; op < stage->ops + stage->op_count; op++)
        fprintf(to, "//   %s: %s\n", op->layer, op_name(op));
    if (source)
        fprintf(to, "// %d x %d blocks of %d threads, with %s of dynamic shared memory. The headers are in lib/.\n%s",
                stage->blocks[0], stage->blocks[1], stage->threads,
                bytes_phrase(stage->shared_floats * sizeof(float)).text, source);
    fputc('\n', to);
    free(source);
    return WICK_OK;
}

static wick_status print_stages(struct step *step, const char *which, FILE *to) {
    int printed = 0;
    TRY(choose_stages(step));
    for (int i = 0; i < step->stage_count; i++) {
        if (!is_meant(&step->stages[i], i + 1, which)) continue;
        TRY(print_stage(step, &step->stages[i], i + 1, to));
        printed++;
    }
    if (printed) return WICK_OK;
    return fail(WICK_INVALID,
                "\"%.200s\" is no stage from 1 to %d, no op, and no layer that has ops; wick explain lists them", which,
                step->stage_count);
}

wick_status print_kernel_source(wick_device *device, struct program *program, const char *which, FILE *to) {
    struct card card = device->backend == &cuda_backend ? *card_of(device) : h100;
    struct cuda_queue queue = {.base.device = device, .card = &card};
    struct step step = {&queue, program, .is_sketch = true};
    wick_status status = print_stages(&step, which, to);
    free_stages(&step);
    return status;
}
