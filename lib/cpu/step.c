/* Running a job's steps on the threads. */
#include "base/os.h"
#include "cpu/cpu.h"
#include "math/norm.h"

#include <omp.h>
#include <string.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* What the threads share. */
struct crew {
    struct barrier barrier;
    struct program *program;
    const struct program_plan *plan;
    const struct job *job;
    long long steps_before;      /* the job */
    double squares[MAX_THREADS]; /* of each share of the gradients */
    bool others_are_sound;       /* the tallies, and the changes of moving averages */
    int shares;
    wick_status status; /* of the exchanges with other processes */

    struct pace *pace; /* NULL if the threads must stay as they are */
    double step_began, busy_before;
    int first_step, next_step; /* of these threads, and of the next ones if their number is to change */
};

/* There may be fewer threads than the plan has. They then take several teams, members or shares each, for the same
 * bits. */
struct worker {
    struct crew *crew;
    int index, count;
};

static void barrier(const struct worker *worker) {
    barrier_wait(&worker->crew->barrier, worker->count);
}

static void lap(const struct worker *worker, const struct op *op) {
    timeline_lap(worker->crew->job->timeline, worker->index, op);
}

static float *team_sums(const struct crew *crew, int team) {
    const struct program_plan *plan = crew->plan;
    if (!team) return crew->job->sums;
    return (float *)crew->job->arena + (size_t)plan->teams * plan->arena_floats +
           (size_t)(team - 1) * plan->sums_floats;
}

static void *locate(const struct crew *crew, int team, tensor_id id, size_t first_row) {
    const struct tensor *tensor = &crew->program->tensors[id];
    if (!id) return NULL;
    if (tensor->kind == TENSOR_WEIGHT) return crew->job->weights + tensor->offset;
    if (tensor->kind == TENSOR_SUM) return team_sums(crew, team) + tensor->offset;
    return (float *)crew->job->arena + (size_t)team * crew->plan->arena_floats + tensor->offset +
           first_row * tensor->size;
}

static float *workspace(const struct worker *worker) {
    const struct program_plan *plan = worker->crew->plan;
    return (float *)worker->crew->job->arena + plan->workspaces_at + (size_t)worker->index * plan->workspace_floats;
}

static void pack_weights(const struct worker *worker) {
    const struct program *program = worker->crew->program;
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++) {
        const struct op_plan *plan = op->plan;
        if (!plan->pack) continue;
        struct call call = {program,
                            .op = op,
                            .member = worker->index,
                            .members = worker->count,
                            .packed = (float *)worker->crew->job->arena + plan->packed_at,
                            .workspace = workspace(worker)};
        call.in[1] = locate(worker->crew, 0, op->in[1], 0);
        plan->pack(&call);
    }
    barrier(worker);
}

/* Only the calling thread may use MPI. */
static void exchange(struct crew *crew, void *values, size_t count, bool doubles) {
    if (crew->job->is_idle) memset(values, 0, count * (doubles ? sizeof(double) : sizeof(float)));
    crew->status = ranks_add(crew->job->ranks, values, count, doubles);
}

static void run_total(struct crew *crew, const struct call *call) {
    int width = call->op->width, lines = 2 * width + 1;
    struct moments own = {call->in[0], width, moment_parts(call->program, call->op->in[0], width)};
    double *totals = call->out[0];
    for (int line = 0; line < lines; line++) totals[line] = total_of(own, line);
    exchange(crew, totals, (size_t)lines, true);
}

/* Runs the call's op as its member would, on a team's `rows` from `first_row` of the step. */
static void run_member(struct crew *crew, struct call *call, int team, int step, size_t first_row, int rows) {
    const struct op_plan *plan = plan_of(call);
    struct range mine = plan->shares_itself ? (struct range){0, (size_t)rows} : my_share(call, (size_t)rows, 1);
    call->rows = (int)(mine.end - mine.begin);
    call->place = crew->job->first + step * crew->program->rows + (int)(first_row + mine.begin);
    call->draws.first_row = crew->job->draws.first_row + (int)(first_row + mine.begin);
    call->packed = (float *)crew->job->arena + plan->packed_at;
    for (int i = 0; i < OP_INPUTS; i++) call->in[i] = locate(crew, team, call->op->in[i], mine.begin);
    for (int i = 0; i < OP_OUTPUTS; i++) call->out[i] = locate(crew, team, call->op->out[i], mine.begin);
    if (call->op->kind == OP_TOTAL && !call->member) run_total(crew, call);
    if (call->op->kind != OP_TOTAL && call->rows) plan->run(call);
}

/* Takes some rows through every op. A thread stands in for any members that are missing, since CBLAS's bits follow the
 * shares. A tiled convolution's do not, and its members must all be there, as they wait for each other. */
static void run_ops(const struct worker *worker, int team, int step, size_t first_row, int rows) {
    struct crew *crew = worker->crew;
    const struct program *program = crew->program;
    bool together = crew->plan->teams == 1;
    int present = together ? worker->count : 1;
    struct call call = {program, crew->job, .barrier = &crew->barrier, .workspace = workspace(worker)};
    call.draws = crew->job->draws;
    call.draws.step += step;
    if (crew->job->scales) call.scales = crew->job->scales + step * program->output_count;

    for (call.op = program->ops; call.op < program->ops + program->op_count; call.op++) {
        call.members = is_conv(call.op) && plan_of(&call)->tiling ? present : crew->plan->threads / crew->plan->teams;
        for (call.member = together ? worker->index : 0; call.member < call.members; call.member += present)
            run_member(crew, &call, team, step, first_row, rows);
        barrier_wait(&crew->barrier, present);
        lap(worker, call.op);
    }
}

static void accumulate(const struct worker *worker, int step) {
    const struct program *program = worker->crew->program;
    int teams = worker->crew->plan->teams;
    for (int team = teams == 1 ? 0 : worker->index; team < teams; team += worker->count) {
        struct range rows = share_of((size_t)program->rows, 1, team, teams);
        if (!step && team) memset(team_sums(worker->crew, team), 0, worker->crew->plan->sums_floats * sizeof(float));
        int turns = (int)divide_up(rows.end - rows.begin, (size_t)program->arena_rows);
        for (int turn = 0; turn < turns; turn++) {
            struct range some = share_of(rows.end - rows.begin, 1, turn, turns);
            run_ops(worker, team, step, rows.begin + some.begin, (int)(some.end - some.begin));
        }
    }
}

static double combine_range(const struct crew *crew, int teams, size_t begin, size_t end) {
    enum { BLOCK = 2048 }; /* so that the squares are taken while the sums are still in cache */
    const struct vector_kernels *kernels = crew->plan->kernels;
    double squares = 0;
    for (size_t at = begin; at < end; at += BLOCK) {
        size_t count = MIN(BLOCK, end - at);
        for (int team = 1; team < teams; team++)
            kernels->combine(crew->job->sums + at, team_sums(crew, team) + at, count);
        squares += kernels->squares(crew->job->sums + at, count);
    }
    return squares;
}

/* A share of the weights before the cut, as far as `end`. */
static struct range share_before(const struct program_plan *plan, int cut, size_t end, int share, int shares) {
    size_t first = MIN(plan->cuts[cut - 1], end);
    struct range range = share_of(MIN(plan->cuts[cut], end) - first, LINE_FLOATS, share, shares);
    return (struct range){first + range.begin, first + range.end};
}

static void combine(const struct worker *worker, int teams, int shares) {
    struct crew *crew = worker->crew;
    barrier(worker);
    size_t trainable = crew->program->trainable, gradients = MIN(trainable, (size_t)crew->job->optimizer.first_average);
    if (!worker->index) {
        crew->shares = shares;
        crew->others_are_sound = isfinite(combine_range(crew, teams, 0, TALLY_COUNT) +
                                          combine_range(crew, teams, TALLY_COUNT + gradients, TALLY_COUNT + trainable));
    }
    for (int share = worker->index; share < shares; share += worker->count) {
        double squares = 0;
        for (int cut = 1; cut < crew->plan->cut_count; cut++) {
            struct range range = share_before(crew->plan, cut, gradients, share, shares);
            squares += combine_range(crew, teams, TALLY_COUNT + range.begin, TALLY_COUNT + range.end);
        }
        crew->squares[share] = squares;
    }
    barrier(worker);
}

/* The norm is then taken in shares that do not follow the threads, so that it has the same bits on every process. */
static bool combine_processes(const struct worker *worker) {
    enum { SHARES = 64 };
    struct crew *crew = worker->crew;
    if (!worker->index) exchange(crew, crew->job->sums, TALLY_COUNT + crew->program->trainable, false);
    combine(worker, 1, SHARES);
    return !crew->status;
}

static void keep_pace(struct crew *crew, int step) {
    double now = os_seconds(), busy = os_busy_seconds();
    int threads = crew->pace->threads;
    pace_step(crew->pace, now - crew->step_began, busy - crew->busy_before);
    crew->busy_before = busy;
    crew->step_began = now;
    if (crew->pace->threads != threads) crew->next_step = step + 1;
}

/* Every thread comes to the same verdict, and returns false at a fault. */
static bool apply(const struct worker *worker, int step) {
    struct crew *crew = worker->crew;
    const struct job *job = crew->job;
    bool trains = crew->program->mode == MODE_TRAIN;
    double squares = 0;
    for (int share = 0; share < crew->shares; share++) squares += crew->squares[share];
    bool is_fault = trains && !(crew->others_are_sound && isfinite(squares) &&
                                is_sound_at_rate(job->optimizer, (float)sqrt(squares)));

    if (!worker->index) {
        job->progress->fault = is_fault;
        job->progress->steps += trains && !is_fault;
        for (int i = 0; i < TALLY_COUNT && !is_fault; i++) job->progress->totals[i] += job->sums[i];
        memset(job->sums, 0, TALLY_COUNT * sizeof(float));
    }
    for (int share = worker->index; share < crew->plan->threads && trains && !is_fault; share += worker->count)
        for (int cut = 1; cut < crew->plan->cut_count; cut++) {
            struct range range = share_before(crew->plan, cut, crew->program->trainable, share, crew->plan->threads);
            crew->plan->kernels->apply(job, crew->program->trainable,
                                       step_rate(job->optimizer, crew->steps_before + step + 1),
                                       clip_factor(job->optimizer, (float)squares), range.begin, range.end);
        }
    if (!worker->index && crew->pace && !is_fault) keep_pace(crew, step);
    barrier(worker);
    return !is_fault;
}

static void run_steps(const struct worker *worker) {
    const struct job *job = worker->crew->job;
    enum mode mode = worker->crew->program->mode;
    for (int step = worker->crew->first_step; step < worker->crew->next_step; step++) {
        if (mode == MODE_TRAIN || (!step && !job->arena_is_kept)) pack_weights(worker);
        lap(worker, NULL);
        accumulate(worker, step);
        if (mode == MODE_PREDICT) continue;
        combine(worker, worker->crew->plan->teams, worker->crew->plan->threads);
        if (job->ranks && !combine_processes(worker)) return;
        if (!job->partial && !apply(worker, step)) return;
    }
    lap(worker, NULL);
}

/* Gradients fade to denormal numbers, on which arithmetic is many times slower. So they count as zero, though only
 * inside wick's own work. */
static void work(const struct worker *worker) {
#ifdef __x86_64__
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40, NO_TRAPS = 0x1F80 };
    unsigned callers_mode = _mm_getcsr();
    _mm_setcsr(FLUSH_TO_ZERO | DENORMALS_ARE_ZERO | NO_TRAPS);
#endif
    int callers_threads = omp_get_max_threads();
    omp_set_num_threads(1); /* It keeps a CBLAS on OpenMP to the calling thread. */
    run_steps(worker);
    omp_set_num_threads(callers_threads);
    barrier(worker); /* so that none waits long in OpenMP's */
#ifdef __x86_64__
    _mm_setcsr(callers_mode);
#endif
}

/* OpenMP's threads do not survive a fork, and the child would wait for them for ever. */
static int usable_threads(int wanted) {
    static atomic_int first_user;
    if (wanted == 1) return 1;
    int expected = 0, self = os_process();
    return atomic_compare_exchange_strong(&first_user, &expected, self) || expected == self ? wanted : 1;
}

static void run_crew(struct crew *crew, int threads) {
    if (threads == 1) { /* Even a region of one thread costs much, beside a small prediction. */
        work(&(struct worker){crew, 0, 1});
    } else {
#pragma omp parallel num_threads(threads)
        work(&(struct worker){crew, omp_get_thread_num(), omp_get_num_threads()});
    }
}

wick_status cpu_run(struct queue *queue, struct program *program, const struct job *job, struct progress *seen) {
    struct program_plan *plan = program->plan;
    (void)queue;
    if (job->progress && job->progress->fault) return WICK_OK;

    struct crew crew; /* Zeroing all of it would show in a small prediction. */
    crew.barrier = (struct barrier){0};
    crew.program = program;
    crew.plan = plan;
    crew.job = job;
    crew.steps_before = job->progress ? job->progress->steps : 0;
    crew.status = WICK_OK;
    /* With other processes, a step's time is theirs too. */
    crew.pace = plan->threads > 1 && program->mode == MODE_TRAIN && !job->ranks ? &plan->pace : NULL;
    crew.step_began = crew.pace ? os_seconds() : 0;
    crew.busy_before = crew.pace ? os_busy_seconds() : 0;
    for (crew.first_step = 0; crew.first_step < job->steps; crew.first_step = crew.next_step) {
        crew.next_step = job->steps;
        run_crew(&crew, usable_threads(plan->pace.threads));
    }

    if (seen && job->progress) *seen = *job->progress;
    return crew.status;
}
