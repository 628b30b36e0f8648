/* A model's streams on the card, and the copies between the card and the host. */
#pragma once

#include "cuda/card.h"

enum { SIDE_STREAMS = 7, QUEUE_EVENTS = 33, PROGRESS_COPIES = 2, STAGING_BUFFERS = 4 };

struct cuda_queue {
    struct queue base;
    struct card *card;
    CUstream stream; /* the queue itself; work on a side stream must be joined back into this one */

    /* For running jobs. The events do not time. */
    CUstream sides[SIDE_STREAMS];
    CUevent events[QUEUE_EVENTS];
    struct progress *progress; /* PROGRESS_COPIES of them, in pinned memory, zero at first */
    CUevent progress_copied[PROGRESS_COPIES];
    long progress_copies; /* made since the queue was last idle; earlier ones are stale */

    /* With other processes: what is exchanged with them goes in turn through this stream. */
    CUstream exchange;
    CUevent exchanged;

    /* A ring of pinned buffers, each with the event after which it may be filled again. */
    char *staging;
    CUevent staged[STAGING_BUFFERS];
    int staging_turn;
    size_t staging_used;

    struct vendor *vendor; /* handles of cuDNN and cuBLASLt, made on first need */
};

static inline struct cuda_queue *cuda_queue_of(struct queue *queue) {
    return (struct cuda_queue *)queue;
}

/* The back end's functions of the same names. Each enters the context itself. */
struct queue *queue_open(wick_device *device);
void queue_close(struct queue *queue);
wick_status queue_write(struct queue *queue, void *to, const void *from, size_t bytes);
wick_status queue_zero(struct queue *queue, void *at, size_t bytes);
wick_status queue_read(struct queue *queue, void *to, const void *from, size_t bytes);
wick_status queue_wait(struct queue *queue);
