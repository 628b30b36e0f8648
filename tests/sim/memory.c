/* Card memory and pinned memory. Both are host pages between inaccessible ones, so a stray kernel faults. Where the
   processor has protection keys, card pages open only to a thread that is running queued work. */
#include "driver.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <wchar.h>

#define GRANULE (2 * MIB)
#define GUARD (2 * MIB)
#define MOST_POISONED (256 * MIB) /* Ballast that only fills the card should cost the host nothing. */

enum kind { RESERVED, MAPPED, ALLOCATED, PINNED };

/* What cuMemCreate makes. Its handle and each mapping keep it alive. */
struct physical {
    int card, users;
    size_t bytes;
};

struct region {
    char *start;
    size_t bytes;
    enum kind kind;
    bool reachable;
    int card;
    struct physical *physical;
};

static void *reservations, *regions;
static size_t allocated[MOST_CARDS];
static int key = -1;

__attribute__((constructor)) static void make_key(void) {
    key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
}

void open_card_memory(bool open) {
    if (key >= 0) pkey_set(key, open ? 0 : PKEY_DISABLE_ACCESS);
}

void sim_poison(void *address, size_t bytes) {
    wmemset(address, POISON, bytes / sizeof(wchar_t));
}

/* Regions that overlap are equal, which lets a tree find the one at an address. */
static int by_range(const void *left, const void *right) {
    const struct region *a = left, *b = right;
    return (a->start >= b->start + b->bytes) - (a->start + a->bytes <= b->start);
}

static struct region *find(void *const *tree, const void *address, size_t bytes) {
    struct region **found = tfind(&(struct region){.start = (char *)address, .bytes = bytes}, tree, by_range);
    return found ? *found : NULL;
}

static void add(void **tree, struct region region) {
    struct region *copy = sim_new("region", sizeof *copy);
    *copy = region;
    if (!tsearch(copy, tree, by_range)) abort();
}

static void drop(void **tree, struct region *region) {
    tdelete(region, tree, by_range);
    sim_delete(region);
}

bool is_pinned(const void *address) {
    const struct region *region = find(&regions, address, 1);
    return region && region->kind == PINNED;
}

bool is_reachable(const void *address, size_t bytes) {
    for (const char *at = address; at < (const char *)address + bytes;) {
        const struct region *region = find(&regions, at, 1);
        if (!region || !region->reachable) return false;
        at = region->start + region->bytes;
    }
    return true;
}

void sim_touch(const void *address, size_t bytes, const char *what) {
    if (!is_reachable(address, bytes))
        sim_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s, %zu bytes at %p, is not all mapped", what, bytes, address);
}

static char *reserve(void *at, size_t bytes) {
    char *start = mmap(at, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

static void commit(char *start, size_t bytes, bool on_card) {
    if (mprotect(start, bytes, PROT_READ | PROT_WRITE)) abort();
    sim_poison(start, bytes < MOST_POISONED ? bytes : MOST_POISONED);
    if (on_card && key >= 0) pkey_mprotect(start, bytes, PROT_READ | PROT_WRITE, key);
}

/* The bytes end where the guard begins. */
static char *map_block(size_t bytes, bool on_card) {
    const size_t pages = round_up(bytes, PAGE);
    char *base = reserve(NULL, pages + 2 * GUARD);
    if (!base) abort();
    commit(base + GUARD, pages, on_card);
    return base + GUARD + pages - bytes;
}

char *map_guarded(size_t bytes) {
    return map_block(bytes, false);
}

/* The driver packs plain allocations into whole granules. */
static long growth(int card, size_t bytes) {
    return (long)(round_up(allocated[card] + bytes, GRANULE) - round_up(allocated[card], GRANULE));
}

static size_t block_bytes(size_t bytes) {
    return round_up(bytes, 256);
}

static CUresult allocate(void **address, size_t bytes, enum kind kind) {
    const int card = sim_current_card();
    REQUIRE(bytes > 0);
    if (bytes > (size_t)sim_card()->bytes && kind == ALLOCATED) return CUDA_ERROR_OUT_OF_MEMORY;
    if (kind == ALLOCATED) {
        if (!sim_charge(card, growth(card, block_bytes(bytes)))) return CUDA_ERROR_OUT_OF_MEMORY;
        allocated[card] += block_bytes(bytes);
    }
    *address = map_block(block_bytes(bytes), kind == ALLOCATED);
    add(&regions, (struct region){.start = *address, .bytes = bytes, .kind = kind, .reachable = true, .card = card});
    return CUDA_SUCCESS;
}

static CUresult release(const void *address, enum kind kind) {
    struct region *region = find(&regions, address, 1);
    if (!address) return CUDA_SUCCESS;
    REQUIRE(region && region->start == address && region->kind == kind);
    finish_context(current_context());
    const size_t bytes = block_bytes(region->bytes), pages = round_up(bytes, PAGE);
    if (kind == ALLOCATED) {
        allocated[region->card] -= bytes;
        sim_refund(region->card, growth(region->card, bytes));
    }
    munmap(region->start + bytes - pages - GUARD, pages + 2 * GUARD);
    drop(&regions, region);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total) {
    ENTER(CONTEXT_CALL);
    const long left = sim_card()->bytes - sim_taken() - sim_held(sim_current_card());
    *free_bytes = left > 0 ? left : 0;
    *total = sim_card()->bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    ENTER(CONTEXT_CALL | NO_CAPTURE);
    void *memory = NULL;
    TRY(allocate(&memory, bytes, ALLOCATED));
    *address = (CUdeviceptr)memory;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(CONTEXT_CLEANUP | NO_CAPTURE);
    return release(pointer(address), ALLOCATED);
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
    ENTER(CONTEXT_CALL | NO_CAPTURE);
    REQUIRE(flags < 8);
    return allocate(address, bytes, PINNED);
}

CUresult cuMemAllocHost(void **address, size_t bytes) {
    return cuMemHostAlloc(address, bytes, 0);
}

CUresult cuMemFreeHost(void *address) {
    ENTER(CONTEXT_CLEANUP | NO_CAPTURE);
    return release(address, PINNED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned flags) {
    ENTER(CONTEXT_CALL);
    REQUIRE(is_pinned(host) && flags == 0);
    *address = (CUdeviceptr)host;
    return CUDA_SUCCESS;
}

static CUresult check_place(const CUmemAllocationProp *place) {
    if (sim_setting("WICK_SIM_NO_VMM", 0)) return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(place->type == CU_MEM_ALLOCATION_TYPE_PINNED && place->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    return card_of(place->location.id) < 0 ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *place,
                                       CUmemAllocationGranularity_flags option) {
    ENTER(DRIVER_CALL);
    (void)option;
    *bytes = GRANULE;
    return check_place(place);
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    ENTER(DRIVER_CALL);
    (void)hint;
    if (sim_setting("WICK_SIM_NO_VMM", 0)) return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(bytes > 0 && bytes % GRANULE == 0 && alignment <= GRANULE && flags == 0);
    char *base = reserve(NULL, bytes + 2 * GUARD + GRANULE);
    if (!base) return CUDA_ERROR_OUT_OF_MEMORY;
    const size_t slack = round_up((size_t)base, GRANULE) - (size_t)base;
    char *start = base + slack + GUARD;
    if (slack) munmap(base, slack);
    munmap(start + bytes + GUARD, GRANULE - slack);
    add(&reservations, (struct region){.start = start, .bytes = bytes, .kind = RESERVED});
    *address = (CUdeviceptr)start;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
    ENTER(NEEDS_DRIVER);
    struct region *reservation = find(&reservations, pointer(address), 1);
    REQUIRE(reservation && reservation->start == pointer(address) && reservation->bytes == bytes);
    const bool still_mapped = find(&regions, reservation->start, bytes);
    REQUIRE(!still_mapped);
    munmap(reservation->start - GUARD, bytes + 2 * GUARD);
    drop(&reservations, reservation);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *place,
                     unsigned long long flags) {
    ENTER(DRIVER_CALL);
    TRY(check_place(place));
    REQUIRE(bytes > 0 && bytes % GRANULE == 0 && flags == 0);
    const int card = card_of(place->location.id);
    if (bytes > (size_t)sim_card()->bytes || !sim_charge(card, (long)bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    struct physical **owner = sim_new("memory handle", sizeof(void *));
    *owner = sim_alloc(sizeof **owner);
    **owner = (struct physical){.card = card, .users = 1, .bytes = bytes};
    *handle = (CUmemGenericAllocationHandle)owner;
    return CUDA_SUCCESS;
}

static void let_go(struct physical *physical) {
    if (--physical->users) return;
    sim_refund(physical->card, (long)physical->bytes);
    free(physical);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER(NEEDS_DRIVER);
    struct physical **owner = pointer(handle);
    EXPECT(owner, "memory handle");
    let_go(*owner);
    sim_delete(owner);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    ENTER(DRIVER_CALL);
    struct physical **owner = pointer(handle);
    char *start = pointer(address);
    const struct region *reservation = find(&reservations, start, 1);
    EXPECT(owner, "memory handle");
    REQUIRE(address % GRANULE == 0 && bytes == (*owner)->bytes && offset == 0 && flags == 0);
    REQUIRE(reservation && start + bytes <= reservation->start + reservation->bytes);
    const bool already_mapped = find(&regions, start, bytes);
    REQUIRE(!already_mapped);
    (*owner)->users++;
    add(&regions, (struct region){.start = start, .bytes = bytes, .kind = MAPPED, .physical = *owner});
    return CUDA_SUCCESS;
}

static bool is_whole_mappings(const char *start, size_t bytes) {
    const char *at = start;
    while (at < start + bytes) {
        const struct region *region = find(&regions, at, 1);
        if (!region || region->kind != MAPPED || region->start != at) return false;
        at += region->bytes;
    }
    return bytes && at == start + bytes;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access, size_t count) {
    ENTER(DRIVER_CALL);
    REQUIRE(is_whole_mappings(pointer(address), bytes));
    REQUIRE(count == 1 && access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    for (size_t done = 0; done < bytes;) {
        struct region *region = find(&regions, pointer(address + done), 1);
        REQUIRE(card_of(access->location.id) == region->physical->card);
        if (!region->reachable) commit(region->start, region->bytes, true);
        region->reachable = true;
        done += region->bytes;
    }
    return CUDA_SUCCESS;
}

/* This waits for nothing: queued work that needs the pages will fault. */
CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
    ENTER(NEEDS_DRIVER);
    REQUIRE(is_whole_mappings(pointer(address), bytes));
    for (struct region *region; (region = find(&regions, pointer(address), bytes));) {
        let_go(region->physical);
        drop(&regions, region);
    }
    reserve(pointer(address), bytes);
    return CUDA_SUCCESS;
}
