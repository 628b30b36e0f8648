/* Finding the other processes, and leaving them. */
#include "base/host.h"
#include "base/os.h"
#include "base/random.h"
#include "ranks/ranks.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The launcher's processes, which all devices share, and the one that started MPI for them. Its forks are alone. */
static struct ranks *world;
static int starter;

static bool is_setting(const char *value) {
    const char *setting = os_variable("WICK_MPI");
    return setting && strcmp(setting, value) == 0;
}

/* Asked to, wick goes through all the motions with just one process. */
static bool needs_mpi(int processes) {
    return !is_setting("off") && processes >= (is_setting("always") ? 1 : 2);
}

static wick_status load(void) {
    return mpi_load(is_setting("always") ? NULL : os_variable("WICK_MPI"));
}

static wick_status find_neighbours(struct ranks *ranks) {
    char name[256];
    os_machine_name(name, sizeof name);
    ranks->machine = (int64_t)random_key(0, name);
    TRY(ranks_meet(ranks, (struct ballot){OPENING, .values = {ranks->machine}}));
    for (int rank = 0; rank < ranks->count; rank++) {
        if (rank == ranks->rank) ranks->local_rank = ranks->local_count;
        ranks->local_count += ranks->ballots[rank].values[0] == ranks->machine;
    }
    return WICK_OK;
}

/* On a copy of the communicator, so that wick's messages cannot be taken for the program's. */
static wick_status gather_on(mpi_handle comm, struct ranks **joined) {
    int count = 0;
    TRY(MPI(Comm_size, comm, &count));
    if (!needs_mpi(count)) return WICK_OK;
    struct ranks *ranks = host_alloc(1, sizeof *ranks + (size_t)count * sizeof(struct ballot));
    if (!ranks) return failure();
    ranks->count = count;
    if (MPI(Comm_dup, comm, &ranks->comm) || MPI(Comm_set_errhandler, ranks->comm, mpi.handles.return_errors) ||
        MPI(Comm_rank, ranks->comm, &ranks->rank) || find_neighbours(ranks)) {
        free(ranks);
        return failure();
    }
    *joined = ranks;
    return WICK_OK;
}

/* The last meeting tells those that are still at work not to wait. Returns whether all know. */
static bool take_leave(struct ranks *ranks) {
    struct kept_error error = keep_latest_error();
    ranks->abandon = NULL;
    ranks->has_failed = false; /* which a callback that exits may leave behind */
    ranks_meet(ranks, (struct ballot){.topic = LEAVING});
    restore_error(&error);
    return !ranks->is_cut_off;
}

/* A process that exits without ending MPI has the launcher end the others. */
static void leave_world(void) {
    if (starter == os_process() && !mpi_has_ended() && world && take_leave(world)) mpi.Finalize();
}

static wick_status join_world(struct ranks **ranks) {
    int count = mpi_launch().count, provided = 0;
    if (!needs_mpi(count)) return WICK_OK;
    if (!starter) {
        TRY(load());
        if (mpi_has_started()) return WICK_OK; /* by the program, which may well give each process other work */
        TRY(MPI(Init_thread, NULL, NULL, MPI_ONE_THREAD_AT_A_TIME, &provided));
        starter = os_process();
        atexit(leave_world);
        TRY(gather_on(mpi.handles.world, &world));
    }
    if (starter != os_process()) return WICK_OK;
    if (!world || world->count != count)
        return fail(WICK_DEVICE_ERROR,
                    "the launcher started %d processes, but MPI does not find them; use the launcher of the same MPI, "
                    "give srun --mpi=pmix, or set WICK_MPI=off to let each process work alone",
                    count);
    *ranks = world;
    return WICK_OK;
}

static wick_status join_given(const void *communicator, struct ranks **ranks) {
    mpi_handle comm = 0;
    if (is_setting("off")) return WICK_OK;
    TRY(load());
    if (!mpi_has_started() || mpi_has_ended())
        return fail(WICK_INVALID, "there is a `communicator`, but MPI is not running; call MPI_Init first");
    memcpy(&comm, communicator, mpi.handle_bytes);
    return gather_on(comm, ranks);
}

wick_status ranks_join(const void *communicator, struct ranks **ranks) {
    *ranks = NULL;
    pthread_mutex_lock(&lock);
    wick_status status = communicator ? join_given(communicator, ranks) : join_world(ranks);
    pthread_mutex_unlock(&lock);
    return status;
}

void ranks_leave(struct ranks *ranks) {
    if (!ranks || ranks == world) return;
    if (!mpi_has_ended()) {
        if (!take_leave(ranks)) return; /* MPI may still write to the ballots */
        mpi.Comm_free(&ranks->comm);
    }
    free(ranks);
}

struct launch ranks_launch(void) {
    struct launch launch = mpi_launch();
    return needs_mpi(launch.count) ? launch : (struct launch){0, 1};
}
