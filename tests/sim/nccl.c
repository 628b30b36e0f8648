/* A stand-in for NCCL, for processes on one machine. Values pass through shared memory, and are added in the order of
   the ranks. Where the real one would hang or add the wrong things, because the processes' calls differ, this faults.
 */
#include "sim.h"

#include <fcntl.h>
#include <nccl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PIECE_BYTES = 1 << 18 };

struct call {
    size_t count;
    ncclDataType_t type;
    CUstreamCaptureStatus capture;
};

struct board {
    atomic_long arrivals;
    atomic_bool is_abandoned;
    struct {
        int card;
        struct call call;
        double piece[PIECE_BYTES / sizeof(double)];
    } ranks[MOST_CARDS];
};

struct ncclComm {
    struct board *board;
    int rank, count, card;
    long barriers, bytes;
};

struct job {
    ncclComm_t comm;
    struct call call;
    const char *from;
    char *to;
};

static bool barrier(ncclComm_t comm) {
    const long all = ++comm->barriers * comm->count;
    comm->board->arrivals++;
    while (comm->board->arrivals < all && !comm->board->is_abandoned) usleep(50);
    return comm->board->arrivals >= all;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage ? "invalid usage" : "unhandled cuda error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    static int made;
    snprintf(id->internal, sizeof id->internal, "/wick-sim-nccl-%d-%d", getpid(), made++);
    return ncclSuccess;
}

static struct board *open_board(const char *name) {
    const int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    if (file < 0) return NULL;
    void *board = ftruncate(file, sizeof(struct board))
                      ? MAP_FAILED
                      : mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return board == MAP_FAILED ? NULL : board;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    SIM_ENTER(CONTEXT_CALL, ncclUnhandledCudaError);
    SIM_REQUIRE(rank >= 0 && rank < nranks && nranks <= MOST_CARDS, ncclInvalidArgument);
    struct ncclComm made = {open_board(commId.internal), rank, nranks, sim_current_card(),
                            .bytes = sim_setting("WICK_SIM_NCCL_MIB", 584) * MIB};
    SIM_REQUIRE(made.board, ncclSystemError);
    made.board->ranks[rank].card = made.card;
    barrier(&made);
    shm_unlink(commId.internal);
    for (int i = 0; i < nranks * nranks; i++)
        if (i / nranks != i % nranks && made.board->ranks[i / nranks].card == made.board->ranks[i % nranks].card)
            return sim_complain(ncclInvalidUsage, "two ranks of NCCL are on one card");
    if (!sim_charge(made.card, made.bytes)) return ncclUnhandledCudaError;
    *comm = sim_new("NCCL communicator", sizeof made);
    **comm = made;
    sim_is_eager = !sim_setting("WICK_SIM_LAZY", 0);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    SIM_ENTER(0, ncclUnhandledCudaError);
    SIM_EXPECT(comm, "NCCL communicator", ncclInvalidArgument);
    comm->board->is_abandoned = true;
    sim_refund(comm->card, comm->bytes);
    munmap(comm->board, sizeof *comm->board);
    sim_delete(comm);
    return ncclSuccess;
}

static void add_pieces(const struct job *job, char *to, size_t bytes) {
    memset(to, 0, bytes);
    for (int rank = 0; rank < job->comm->count; rank++) {
        const struct call *call = &job->comm->board->ranks[rank].call;
        const void *piece = job->comm->board->ranks[rank].piece;
        if (memcmp(call, &job->call, sizeof *call) != 0)
            sim_fault(CUDA_ERROR_LAUNCH_FAILED, "an all-reduce of %zu values met a different call on rank %d",
                      job->call.count, rank);
        if (call->type == ncclDouble)
            for (size_t i = 0; i < bytes / sizeof(double); i++) ((double *)to)[i] += ((const double *)piece)[i];
        else
            for (size_t i = 0; i < bytes / sizeof(float); i++) ((float *)to)[i] += ((const float *)piece)[i];
    }
}

static bool add_all(const struct job *job, size_t bytes) {
    ncclComm_t comm = job->comm;
    for (size_t done = 0; done < bytes; done += PIECE_BYTES) {
        const size_t piece = bytes - done < PIECE_BYTES ? bytes - done : PIECE_BYTES;
        comm->board->ranks[comm->rank].call = job->call;
        memcpy(comm->board->ranks[comm->rank].piece, job->from + done, piece);
        if (!barrier(comm)) return false;
        add_pieces(job, job->to + done, piece);
        if (!barrier(comm)) return false;
    }
    return true;
}

/* One that was aborted leaves nothing of use. */
static void run_all_reduce(void *untyped) {
    const struct job *job = untyped;
    const size_t bytes = job->call.count * (job->call.type == ncclDouble ? sizeof(double) : sizeof(float));
    sim_touch(job->from, bytes, "the source");
    sim_touch(job->to, bytes, "the destination");
    if (!sim_is(job->comm, "NCCL communicator") || !add_all(job, bytes)) sim_poison(job->to, bytes);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    SIM_ENTER(CONTEXT_CALL, ncclUnhandledCudaError);
    SIM_EXPECT(comm, "NCCL communicator", ncclInvalidArgument);
    SIM_REQUIRE(op == ncclSum && (datatype == ncclFloat || datatype == ncclDouble), ncclInvalidArgument);
    struct job job = {comm, {count, datatype, CU_STREAM_CAPTURE_STATUS_NONE}, sendbuff, recvbuff};
    if (sim_broken("nccl", "run") || cuStreamIsCapturing(stream, &job.call.capture)) return ncclUnhandledCudaError;
    sim_counters.captured_exchanges += job.call.capture == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return sim_submit(stream, "an all-reduce", run_all_reduce, &job, sizeof job) ? ncclUnhandledCudaError : ncclSuccess;
}
