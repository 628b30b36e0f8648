/* The planner. A tensor is alive from the stage that writes it to the last that reads it, and tensors that are never
 * alive together share memory. Packing them perfectly is NP-hard; placing the large ones first, each at the lowest
 * offset that is free throughout its life, comes close. */
#include "base/random.h"
#include "program/program.h"
#include "program/sweep.h"

#include <string.h>

struct planner {
    struct program *program;
    struct buffer *buffers;
    int buffer_count;
    tensor_id *owner_of; /* for each tensor, the first one in its buffer */
    int *by_offset;      /* the buffers placed so far */
    size_t *changes;     /* in what is alive, at each stage */
};

static void touch(struct tensor *tensor, int stage) {
    if (tensor->first_stage < 0) tensor->first_stage = stage;
    tensor->last_stage = stage;
}

static void find_lifetimes(struct planner *p) {
    struct program *program = p->program;
    for (tensor_id id = 0; id < program->tensor_count; id++) {
        program->tensors[id].first_stage = program->tensors[id].last_stage = -1;
        program->tensors[id].is_workspace = program->tensors[id].kind == TENSOR_SCRATCH;
    }
    for (int place = 0, stage = -1; place < program->op_count; place++) {
        const struct op *op = &program->ops[place];
        stage += !op->joined || !place;
        for (int i = 0; i < OP_OUTPUTS; i++) touch(&program->tensors[op->out[i]], stage);
        program->tensors[op->out[OUT_SCRATCH]].is_workspace = true;
        for (int i = 0; i < OP_INPUTS; i++) touch(&program->tensors[op->in[i]], stage);
    }
}

static void find_owners(struct planner *p) {
    const struct program *program = p->program;
    for (tensor_id id = 0; id < program->tensor_count; id++) p->owner_of[id] = id;
    for (int place = 0; place < program->op_count; place++) {
        tensor_id input = op_overwritable(program, &program->ops[place]), result = program->ops[place].out[0];
        const struct tensor *taken = &program->tensors[input];
        if (taken->kind == TENSOR_ROWS && program->tensors[result].kind == TENSOR_ROWS && taken->last_reader == place &&
            (!program->keep_apart || taken->first_reader == place))
            p->owner_of[result] = p->owner_of[input];
    }
}

static void make_buffers(struct planner *p, int rows, size_t alignment) {
    const struct tensor *tensors = p->program->tensors;
    for (tensor_id id = 1; id < p->program->tensor_count; id++) {
        struct buffer *buffer = &p->buffers[p->owner_of[id]];
        if (!in_arena(&tensors[id]) || tensors[id].first_stage < 0) continue;
        buffer->owner = p->owner_of[id];
        buffer->size = round_up(tensor_extent(&tensors[id], rows), alignment / sizeof(float));
        buffer->first = p->program->keep_apart ? 0 : tensors[buffer->owner].first_stage;
        buffer->last = MAX(buffer->last, tensors[id].last_stage);
    }
    for (tensor_id id = 1; id < p->program->tensor_count; id++)
        if (p->buffers[id].owner) p->buffers[p->buffer_count++] = p->buffers[id];
}

/* Places the buffers in their present order, and returns the arena's size. */
static size_t place_all(struct planner *p) {
    size_t total = 0;
    for (int next = 0; next < p->buffer_count; next++) {
        struct buffer *buffer = &p->buffers[next];
        buffer->offset = 0;
        for (int i = 0; i < next; i++) {
            const struct buffer *other = &p->buffers[p->by_offset[i]];
            if (other->offset >= buffer->offset + buffer->size) break;
            if (other->first <= buffer->last && buffer->first <= other->last)
                buffer->offset = MAX(buffer->offset, other->offset + other->size);
        }
        int i = next;
        for (; i && p->buffers[p->by_offset[i - 1]].offset > buffer->offset; i--) p->by_offset[i] = p->by_offset[i - 1];
        p->by_offset[i] = next;
        total = MAX(total, buffer->offset + buffer->size);
    }
    return total;
}

/* The least that any placing could need. */
static size_t most_alive(const struct planner *p, bool with_workspaces) {
    size_t *changes = p->changes, alive = 0, most = 0;
    memset(changes, 0, ((size_t)p->program->op_count + 1) * sizeof *changes);
    for (const struct buffer *buffer = p->buffers; buffer < p->buffers + p->buffer_count; buffer++) {
        if (!with_workspaces && p->program->tensors[buffer->owner].is_workspace) continue;
        changes[buffer->first] += buffer->size;
        changes[buffer->last + 1] -= buffer->size;
    }
    for (int stage = 0; stage < p->program->op_count; stage++) {
        alive += changes[stage];
        most = MAX(most, alive);
    }
    return most;
}

static int larger_first(const void *left, const void *right) {
    const struct buffer *a = left, *b = right;
    return a->size != b->size ? (a->size < b->size) - (a->size > b->size) : a->owner - b->owner;
}

/* Has the buffer that ended highest placed earlier, before some of those that were in its way. Any fixed rule soon goes
 * round in a circle, so how much earlier is drawn at random, and now and then so is the buffer. */
static void promote(struct planner *p, size_t total, uint64_t key) {
    int i = 0;
    while (p->buffers[i].offset + p->buffers[i].size != total) i++;
    if (!random_below(key, 0, 4)) i = random_below(key, 1, p->buffer_count);
    struct buffer promoted = p->buffers[i];
    for (int place = random_below(key, 2, MAX(i, 1)); i > place; i--) p->buffers[i] = p->buffers[i - 1];
    p->buffers[i] = promoted;
}

static void keep_placing(struct planner *p, size_t total) {
    struct tensor *tensors = p->program->tensors;
    for (int i = 0; i < p->buffer_count; i++) tensors[p->buffers[i].owner].offset = p->buffers[i].offset;
    for (tensor_id id = 1; id < p->program->tensor_count; id++) tensors[id].offset = tensors[p->owner_of[id]].offset;
    p->program->arena_bytes = total * sizeof(float);
}

/* Each try takes time by the square of the buffers, so a long program first tries one sweep through its stages. */
static wick_status pack(struct planner *p) {
    enum { MOST_TRIES = 1024, MOST_COMPARISONS = 1 << 26, MANY_BUFFERS = 128 };
    long most_tries = MIN(MOST_TRIES, 1 + MOST_COMPARISONS / (1 + (long)p->buffer_count * p->buffer_count));
    size_t best = SIZE_MAX, least = most_alive(p, true), good_enough = least + least / 32;
    if (p->buffer_count > MANY_BUFFERS) {
        TRY(place_in_a_sweep(p->buffers, p->buffer_count, &best));
        keep_placing(p, best);
        if (best <= least + least / 10) return WICK_OK;
    }
    qsort(p->buffers, (size_t)p->buffer_count, sizeof *p->buffers, larger_first);
    for (int tries = 0; tries < most_tries && best > good_enough; tries++) {
        size_t total = place_all(p);
        if (total < best) keep_placing(p, best = total);
        if (best > good_enough) promote(p, total, random_bits(0, (uint64_t)tries));
    }
    return WICK_OK;
}

wick_status program_plan(struct program *program, int rows, size_t alignment) {
    TRY(program->status);
    int count = program->tensor_count;
    struct planner p = {program,         NEW(struct buffer, count),         0, NEW(tensor_id, count),
                        NEW(int, count), NEW(size_t, program->op_count + 1)};
    wick_status status = p.buffers && p.owner_of && p.by_offset && p.changes ? WICK_OK : failure();
    if (!status) {
        program->arena_rows = rows;
        program->arena_copies = 1;
        program_trace(program);
        find_lifetimes(&p);
        find_owners(&p);
        make_buffers(&p, rows, alignment);
        status = pack(&p);
        program->activation_bytes = most_alive(&p, false) * sizeof(float);
    }
    free(p.buffers);
    free(p.owner_of);
    free(p.by_offset);
    free(p.changes);
    return status;
}
