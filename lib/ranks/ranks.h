/* The processes that train one model together, and how they stay in step.
 *
 * Whenever one process is about to need the others, all first *meet*: each shows the rest a ballot, which says what it
 * is doing and whether it has failed. Every meeting is the same call of MPI, so any two match. A process that fails,
 * anywhere, just goes to one more meeting, and the others learn of it at their next. Values are exchanged only straight
 * after a meeting at which all was well. That is why an error cannot leave anybody waiting.
 *
 * NULL is a process on its own, for which meetings do nothing. */
#pragma once

#include "ranks/mpi.h"

enum topic {
    OPENING,
    COMPARING,
    STEERING,
    RUNNING,
    EXCHANGING,
    ENDING_EPOCH,
    RETURNING,
    SAVING,
    AGREEING,
    LEAVING,
};

enum { BALLOT_VALUES = 12 };

struct ballot {
    enum topic topic;
    wick_status status;
    int64_t values[BALLOT_VALUES];
    int64_t depth; /* which the meeting fills in */
};

struct ranks {
    int rank, count;
    int local_rank, local_count; /* among those on this machine */
    int64_t machine;

    mpi_handle comm;
    int depth;                /* how many of the caller's callbacks this process is inside */
    bool has_failed;          /* all know that the call under way has failed, so it needs no more meetings */
    struct kept_error failed; /* why */
    struct kept_error ended;  /* why there can never be another */
    bool is_cut_off;          /* the others do not know that */

    /* Optional: frees this process from waiting on its device for another whose device has failed. */
    void (*abandon)(void *link);
    void *link;

    struct ballot own, ballots[]; /* of the latest meeting, by rank */
};

/* Joins the processes of the caller's communicator, or with NULL, those of the launcher. Gives NULL if there are no
 * others. The launcher's are joined only once, and left when the process exits. */
wick_status ranks_join(const void *communicator, struct ranks **ranks);
void ranks_leave(struct ranks *ranks);

/* What joining the launcher's processes would give, without starting MPI. */
struct launch ranks_launch(void);

/* Fails on every process if any brings a failure, or another topic. Those that bring none get the first one's error. */
wick_status ranks_meet(struct ranks *ranks, struct ballot ballot);

/* A meeting after which each of the values is the largest that any process brought. */
wick_status ranks_most(struct ranks *ranks, enum topic topic, int64_t *values, int count);

/* The last meeting of a call of the API, which gives the status for all to return. */
wick_status ranks_settle(struct ranks *ranks, enum topic topic, wick_status status);

/* Something that must be the same on every process. */
struct fact {
    const char *what;
    int64_t value;
    bool is_number; /* and so worth printing */
};

/* A meeting that fails at the first fact which is not. */
wick_status ranks_compare(struct ranks *ranks, const struct fact *facts, int count);

/* These two must follow a meeting. The first adds up floats or doubles, with the same result on every process. */
wick_status ranks_add(struct ranks *ranks, void *values, size_t count, bool doubles);
wick_status ranks_tell(struct ranks *ranks, int teller, void *bytes, size_t count);

/* A callback may call wick. Whoever calls one adds 1 before it, and -1 after. */
static inline void ranks_nest(struct ranks *ranks, int change) {
    if (ranks) ranks->depth += change;
}

static inline bool is_first_rank(const struct ranks *ranks) {
    return !ranks || !ranks->rank;
}
