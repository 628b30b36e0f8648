#include "cuda/link.h"
#include "base/os.h"
#include "base/random.h"
#include "cuda/library.h"
#include "cuda/step.h"

#include <string.h>

enum {
    NCCL_BYTES = 584 << 20, /* what it took on an H100; the real figure is known only once it has started */
    RELAY_BYTES = 8 << 20,
};

/* ---- NCCL. Its header is not in every toolkit. ---- */

enum { NCCL_SUM = 0, NCCL_FLOAT = 7, NCCL_DOUBLE = 8 };

struct nccl_id {
    char bytes[128];
};

static struct {
    const char *(*GetErrorString)(int result);
    int (*GetUniqueId)(struct nccl_id *id);
    int (*CommInitRank)(void **comm, int count, struct nccl_id id, int rank);
    int (*CommAbort)(void *comm);
    int (*AllReduce)(const void *from, void *to, size_t count, int type, int op, void *comm, CUstream stream);
} nccl;

#define NCCL(function, ...) nccl_status(nccl.function(__VA_ARGS__), #function)

static wick_status nccl_status(int result, const char *function) {
    if (!result) return WICK_OK;
    return fail(WICK_DEVICE_ERROR, "nccl%s failed: %s; NCCL_DEBUG=WARN says more, and WICK_NCCL=off uses MPI instead",
                function, nccl.GetErrorString(result));
}

static wick_status load_nccl(struct library *library) {
    static const char *const names[] = {"ncclGetErrorString", "ncclGetUniqueId", "ncclCommInitRank", "ncclCommAbort",
                                        "ncclAllReduce"};
    TRY(library_open(library, "libnccl", 2));
    return library_bind(library, names, COUNT_OF(names), &nccl);
}

static struct library nccl_library = {"NCCL", .load = load_nccl};

/* Unlike ncclCommDestroy, this needs no other process, and ends kernels that are waiting for one. But it does wait
 * until no graph holds them. */
static void stop_nccl(void *untyped) {
    struct link *link = untyped;
    struct ranks *ranks = link->card->device->ranks;
    if (ranks->link == link) ranks->abandon = NULL;
    if (!link->nccl || card_enter(link->card)) return;
    for (struct step *step = link->steps; step; step = step->exchanges.next) forget_graphs(step);
    nccl.CommAbort(link->nccl);
    link->nccl = NULL;
    card_leave();
}

/* From here on, this card may wait for the others. A process can have several links, but uses one at a time. */
static void depend_on_others(struct link *link) {
    link->card->device->ranks->abandon = stop_nccl;
    link->card->device->ranks->link = link;
}

/* NCCL connects, and takes its buffers, when it is first used. Small and large sums may go different ways. */
static wick_status warm_up(struct link *link) {
    CUdeviceptr values = 0;
    TRY(CU(cuMemAlloc, &values, RELAY_BYTES));
    wick_status status = CU(cuMemsetD8Async, values, 0, RELAY_BYTES, NULL);
    for (size_t count = 2; !status && count <= RELAY_BYTES / sizeof(float); count *= 32)
        status = link_add(link, (void *)values, count, false, NULL);
    if (!status) status = CU(cuStreamSynchronize, NULL);
    if (!status) driver.cuMemFree(values); /* which would wait for a kernel that never ends */
    return status;
}

static wick_status start_nccl(struct link *link, struct ranks *ranks) {
    struct nccl_id id = {""};
    TRY(ranks_meet(ranks, (struct ballot){OPENING, .status = ranks->rank ? WICK_OK : NCCL(GetUniqueId, &id)}));
    TRY(ranks_tell(ranks, 0, &id, sizeof id));
    depend_on_others(link);
    if (NCCL(CommInitRank, &link->nccl, ranks->count, id, ranks->rank) || warm_up(link))
        return fail(WICK_DEVICE_ERROR, "%s", wick_error());
    return WICK_OK;
}

/* ---- Choosing ---- */

enum obstacle { NONE, NO_ROOM, NOT_LOADED, SHARED_CARD, TURNED_OFF };

static const char *const carriers[] = {[NONE] = "NCCL",
                                       [NO_ROOM] = "MPI, as there is too little memory for NCCL's buffers",
                                       [NOT_LOADED] = "MPI, as libnccl.so.2 cannot be loaded",
                                       [SHARED_CARD] = "MPI, as some share a card",
                                       [TURNED_OFF] = "MPI, as WICK_NCCL is off"};

static wick_status find_shared_card(const struct card *card, struct ranks *ranks, int64_t *obstacle) {
    char bus[32];
    TRY(CU(cuDeviceGetPCIBusId, bus, sizeof bus, card->handle));
    int64_t own = (int64_t)random_key((uint64_t)ranks->machine, bus);
    TRY(ranks_meet(ranks, (struct ballot){OPENING, .values = {own}}));
    for (int rank = 0; rank < ranks->rank; rank++)
        if (ranks->ballots[rank].values[0] == own) *obstacle = MAX(*obstacle, SHARED_CARD);
    return ranks_most(ranks, OPENING, obstacle, 1);
}

/* NCCL may have at most half of what wick may, so that it does not crowd out the model that it is there for. */
static wick_status try_nccl(struct link *link, struct ranks *ranks, int64_t *obstacle) {
    struct card *card = link->card;
    size_t free_before = card_free_bytes(card);
    size_t allowed = MIN(memory_limit(card->device), free_before - MIN(card->headroom, free_before)) / 2;
    *obstacle = allowed < NCCL_BYTES ? NO_ROOM : library_need(&nccl_library) ? NOT_LOADED : NONE;
    TRY(ranks_most(ranks, OPENING, obstacle, 1));
    if (*obstacle) return WICK_OK;

    TRY(start_nccl(link, ranks));
    size_t taken = free_before - MIN(card_free_bytes(card), free_before);
    *obstacle = taken > allowed ? NO_ROOM : NONE;
    TRY(ranks_most(ranks, OPENING, obstacle, 1));
    if (*obstacle) stop_nccl(link);
    card->device->carrier_bytes = *obstacle ? 0 : taken;
    return WICK_OK;
}

static wick_status choose_carrier(struct link *link) {
    wick_device *device = link->card->device;
    const char *setting = os_variable("WICK_NCCL");
    int64_t obstacle = setting && strcmp(setting, "off") == 0 ? TURNED_OFF : NONE;
    TRY(find_shared_card(link->card, device->ranks, &obstacle));
    if (!obstacle) TRY(try_nccl(link, device->ranks, &obstacle));
    device->carrier = carriers[obstacle];
    return obstacle ? CU(cuMemHostAlloc, &link->relay, RELAY_BYTES, 0) : WICK_OK;
}

wick_status link_open(wick_device *device) {
    struct card *card = card_of(device);
    card->link = NEW(struct link, 1);
    if (!card->link) return failure();
    card->link->card = card;
    TRY(card_enter(card));
    wick_status status = choose_carrier(card->link);
    card_leave();
    return status;
}

void link_close(struct link *link) {
    if (!link) return;
    stop_nccl(link);
    if (link->relay) driver.cuMemFreeHost(link->relay);
}

/* ---- Adding ---- */

/* A copy can fail, so each piece has a meeting of its own. */
static wick_status relay(struct link *link, CUdeviceptr at, size_t bytes, bool doubles, CUstream stream) {
    struct ranks *ranks = link->card->device->ranks;
    TRY(CU(cuMemcpyDtoHAsync, link->relay, at, bytes, stream));
    TRY(CU(cuStreamSynchronize, stream));
    TRY(ranks_meet(ranks, (struct ballot){.topic = EXCHANGING}));
    TRY(ranks_add(ranks, link->relay, bytes / (doubles ? sizeof(double) : sizeof(float)), doubles));
    TRY(CU(cuMemcpyHtoDAsync, at, link->relay, bytes, stream));
    return CU(cuStreamSynchronize, stream);
}

wick_status link_add(struct link *link, void *values, size_t count, bool doubles, CUstream stream) {
    if (link->nccl) {
        depend_on_others(link);
        return NCCL(AllReduce, values, values, count, doubles ? NCCL_DOUBLE : NCCL_FLOAT, NCCL_SUM, link->nccl, stream);
    }
    size_t bytes = count * (doubles ? sizeof(double) : sizeof(float));
    for (size_t done = 0; done < bytes; done += RELAY_BYTES)
        TRY(relay(link, (CUdeviceptr)values + done, MIN(bytes - done, RELAY_BYTES), doubles, stream));
    return WICK_OK;
}
