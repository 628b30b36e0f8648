/* Meetings, and the exchanges that follow them. */
#include "base/os.h"
#include "ranks/ranks.h"

#include <string.h>

static const double spin_seconds = 0.002, nap_seconds = 1e-4, patience_seconds = 10;

static const char *const doings[] = {[OPENING] = "opening a device",        [COMPARING] = "starting on some data",
                                     [STEERING] = "between two steps",      [RUNNING] = "starting a step",
                                     [EXCHANGING] = "inside a step",        [ENDING_EPOCH] = "ending an epoch",
                                     [RETURNING] = "returning from a call", [SAVING] = "in wick_save",
                                     [AGREEING] = "in wick_agree"};

/* After the recorded error there can be no more meetings. */
static wick_status end(struct ranks *ranks) {
    ranks->ended = keep_latest_error();
    if (ranks->abandon) ranks->abandon(ranks->link);
    return failure();
}

/* After the recorded error, the call under way needs no more. */
static wick_status fail_call(struct ranks *ranks) {
    ranks->has_failed = true;
    ranks->failed = keep_latest_error();
    return failure();
}

static wick_status cut_off(struct ranks *ranks) {
    ranks->is_cut_off = true;
    return end(ranks);
}

/* The others' cards may be waiting for this one's. */
static bool is_grave(const struct ranks *ranks, const struct ballot *ballot) {
    return ballot->status == WICK_DEVICE_ERROR && ranks->abandon;
}

/* MPI's own waits spin, which would keep a core from a process that is behind. After a grave error the others may never
 * come, so this one gives up on them, and the launcher ends them when it exits. */
static wick_status gather(struct ranks *ranks) {
    mpi_handle request = 0, bytes = mpi.handles.bytes;
    struct mpi_status unused;
    int size = sizeof ranks->own, is_done = 0;
    TRY(MPI(Iallgather, &ranks->own, size, bytes, ranks->ballots, size, bytes, ranks->comm, &request));
    for (double began = os_seconds();;) {
        TRY(MPI(Test, &request, &is_done, &unused));
        if (is_done) return WICK_OK;
        double waited = os_seconds() - began;
        if (waited > patience_seconds && is_grave(ranks, &ranks->own)) return failure();
        os_pause(waited > spin_seconds ? nap_seconds : 0);
    }
}

/* Records the error of the first process that brought one, unless this one has its own. */
static wick_status hear_failure(struct ranks *ranks) {
    const struct ballot *ballots = ranks->ballots;
    struct kept_error error = keep_latest_error();
    int first = 0;
    while (first < ranks->count && !ballots[first].status) first++;
    if (first == ranks->count) return WICK_OK;
    TRY(ranks_tell(ranks, first, error.message, sizeof error.message));
    TRY(ranks->own.status);
    return fail(ballots[first].status, "process %d: %s", first, error.message);
}

static wick_status check_topics(const struct ranks *ranks) {
    const struct ballot *ballots = ranks->ballots;
    for (int rank = 0; rank < ranks->count; rank++)
        if (ballots[rank].topic == LEAVING)
            return fail(WICK_INVALID, "process %d has ended while the others still need it", rank);
    for (int rank = 1; rank < ranks->count; rank++)
        if (ballots[rank].topic != ballots->topic)
            return fail(WICK_INVALID,
                        "process 0 is %s, but process %d is %s; all must make the same calls, with the same options",
                        doings[ballots->topic], rank, doings[ballots[rank].topic]);
    return WICK_OK;
}

wick_status ranks_meet(struct ranks *ranks, struct ballot ballot) {
    if (!ranks) return ballot.status;
    if (ranks->ended.status || ranks->has_failed) {
        if (!ballot.status) restore_error(ranks->ended.status ? &ranks->ended : &ranks->failed);
        return failure();
    }
    ranks->own = ballot;
    ranks->own.depth = ranks->depth;
    if (gather(ranks)) return cut_off(ranks);
    if (hear_failure(ranks) || check_topics(ranks)) fail_call(ranks);
    for (const struct ballot *other = ranks->ballots; other < ranks->ballots + ranks->count; other++)
        if (other->topic == LEAVING || is_grave(ranks, other)) return end(ranks);
    return ranks->has_failed ? failure() : WICK_OK;
}

wick_status ranks_most(struct ranks *ranks, enum topic topic, int64_t *values, int count) {
    if (!ranks) return WICK_OK;
    struct ballot ballot = {.topic = topic};
    memcpy(ballot.values, values, (size_t)count * sizeof *values);
    TRY(ranks_meet(ranks, ballot));
    for (const struct ballot *other = ranks->ballots; other < ranks->ballots + ranks->count; other++)
        for (int i = 0; i < count; i++) values[i] = other->values[i] > values[i] ? other->values[i] : values[i];
    return WICK_OK;
}

/* A call from a callback may have met a process that was in the call around it. Then that one has failed too. */
static bool is_nested_deeper(const struct ranks *ranks) {
    for (int rank = 0; rank < ranks->count; rank++)
        if (ranks->ballots[rank].depth < ranks->depth) return true;
    return false;
}

wick_status ranks_settle(struct ranks *ranks, enum topic topic, wick_status status) {
    if (!ranks) return status;
    status = ranks_meet(ranks, (struct ballot){topic, .status = status});
    if (!is_nested_deeper(ranks)) ranks->has_failed = false;
    return status;
}

wick_status ranks_compare(struct ranks *ranks, const struct fact *facts, int count) {
    struct ballot ballot = {.topic = COMPARING};
    for (int i = 0; i < count; i++) ballot.values[i] = facts[i].value;
    TRY(ranks_meet(ranks, ballot));
    for (int i = 0; ranks && i < count; i++)
        for (int rank = 1; rank < ranks->count; rank++) {
            long long first = ranks->ballots->values[i], other = ranks->ballots[rank].values[i];
            char numbers[64] = "";
            if (first == other) continue;
            if (facts[i].is_number) snprintf(numbers, sizeof numbers, " (%lld and %lld)", first, other);
            record_error(WICK_INVALID, "processes 0 and %d differ in %s%s, which must be the same on all", rank,
                         facts[i].what, numbers);
            return fail_call(ranks);
        }
    return WICK_OK;
}

wick_status ranks_add(struct ranks *ranks, void *values, size_t count, bool doubles) {
    mpi_handle type = doubles ? mpi.handles.doubles : mpi.handles.floats;
    if (ranks->ended.status) return ranks->ended.status;
    if (MPI(Allreduce, (void *)mpi.handles.in_place, values, (int)count, type, mpi.handles.sum, ranks->comm))
        return cut_off(ranks);
    return WICK_OK;
}

wick_status ranks_tell(struct ranks *ranks, int teller, void *bytes, size_t count) {
    return MPI(Bcast, bytes, (int)count, mpi.handles.bytes, teller, ranks->comm) ? cut_off(ranks) : WICK_OK;
}
