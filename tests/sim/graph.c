/* Stream capture and graphs. Each captured stream is a branch, and each node knows how many nodes of every branch must
   run before it. Nothing else orders a replay. */
#include "driver.h"

#include <pthread.h>
#include <stdlib.h>

struct node {
    struct node *next;
    struct work work;
    struct clock after;
};

struct CUgraph_st {
    long id;
    int users; /* the handles and the queued launches */
    int branches;
    struct node *first[MOST_BRANCHES], *last[MOST_BRANCHES];
    struct clock size;
    CUstream origin;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool spoilt;
};

static void let_go(CUgraph graph) {
    if (--graph->users) return;
    for (int branch = 0; branch < graph->branches; branch++)
        for (struct node *node = graph->first[branch], *next; node; node = next) {
            next = node->next;
            free(node->work.job);
            free(node);
        }
    free(graph);
}

/* A graph and its executables are handles to the same nodes. */
static void *new_handle(const char *kind, CUgraph graph) {
    CUgraph *handle = sim_new(kind, sizeof(void *));
    *handle = graph;
    graph->users++;
    return handle;
}

static CUgraph graph_of(const void *handle) {
    return *(const CUgraph *)handle;
}

static CUresult delete_handle(const char *kind, void *handle) {
    EXPECT(handle, kind);
    let_go(graph_of(handle));
    sim_delete(handle);
    return CUDA_SUCCESS;
}

CUresult spoil_capture(CUstream stream, CUresult status, const char *call) {
    stream->capture->spoilt = true;
    return sim_complain(status, "%s is not allowed here during a capture, and has invalidated it", call);
}

CUresult check_captures(const char *call) {
    for (CUstream stream = first_stream(); stream; stream = stream->next) {
        CUgraph graph = stream->capture;
        if (!graph || graph->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
        if (graph->mode == CU_STREAM_CAPTURE_MODE_GLOBAL || pthread_equal(graph->thread, pthread_self()))
            return spoil_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, call);
    }
    return CUDA_SUCCESS;
}

static CUresult state_of(CUgraph graph) {
    return graph->spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

static CUresult join_capture(CUstream stream, CUgraph graph) {
    REQUIRE(graph->branches < MOST_BRANCHES);
    stream->capture = graph;
    stream->branch = graph->branches++;
    stream->clock = (struct clock){0};
    return CUDA_SUCCESS;
}

CUresult capture_work(CUstream stream, struct work work) {
    CUgraph graph = stream->capture;
    const int branch = stream->branch;
    struct node *node = sim_alloc(sizeof *node);
    *node = (struct node){.work = work, .after = stream->clock};
    *(graph->first[branch] ? &graph->last[branch]->next : &graph->first[branch]) = node;
    graph->last[branch] = node;
    stream->clock.nodes[branch] = ++graph->size.nodes[branch];
    return state_of(graph);
}

CUresult capture_record(CUstream stream, CUevent event) {
    *event = (struct CUevent_st){.capture = stream->capture->id, .clock = stream->clock};
    return state_of(stream->capture);
}

CUresult capture_wait(CUstream stream, CUevent event) {
    if (!event->capture)
        return event->stream && stream->capture
                   ? spoil_capture(stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a wait for uncaptured work")
                   : CUDA_SUCCESS;
    CUstream source = first_stream();
    while (source && !(source->capture && source->capture->id == event->capture)) source = source->next;
    if (!source) return sim_complain(CUDA_ERROR_INVALID_VALUE, "a stream waits for an event of a finished capture");
    if (!stream->capture) TRY(join_capture(stream, source->capture));
    if (stream->capture != source->capture)
        return spoil_capture(stream, CUDA_ERROR_STREAM_CAPTURE_MERGE, "a wait for another capture");
    for (int i = 0; i < MOST_BRANCHES; i++)
        if (event->clock.nodes[i] > stream->clock.nodes[i]) stream->clock.nodes[i] = event->clock.nodes[i];
    return state_of(stream->capture);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    static long begun;
    ENTER(CONTEXT_CALL);
    if (!stream) return sim_complain(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the null stream cannot be captured");
    TRY(resolve_stream(&stream));
    if (stream->capture) return sim_complain(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
    CUgraph graph = sim_alloc(sizeof *graph);
    *graph = (struct CUgraph_st){.id = ++begun, .users = 1, .origin = stream, .mode = mode, .thread = pthread_self()};
    return join_capture(stream, graph);
}

static bool has_reached(const struct clock *now, const struct clock *needed) {
    for (int i = 0; i < MOST_BRANCHES; i++)
        if (now->nodes[i] < needed->nodes[i]) return false;
    return true;
}

/* The capture ends even if this call fails. */
CUresult cuStreamEndCapture(CUstream stream, CUgraph *result) {
    ENTER(CONTEXT_CLEANUP);
    TRY(resolve_stream(&stream));
    CUgraph graph = stream->capture;
    *result = NULL;
    if (!graph) return sim_complain(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    if (graph->origin != stream) return spoil_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, __func__);
    if (graph->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !pthread_equal(graph->thread, pthread_self()))
        return spoil_capture(stream, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, __func__);
    CUresult status = sim_enter(__func__, CONTEXT_CALL);
    sim_leave(&status);
    graph->spoilt |= sim_broken("capture", "run");
    if (!status) status = state_of(graph);
    if (!status && !has_reached(&stream->clock, &graph->size)) {
        status = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
        /* After an injected failure this is only a caller on its way out. */
        if (!sim_counters.injected_failures) sim_say("a capture ended with a stream that was not joined");
    }
    for (CUstream member = first_stream(); member; member = member->next)
        if (member->capture == graph) member->capture = NULL;
    if (!status) *result = new_handle("graph", graph);
    let_go(graph);
    return status;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ENTER(CONTEXT_CLEANUP);
    TRY(resolve_stream(&stream));
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream->capture)
        *status = stream->capture->spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode *nodes, size_t *count) {
    ENTER(DRIVER_CALL);
    EXPECT(handle, "graph");
    size_t found = 0;
    for (int branch = 0; branch < MOST_BRANCHES; branch++)
        for (struct node *node = graph_of(handle)->first[branch]; node; node = node->next) {
            if (nodes && found == *count) return CUDA_SUCCESS;
            if (nodes) nodes[found] = (CUgraphNode)node;
            found++;
        }
    *count = found;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph handle, unsigned long long flags) {
    ENTER(CONTEXT_CALL);
    EXPECT(handle, "graph");
    REQUIRE(flags == 0);
    *executable = new_handle("executable graph", graph_of(handle));
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
    ENTER(NEEDS_DRIVER);
    return delete_handle("graph", handle);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    ENTER(NEEDS_DRIVER);
    return delete_handle("executable graph", executable);
}

/* Branches get random ranks, and the best one that can run does. So some get as far ahead as the edges allow, and
   others as far behind, which is where a missing edge shows. */
static void replay(void *job) {
    CUgraph graph = graph_of(job);
    const struct order ranks = random_order(graph->branches);
    const struct node *next[MOST_BRANCHES];
    struct clock done = {0};
    for (int branch = 0; branch < MOST_BRANCHES; branch++) next[branch] = graph->first[branch];
    for (int rank = 0; rank < graph->branches; rank++) {
        const uint64_t branch = order_at(ranks, rank);
        if (!next[branch] || !has_reached(&done, &next[branch]->after)) continue;
        run_work(&next[branch]->work);
        next[branch] = next[branch]->next;
        done.nodes[branch]++;
        rank = -1;
    }
    let_go(graph);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ENTER(CONTEXT_CALL);
    EXPECT(executable, "executable graph");
    TRY(resolve_stream(&stream));
    if (stream->capture) return spoil_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, __func__);
    graph_of(executable)->users++;
    const CUresult status = sim_submit(stream, a_graph, replay, executable, sizeof(void *));
    graph_of(executable)->users -= status != CUDA_SUCCESS;
    sim_counters.graph_launches += status == CUDA_SUCCESS;
    return status;
}
