/* NVML's stand-in: what a card holds, and for whom. Its header is not in every toolkit, so the types are spelt out. */
#include "sim.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, UNINITIALIZED = 1, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9 };

struct process {
    unsigned pid;
    unsigned long long bytes;
    unsigned instances[2];
};

struct memory {
    unsigned long long total, free, used;
};

static const char cards[MOST_CARDS]; /* A card's handle is the address of its byte. */
static int users;

int nvmlInit_v2(void) {
    SIM_ENTER(0, UNINITIALIZED);
    if (sim_setting("WICK_SIM_NO_NVML", 0) || sim_setting("WICK_SIM_STUB", 0)) return DRIVER_NOT_LOADED;
    users++;
    sim_counters.live_objects++;
    return SUCCESS;
}

int nvmlShutdown(void) {
    SIM_ENTER(0, UNINITIALIZED);
    if (!users) return UNINITIALIZED;
    users--;
    sim_counters.live_objects--;
    return SUCCESS;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, const char **card) {
    SIM_ENTER(0, UNINITIALIZED);
    if (!users) return UNINITIALIZED;
    const char *colon = strchr(id, ':');
    const long bus = colon ? strtol(colon + 1, NULL, 16) : 0;
    if (bus < 1 || bus > MOST_CARDS || bus > sim_setting("WICK_SIM_CARDS", 1)) return NOT_FOUND;
    *card = &cards[bus - 1];
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(const char *card, struct memory *memory) {
    SIM_ENTER(0, UNINITIALIZED);
    if (!users) return UNINITIALIZED;
    const long total = sim_card()->bytes, used = sim_taken() + sim_held((int)(card - cards));
    *memory = (struct memory){total, used < total ? total - used : 0, used < total ? used : total};
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const char *card, unsigned *count, struct process *list) {
    SIM_ENTER(0, UNINITIALIZED);
    if (!users) return UNINITIALIZED;
    const struct process all[] = {{.pid = WICK_SIM_OTHER_PID, .bytes = sim_taken()},
                                  {.pid = getpid(), .bytes = sim_held((int)(card - cards))}};
    const unsigned room = *count;
    *count = 0;
    for (int i = 0; i < COUNT(all); i++)
        if (all[i].bytes && (*count)++ < room) list[*count - 1] = all[i];
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(const char *card, unsigned *count, struct process *list) {
    (void)card, (void)list;
    *count = 0;
    return SUCCESS;
}
