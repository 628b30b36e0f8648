/* The programs under a launcher:  ranks_programs PATTERN. */
#include "../programs/harness.h"

#include <arpa/inet.h>
#include <math.h>

#define TWO MPIRUN " -n 2 "
#define DENOISE "wick-denoise --data data --json --batch-size 7 "
#define CASE "\"$SOURCE\"/tests/conformance/wide/batch_norm_dense"
#define BENCHED CASE "/model.safetensors:2 "
#define FIT "wick fit " CASE "/model.safetensors " CASE "/expect.safetensors "

static void write_images(const char *path, int count) {
    FILE *file = or_exit(fopen(path, "w"));
    uint32_t header[] = {htonl(0x803), htonl(count), htonl(8), htonl(8)};
    fwrite(header, sizeof header, 1, file);
    for (int i = 0; i < count * 64; i++) fputc((i / 8 + i / 64) % 8 < 3 ? 230 : 20, file);
    assert_true(close_file(file, path));
}

/* What one process gets after that many epochs. */
static double loss_alone(int epochs) {
    succeeds("mkdir data");
    write_images("data/train-images-idx3-ubyte", 71);
    write_images("data/t10k-images-idx3-ubyte", 8);
    succeeds(DENOISE "--epochs %d --out alone", epochs);
    return printed_number((size_t)epochs - 1, "val_loss");
}

static void assert_last_loss(size_t lines, double want) {
    assert_int_equal(printed_lines(), lines);
    assert_true(fabs(printed_number(lines - 1, "val_loss") - want) <= 1e-4 * want);
}

static void cpu_a_checkpoint_resumes_under_another_count(void **state) {
    (void)state;
    double want = loss_alone(4);
    succeeds(MPIRUN " -n 3 " DENOISE "--epochs 2 --out run");
    assert_said("3 processes share each batch");
    succeeds(TWO DENOISE "--epochs 3 --out run --resume");
    succeeds(DENOISE "--epochs 4 --out run --resume");
    assert_last_loss(1, want);
    succeeds("ls run | xargs && wc -l <run/history.csv");
    assert_printed("denoised.png history.csv loss.svg model.safetensors\n5\n");
}

static void cpu_the_other_programs_print_once(void **state) {
    (void)state;
    succeeds(TWO "wick-lstm --json --epochs 1");
    assert_int_equal(printed_lines(), 1);
    succeeds(TWO "wick bench --json \"$SOURCE\"/bench/models/denoise.json:8");
    assert_int_equal(printed_lines(), 1);
    assert_true(printed_number(0, "step_us") > 0);
    succeeds(TWO "wick check --json " CASE);
    assert_int_equal(printed_lines(), 1);
    succeeds(TWO "wick fit --no-such-flag 2>&1 | grep -c Try");
    assert_printed("1\n");
}

/* Only the first process has the launcher's standard input. */
static void cpu_tickets_can_be_piped_in(void **state) {
    (void)state;
    write_text("t.csv", "title,body,department\na,b,sales\nc,d,repairs\n");
    succeeds(TWO "wick-lstm --csv t.csv --epochs 1 --out run");
    succeeds(TWO "wick-lstm --json --load run/model.safetensors --apply /dev/stdin <t.csv");
    assert_int_equal(printed_lines(), 2);
}

static void cpu_photos_train_as_on_one_process(void **state) {
    (void)state;
    enum { SIDE = 128 };
    static uint8_t pixels[SIDE * SIDE * 3];
    static const char *const photos[] = {"photos/a.png", "photos/b.png", "photos/c.png", "photos/d.png"};
    succeeds("mkdir photos");
    for (size_t photo = 0; photo < sizeof photos / sizeof *photos; photo++) {
        for (size_t i = 0; i < sizeof pixels; i++) pixels[i] = (uint8_t)(i * (photo + 1) / 7);
        assert_int_equal(wick_write_png(photos[photo], &WICK_ARRAY("photo", pixels, SIDE, SIDE, 3)), WICK_OK);
    }
    static const char *const programs[] = {"wick-denoise", "wick-compress --filters 4"};
    for (int i = 0; i < 2; i++) {
        succeeds("%s --data photos --json --epochs 2 >all && grep val_loss all", programs[i]);
        double want = printed_number(1, "val_loss");
        succeeds(TWO "%s --data photos --json --epochs 2 >all && grep val_loss all", programs[i]);
        assert_last_loss(2, want);
    }
}

/* A launch can start MPI only once. */
static void cpu_help_and_version_print_once_and_leave_mpi_alone(void **state) {
    (void)state;
    succeeds(TWO "sh -c 'wick --version && wick --help && wick-lstm --help && exec \"$@\"' sh " FIT "-o m >all");
    succeeds("grep -cE '^(wick [0-9]|Usage|epoch)' all");
    assert_printed("4\n");
    succeeds("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 wick fit --version");
}

static void cpu_a_slurm_step_of_one_task_needs_no_mpi(void **state) {
    (void)state;
    succeeds("SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=1 WICK_MPI=./absent.so " FIT "-o m");
    succeeds("SLURM_PROCID=0 SLURM_NTASKS=4 WICK_MPI=./absent.so " FIT "-o m"); /* a batch script */
}

static void cpu_the_first_process_says_why_another_failed(void **state) {
    (void)state;
    fails("process 1: cannot read absent", MPIRUN " -n 1 " FIT "-o m : -n 1 wick fit absent absent -o m");
    fails("differ in the batch size", MPIRUN " -n 1 " FIT "-o m : -n 1 " FIT "-o m --batch-size 1");
    fails("process 1: cannot read absent",
          MPIRUN " -n 1 wick bench " BENCHED BENCHED ": -n 1 wick bench absent:2 " BENCHED);
    succeeds(TWO FIT "-o no/folder 2>&1 | grep -c 'cannot write'");
    assert_printed("1\n");
}

static void cpu_a_missing_mpi_is_named_and_can_be_done_without(void **state) {
    (void)state;
    fails("WICK_MPI=off", "PMI_RANK=0 PMI_SIZE=2 WICK_MPI=./absent.so " FIT "-o m");
    succeeds("PMI_RANK=1 PMI_SIZE=2 WICK_MPI=off " FIT "-o m && test -f m");
    succeeds("LD_DEBUG=files " FIT "-o m 2>log && ! grep libmpi log");
}

/* The second process leaves its number in a file, and gets the signal once there is a checkpoint. */
static void signal_the_second(const char *name) {
    succeeds("rm -f m; " MPIRUN " -n 1 " FIT "-o m --epochs 9999999 : -n 1 sh -c 'echo $$ >pid; exec \"$@\"' sh " FIT
             "-o m --epochs 9999999 >/dev/null & "
             "while [ ! -f m ] && kill -0 $!; do sleep 0.05; done; kill -%s $(cat pid); ! wait $!",
             name);
}

static void cpu_a_signal_to_one_process_leaves_a_whole_checkpoint(void **state) {
    (void)state;
    signal_the_second("INT");
    assert_said("stopped, and saved in m");
    signal_the_second("KILL");
    succeeds("wick summary m");
}

static void two_hosts_train_the_denoiser_over_tcp(void **state) {
    (void)state;
    double want = loss_alone(3);
    succeeds("\"$SOURCE\"/tests/ranks/two-hosts.sh " MPIRUN " " DENOISE "--epochs 3 --out run || "
             "{ [ $? = 77 ] && touch skipped; }");
    if (remove("skipped") == 0) {
        print_message("network namespaces and veth pairs cannot be made here\n");
        skip();
    }
    assert_last_loss(3, want);
    succeeds("test $(cat bytes) -gt $((33 * 3000 * 4))"); /* the steps' gradients */
}

#define ON_CARDS "WICK_SIM_CARDS=2 WICK_DEVICE=gpu "

static void cards_exchange_inside_the_graph(void **state) {
    (void)state;
    double want = loss_alone(1);
    succeeds(ON_CARDS TWO "sh -c 'WICK_SIM_REPORT=report$OMPI_COMM_WORLD_RANK exec \"$@\"' sh " DENOISE "--epochs 1");
    assert_said("through NCCL, which takes 584 MiB of each card");
    assert_last_loss(1, want);
    succeeds("cat report0 report1 | grep -cE '^(captured_exchanges [1-9]|complaints 0|held_bytes 0|live_objects 0)'");
    assert_printed("8\n");
    succeeds(ON_CARDS "WICK_MPI=always " MPIRUN " -n 1 wick check " CASE);
    assert_said("1 process takes each batch, and adds gradients through NCCL");
}

static void cards_all_do_without_a_graph_if_one_cannot_record(void **state) {
    (void)state;
    succeeds(ON_CARDS MPIRUN " -n 1 wick check " CASE " : -n 1 env WICK_SIM_BROKEN=capture:run wick check " CASE);
    assert_said("process 1: a step could not be recorded");
}

static void cards_fall_back_on_mpi(void **state) {
    (void)state;
    succeeds(ON_CARDS TWO "wick check --device gpu:1 " CASE);
    assert_said("MPI, as some share a card");
    succeeds(ON_CARDS "WICK_NCCL=off " TWO "wick check " CASE);
    assert_said("MPI, as WICK_NCCL is off");
    succeeds(ON_CARDS MPIRUN " -n 1 wick check " CASE " : -n 1 wick check --memory-limit 1G " CASE);
    assert_said("too little memory for NCCL");
    succeeds(ON_CARDS "WICK_SIM_NCCL_MIB=1200 " TWO "wick check --memory-limit 2G " CASE);
    assert_said("too little memory for NCCL");
    succeeds("WICK_DEVICE=auto " MPIRUN " -n 1 wick check " CASE " : -n 1 env WICK_SIM_STUB=1 wick check " CASE);
    assert_said("no GPU, because process 1: ");
}

static void cards_count_nccl_towards_the_limit(void **state) {
    (void)state;
    write_text("large.json",
               "{\"wick\": 1, \"layers\": [{\"type\": \"input\", \"name\": \"x\", \"shape\": [10000]},"
               "{\"type\": \"dense\", \"name\": \"y\", \"units\": 6000}],"
               "\"outputs\": [{\"name\": \"y\", \"loss\": \"mse\"}], \"optimizer\": {\"type\": \"adam\"}}");
    succeeds(ON_CARDS "wick explain --memory-limit 1200M large.json >plan && ! grep 'no batch size fits' plan");
    succeeds(ON_CARDS TWO "wick explain --memory-limit 1200M large.json | grep 'no batch size fits'");
}

static void cards_a_failing_one_ends_the_call_on_all(void **state) {
    (void)state;
    succeeds(ON_CARDS TWO FIT "-o m"); /* so that both find their kernels compiled */
    succeeds(ON_CARDS "WICK_SIM_LAZY=1 " MPIRUN " -n 1 " FIT "-o m --epochs 40 : -n 1 env WICK_SIM_REPORT=report " FIT
                      "-o m --epochs 40 >/dev/null");
    fails("wick: process 1: ",
          ON_CARDS "WICK_SIM_LAZY=1 " MPIRUN " -n 1 " FIT "-o m --epochs 40 : -n 1 env "
                   "WICK_SIM_FAIL_CALL=$(awk '$1 == \"calls\" { print $2 - 60 }' report) " FIT "-o m --epochs 40");
    succeeds("wick summary m");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(cpu_a_checkpoint_resumes_under_another_count),
        PROGRAM_TEST(cpu_the_other_programs_print_once),
        PROGRAM_TEST(cpu_tickets_can_be_piped_in),
        PROGRAM_TEST(cpu_photos_train_as_on_one_process),
        PROGRAM_TEST(cpu_help_and_version_print_once_and_leave_mpi_alone),
        PROGRAM_TEST(cpu_a_slurm_step_of_one_task_needs_no_mpi),
        PROGRAM_TEST(cpu_the_first_process_says_why_another_failed),
        PROGRAM_TEST(cpu_a_missing_mpi_is_named_and_can_be_done_without),
        PROGRAM_TEST(cpu_a_signal_to_one_process_leaves_a_whole_checkpoint),
        PROGRAM_TEST(two_hosts_train_the_denoiser_over_tcp),
        PROGRAM_TEST(cards_exchange_inside_the_graph),
        PROGRAM_TEST(cards_all_do_without_a_graph_if_one_cannot_record),
        PROGRAM_TEST(cards_fall_back_on_mpi),
        PROGRAM_TEST(cards_count_nccl_towards_the_limit),
        PROGRAM_TEST(cards_a_failing_one_ends_the_call_on_all),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
