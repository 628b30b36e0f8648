#include "cuda/queue.h"
#include "cuda/vendor.h"

#include <string.h>

enum { STAGING_BYTES = 1 << 20, RING_BYTES = STAGING_BUFFERS * STAGING_BYTES };

static wick_status make_events(CUevent *events, int count) {
    for (int i = 0; i < count; i++) TRY(CU(cuEventCreate, &events[i], CU_EVENT_DISABLE_TIMING));
    return WICK_OK;
}

static void destroy_events(CUevent *events, int count) {
    for (int i = 0; i < count && events[i]; i++) driver.cuEventDestroy(events[i]);
}

/* The streams do not block, so that they neither wait for the host program's default stream nor hold it up. */
static wick_status furnish(struct cuda_queue *queue) {
    TRY(CU(cuStreamCreate, &queue->stream, CU_STREAM_NON_BLOCKING));
    for (int i = 0; i < SIDE_STREAMS; i++) TRY(CU(cuStreamCreate, &queue->sides[i], CU_STREAM_NON_BLOCKING));
    TRY(make_events(queue->events, QUEUE_EVENTS));
    TRY(make_events(queue->progress_copied, PROGRESS_COPIES));
    TRY(make_events(queue->staged, STAGING_BUFFERS));
    if (queue->card->link) {
        TRY(CU(cuStreamCreate, &queue->exchange, CU_STREAM_NON_BLOCKING));
        TRY(make_events(&queue->exchanged, 1));
    }

    void *pinned = NULL;
    size_t progress_bytes = PROGRESS_COPIES * sizeof *queue->progress;
    TRY(CU(cuMemHostAlloc, &pinned, RING_BYTES + progress_bytes, 0));
    queue->staging = pinned;
    queue->progress = memset(queue->staging + RING_BYTES, 0, progress_bytes);
    return WICK_OK;
}

static void unfurnish(struct cuda_queue *queue) {
    if (queue->stream) driver.cuStreamSynchronize(queue->stream);
    vendor_close(queue);
    if (queue->staging) driver.cuMemFreeHost(queue->staging);
    destroy_events(queue->events, QUEUE_EVENTS);
    destroy_events(queue->progress_copied, PROGRESS_COPIES);
    destroy_events(queue->staged, STAGING_BUFFERS);
    destroy_events(&queue->exchanged, 1);
    if (queue->exchange) driver.cuStreamDestroy(queue->exchange);
    for (int i = 0; i < SIDE_STREAMS && queue->sides[i]; i++) driver.cuStreamDestroy(queue->sides[i]);
    if (queue->stream) driver.cuStreamDestroy(queue->stream);
}

struct queue *queue_open(wick_device *device) {
    struct card *card = card_of(device);
    if (card_enter(card)) return NULL;
    struct cuda_queue *queue = NEW(struct cuda_queue, 1);
    if (queue) *queue = (struct cuda_queue){.base.device = device, .card = card};
    if (queue && furnish(queue)) {
        if (failure() == WICK_NO_MEMORY) card_full(card, "a model's streams", WICK_MIB(2));
        unfurnish(queue);
        free(queue);
        queue = NULL;
    }
    card_leave();
    return queue ? &queue->base : NULL;
}

void queue_close(struct queue *queue) {
    if (!queue) return;
    if (!card_enter(cuda_queue_of(queue)->card)) {
        unfurnish(cuda_queue_of(queue));
        card_leave();
    }
    free(queue);
}

/* Moves on to the next buffer. That waits only for the copies which were staged a whole turn of the ring ago. */
static wick_status turn_ring(struct cuda_queue *queue) {
    int next = (queue->staging_turn + 1) % STAGING_BUFFERS;
    TRY(CU(cuEventRecord, queue->staged[queue->staging_turn], queue->stream));
    TRY(CU(cuEventSynchronize, queue->staged[next]));
    queue->staging_turn = next;
    queue->staging_used = 0;
    return WICK_OK;
}

/* A copy straight from ordinary memory would make the driver wait for the stream. */
static wick_status stage(struct cuda_queue *queue, CUdeviceptr to, const char *from, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        if (queue->staging_used == STAGING_BYTES) TRY(turn_ring(queue));
        char *room = queue->staging + (size_t)queue->staging_turn * STAGING_BYTES + queue->staging_used;
        size_t piece = MIN(bytes - done, STAGING_BYTES - queue->staging_used);
        memcpy(room, from + done, piece);
        TRY(CU(cuMemcpyHtoDAsync, to + done, room, piece, queue->stream));
        queue->staging_used += round_up(piece, POOL_ALIGNMENT);
        done += piece;
    }
    return WICK_OK;
}

wick_status queue_write(struct queue *queue, void *to, const void *from, size_t bytes) {
    TRY(card_enter(cuda_queue_of(queue)->card));
    wick_status status = stage(cuda_queue_of(queue), (CUdeviceptr)to, from, bytes);
    card_leave();
    return status;
}

wick_status queue_zero(struct queue *queue, void *at, size_t bytes) {
    TRY(card_enter(cuda_queue_of(queue)->card));
    wick_status status = bytes ? CU(cuMemsetD8Async, (CUdeviceptr)at, 0, bytes, cuda_queue_of(queue)->stream) : WICK_OK;
    card_leave();
    return status;
}

wick_status queue_read(struct queue *queue, void *to, const void *from, size_t bytes) {
    CUstream stream = cuda_queue_of(queue)->stream;
    TRY(card_enter(cuda_queue_of(queue)->card));
    wick_status status = bytes ? CU(cuMemcpyDtoHAsync, to, (CUdeviceptr)from, bytes, stream) : WICK_OK;
    if (!status) status = CU(cuStreamSynchronize, stream);
    cuda_queue_of(queue)->progress_copies = 0;
    card_leave();
    return status;
}

wick_status queue_wait(struct queue *queue) {
    return queue_read(queue, NULL, NULL, 0);
}
