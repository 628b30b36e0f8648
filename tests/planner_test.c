/* The planner: tensors that are alive together never overlap, and the arena is little more than they need. Lifetimes
 * are worked out again here, from the ops. */
#include "workloads.h"

#include "base/random.h"
#include "model/pass.h"

struct life {
    int first, last;   /* stages */
    int last_reader;   /* an op's place */
    tensor_id took;    /* the input that it overwrites, if any */
    size_t start, end; /* in elements */
};

static struct life *find_lives(const struct program *program) {
    struct life *lives = NEW(struct life, program->tensor_count);
    for (int place = 0, stage = 0; place < program->op_count; place++) {
        const struct op *op = &program->ops[place];
        stage += !op->joined || !place;
        for (int i = 0; i < OP_INPUTS; i++) {
            lives[op->in[i]].last = stage;
            lives[op->in[i]].last_reader = place;
        }
        for (int i = 0; i < OP_OUTPUTS; i++) {
            const struct tensor *tensor = &program->tensors[op->out[i]];
            size_t extent = round_up(tensor_extent(tensor, program->arena_rows), POOL_ALIGNMENT / sizeof(float));
            if (in_arena(tensor))
                lives[op->out[i]] = (struct life){stage, stage, -1, 0, tensor->offset, tensor->offset + extent};
        }
    }
    for (int place = 0; place < program->op_count; place++) {
        tensor_id input = op_overwritable(program, &program->ops[place]), result = program->ops[place].out[0];
        if (lives[input].end && lives[input].last_reader == place && lives[input].start == lives[result].start)
            lives[result].took = input;
    }
    return lives;
}

static bool is_alive(const struct life *life, int stage) {
    return life->end && life->first <= stage && stage <= life->last;
}

static bool descends_from(const struct life *lives, tensor_id id, tensor_id ancestor) {
    while (id && id != ancestor) id = lives[id].took;
    return id;
}

/* Checks the plan, and gives the arena's size over the most that is alive at once. */
static double check_plan(struct program *program, int rows) {
    assert_ok(program_plan(program, rows, POOL_ALIGNMENT));
    struct life *lives = find_lives(program);
    size_t most = 0;
    for (int stage = 1; stage <= program->op_count; stage++) {
        size_t alive = 0;
        for (tensor_id a = 1; a < program->tensor_count; a++) {
            if (!is_alive(&lives[a], stage)) continue;
            assert_int_equal(lives[a].start * sizeof(float) % POOL_ALIGNMENT, 0);
            assert_true(lives[a].end * sizeof(float) <= program->arena_bytes);
            if (!is_alive(&lives[lives[a].took], stage)) alive += (lives[a].end - lives[a].start) * sizeof(float);
            for (tensor_id b = 1; b < a; b++)
                if (is_alive(&lives[b], stage) && lives[a].start < lives[b].end && lives[b].start < lives[a].end)
                    assert_true(descends_from(lives, a, b) || descends_from(lives, b, a));
        }
        most = MAX(most, alive);
    }
    free(lives);
    assert_true(program->keep_apart || program->activation_bytes <= most);
    return (double)program->arena_bytes / (double)most;
}

/* Gives the worst ratio over the modes, with the ops in line. Then it joins some, as the GPU does. */
static double check_model(wick_model *model, int rows, uint64_t seed) {
    struct sample *sample = sample_new(model, 1, 7, seed);
    struct dataset set;
    double worst = 0;
    assert_ok(dataset_open(&set, model, &sample->data, MODE_TRAIN));
    for (enum mode mode = MODE_TRAIN; mode <= MODE_PREDICT; mode++) {
        struct program *program;
        assert_ok(lower_model(model, &set.layout, (struct program){.mode = mode, .rows = rows}, &program));
        assert_ok(program_expand_lstms(program, NULL, NULL));
        double unfused = check_plan(program, rows);
        assert_ok(program_fuse(program, NULL, NULL));
        double fused = check_plan(program, rows);
        worst = MAX(worst, MAX(unfused, fused));

        for (int i = 0; i < program->op_count; i++) program->ops[i].joined = random_below(seed, (uint64_t)i, 2);
        check_plan(program, rows);
        program->keep_apart = true;
        check_plan(program, rows);
        program_free(program);
    }
    dataset_close(&set, model);
    sample_free(sample);
    wick_model_free(model);
    return worst;
}

static void random_graphs_pack_within_a_tenth(void **state) {
    double worst = 0;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        double ratio = check_model(random_model(*state, seed, 1 + (int)(seed % 3), false), 1 << seed % 7, seed);
        if (ratio > 1.1) fail_msg("seed %d: the arena is %.3f times what is alive", (int)seed, ratio);
        worst = MAX(worst, ratio);
    }
    print_message("the worst ratio is %.3f\n", worst);
}

/* Long programs are placed another way. */
static void deep_graphs_pack_within_a_tenth(void **state) {
    for (uint64_t seed = 0; seed < 6; seed++) {
        wick_model *m = wick_model_new(*state, NULL);
        wick_node x = wick_input(m, "x", WICK_F32, WICK_SHAPE(50)), skip = x;
        for (uint64_t i = 0; i < 130; i++) {
            x = wick_dense(m, x, .units = 1 + random_below(seed, i, 200), .activation = i % 3 ? WICK_RELU : WICK_GELU);
            if (i % (2 + seed) == 1) skip = x = wick_dense(m, wick_concat(m, x, skip), .units = 64);
        }
        wick_output(m, x, .loss = WICK_MSE);
        assert_ok(wick_compile(m));
        assert_true(check_model(m, 16, seed) <= 1.1);
    }
}

static void the_bench_models_pack_within_a_tenth(void **state) {
    static const char *const names[] = {"denoise", "tickets", "mlp", "convnet", "wide_autoencoder", "wide_lstm"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        double ratio = check_model(bench_model(*state, names[i]), 32, 0);
        print_message("%s: %.3f\n", names[i], ratio);
        assert_true(ratio <= 1.1);
    }
}

static int open_cpu(void **state) {
    *state = open_device((wick_device_opts){.name = "cpu", .threads = 1});
    return 0;
}

static int close_cpu(void **state) {
    wick_close(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_pack_within_a_tenth),
        cmocka_unit_test(deep_graphs_pack_within_a_tenth),
        cmocka_unit_test(the_bench_models_pack_within_a_tenth),
    };
    return cmocka_run_group_tests(tests, open_cpu, close_cpu);
}
