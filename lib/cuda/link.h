/* A card's way to those of the other processes: NCCL, or else MPI by way of the host. */
#pragma once

#include "cuda/card.h"

struct link {
    struct card *card;
    void *nccl;  /* its communicator */
    void *relay; /* without one: pinned memory that values pass through */

    struct step *steps; /* whose graphs may hold NCCL's kernels */
    int64_t recordings; /* how often the processes have agreed to record those anew */
};

/* The back end's `connect`, and undoing it inside the context. */
wick_status link_open(wick_device *device);
void link_close(struct link *link);

/* Adds floats or doubles on the card to those of all other processes. NCCL queues that; MPI waits for the stream. */
wick_status link_add(struct link *link, void *values, size_t count, bool doubles, CUstream stream);
