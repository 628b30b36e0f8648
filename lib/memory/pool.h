/* The pool holds a device's memory. It starts empty, takes pages as blocks need them, and gives them back. */
#pragma once

#include "base/host.h"

enum { POOL_ALIGNMENT = 256 };

/* Where pages come from. The functions record no error: the pool says what it could not get. */
struct page_source {
    void *context;
    size_t page_bytes;

    /* A range of addresses, or NULL. A source without `map` has no virtual memory, and this is then real memory. */
    void *(*reserve)(void *context, size_t bytes);
    void (*unreserve)(void *context, void *at, size_t bytes);

    /* Puts memory behind one page of such a range, or takes it away. */
    bool (*map)(void *context, void *page);
    void (*unmap)(void *context, void *page);

    /* Optional: how many more bytes the device can spare now, and a clause for an out-of-memory message that says how
     * things stand there, such as "the card has 90 MiB free, of which wick leaves 128 MiB to others". */
    size_t (*spare)(void *context);
    void (*describe)(void *context, char *text, size_t text_bytes);
};

enum block_use { BLOCK_MODEL, BLOCK_DATA };

struct pool;

/* `limit` is the most that it may hold; SIZE_MAX for none. All of its functions may be called from any thread. */
struct pool *pool_new(struct page_source source, size_t limit);
void pool_free(struct pool *pool);

/* A block of undefined bytes. With no room, the error is WICK_NO_MEMORY and has the numbers. */
wick_status pool_take(struct pool *pool, size_t bytes, enum block_use use, void **block);

/* How often this thread has found no room in a pool. It tells that shortage from those which asking for less would not
 * cure: of host memory, or of memory for a library's handle. */
unsigned pool_refusals(void);

static inline size_t pool_block_bytes(size_t bytes) {
    return round_up(bytes, POOL_ALIGNMENT);
}

/* The device must have finished with the block. NULL is allowed. Its pages are kept for reuse until a trim. */
void pool_give(struct pool *pool, void *block);
void pool_trim(struct pool *pool);

/* About how many more bytes blocks could have now. */
size_t pool_room(struct pool *pool);

/* What the pool holds for blocks that add up to `bytes`. */
size_t pool_footprint(const struct pool *pool, size_t bytes);

wick_memory_use pool_use(struct pool *pool);
