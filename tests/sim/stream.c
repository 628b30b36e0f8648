/* Streams and events. Work waits in its stream until the host, or another stream's work, needs it done. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_QUEUED = 1024 };

/* Work, or else a wait for another stream to reach a position. */
struct entry {
    struct entry *next;
    struct work work;
    long stream, position;
};

static CUstream streams;

CUstream first_stream(void) {
    return streams;
}

CUstream new_stream(CUcontext context, bool blocking) {
    static long made;
    CUstream stream = sim_new("stream", sizeof *stream);
    *stream = (struct CUstream_st){.next = streams, .context = context, .blocking = blocking, .id = ++made};
    return streams = stream;
}

/* A stream that is gone has done all its work. */
static CUstream stream_short_of(long id, long position) {
    CUstream stream = streams;
    while (stream && stream->id != id) stream = stream->next;
    return stream && stream->done < position ? stream : NULL;
}

/* Runs the stream's first entry or, if that waits, the first of the stream that it waits for. */
static void advance(CUstream stream) {
    for (CUstream other; (other = stream_short_of(stream->first->stream, stream->first->position));) stream = other;
    struct entry *entry = stream->first;
    if (entry->work.run) run_guarded(stream->context, &entry->work);
    stream->first = entry->next;
    stream->done++;
    free(entry->work.job);
    free(entry);
}

static void run_until(CUstream stream, long position) {
    while (stream->done < position) advance(stream);
}

static CUresult wait_for(CUstream stream, long position) {
    if (stream->done < position) {
        run_until(stream, position);
        sim_counters.waits++;
        sim_counters.drains += !stream->first;
    }
    return stream->context->fault;
}

CUresult finish_stream(CUstream stream) {
    return wait_for(stream, stream->queued);
}

CUresult finish_context(CUcontext context) {
    /* Skipping streams at random varies the order of those that nothing orders. */
    for (bool busy = true; busy;) {
        busy = false;
        for (CUstream stream = streams; stream; stream = stream->next) {
            if (stream->context != context || !stream->first) continue;
            busy = true;
            if (sim_random() & 1) finish_stream(stream);
        }
    }
    return context->fault;
}

void delete_stream(CUstream stream) {
    run_until(stream, stream->queued);
    CUstream *link = &streams;
    while (*link != stream) link = &(*link)->next;
    *link = stream->next;
    sim_delete(stream);
}

static void append(CUstream stream, struct entry entry) {
    struct entry *copy = sim_alloc(sizeof *copy);
    *copy = entry;
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    run_until(stream, ++stream->queued - (sim_is_eager ? 0 : MOST_QUEUED));
}

/* The null stream and the blocking streams wait for each other. */
static CUresult order_with_null_stream(CUstream stream, const char *call) {
    CUstream null_stream = stream->context->null_stream;
    for (CUstream other = streams; other; other = other->next) {
        if (other->context != stream->context) continue;
        if (!(stream == null_stream ? other->blocking : stream->blocking && other == null_stream)) continue;
        if (other->capture) return spoil_capture(other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, call);
        if (other->first) append(stream, (struct entry){.stream = other->id, .position = other->queued});
    }
    return CUDA_SUCCESS;
}

CUresult resolve_stream(CUstream *stream) {
    if (!*stream || *stream == CU_STREAM_LEGACY) *stream = current_context()->null_stream;
    EXPECT(*stream, "stream");
    if ((*stream)->context == current_context()) return CUDA_SUCCESS;
    return sim_complain(CUDA_ERROR_INVALID_HANDLE, "a stream was used in another context than its own");
}

CUresult sim_submit(CUstream stream, const char *name, void (*run)(void *job), const void *job, size_t bytes) {
    TRY(resolve_stream(&stream));
    if (!stream->capture) TRY(order_with_null_stream(stream, name));
    const struct work work = {name, run, memcpy(sim_alloc(bytes), job, bytes)};
    if (stream->capture) return capture_work(stream, work);
    append(stream, (struct entry){.work = work});
    return CUDA_SUCCESS;
}

CUresult sim_submit_vendor(CUstream stream, const char *name, void (*run)(void *job), const void *job, size_t bytes) {
    sim_counters.vendor_launches++;
    return sim_submit(stream, name, run, job, bytes);
}

/* A host that polls sees the work move on, but never finds it done at the first look. */
static CUresult poll(CUstream stream) {
    if (!stream) return CUDA_SUCCESS;
    advance(stream);
    return CUDA_ERROR_NOT_READY;
}

CUresult cuCtxSynchronize(void) {
    ENTER(CONTEXT_CALL);
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->capture && stream->context == current_context())
            return spoil_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, __func__);
    return finish_context(current_context());
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(CONTEXT_CALL);
    *stream = new_stream(current_context(), !(flags & CU_STREAM_NON_BLOCKING));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER(NEEDS_DRIVER);
    EXPECT(stream, "stream");
    if (stream->capture) return spoil_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, __func__);
    delete_stream(stream);
    return CUDA_SUCCESS;
}

static CUresult prepare_to_wait(CUstream *stream, const char *call) {
    TRY(resolve_stream(stream));
    if ((*stream)->capture) return spoil_capture(*stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, call);
    return order_with_null_stream(*stream, call);
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER(CONTEXT_CALL | NO_CAPTURE);
    TRY(prepare_to_wait(&stream, __func__));
    return finish_stream(stream);
}

CUresult cuStreamQuery(CUstream stream) {
    ENTER(CONTEXT_CALL | NO_CAPTURE);
    TRY(prepare_to_wait(&stream, __func__));
    return poll(stream->first ? stream : NULL);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER(CONTEXT_CALL);
    TRY(resolve_stream(&stream));
    EXPECT(event, "event");
    REQUIRE(flags == 0);
    if (stream->capture || event->capture) return capture_wait(stream, event);
    append(stream, (struct entry){.stream = event->stream, .position = event->position});
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(CONTEXT_CALL);
    REQUIRE(flags < 8);
    *event = sim_new("event", sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(NEEDS_DRIVER);
    EXPECT(event, "event");
    sim_delete(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(CONTEXT_CALL);
    TRY(resolve_stream(&stream));
    EXPECT(event, "event");
    if (stream->capture) return capture_record(stream, event);
    TRY(order_with_null_stream(stream, __func__));
    *event = (struct CUevent_st){.stream = stream->id, .position = stream->queued};
    return CUDA_SUCCESS;
}

static CUresult check_event(CUevent event) {
    EXPECT(event, "event");
    if (event->capture) return sim_complain(CUDA_ERROR_CAPTURED_EVENT, "the host waits for a captured event");
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(CONTEXT_CALL | NO_CAPTURE);
    TRY(check_event(event));
    CUstream stream = stream_short_of(event->stream, event->position);
    return stream ? wait_for(stream, event->position) : CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    ENTER(CONTEXT_CALL | NO_CAPTURE);
    TRY(check_event(event));
    return poll(stream_short_of(event->stream, event->position));
}
