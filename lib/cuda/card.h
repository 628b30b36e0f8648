/* An open card: its facts, its context and its memory. */
#pragma once

#include "cuda/driver.h"
#include "device/device.h"

struct card {
    wick_device *device;
    CUdevice handle;
    CUcontext context; /* the primary one, which the host program may be using too */

    char name[96];
    int capability; /* 61 for a GTX 1050, 90 for an H100 */
    int multiprocessors;
    int shared_bytes; /* the most for one block; above 48 KiB a kernel must ask with cuFuncSetAttribute */

    size_t headroom;
    struct modules *modules; /* the compiler's */
    struct link *link;       /* with other processes */
};

/* The back end's `open` and `close`. */
wick_status card_open(wick_device *device);
void card_close(wick_device *device);

static inline struct card *card_of(const wick_device *device) {
    return device->state;
}

/* Makes the card's context current, and puts the caller's back. Every entry point of the back end does its work between
 * the two, which may nest. In a forked child card_enter() fails, and then no CUDA function may be called at all. */
wick_status card_enter(const struct card *card);
void card_leave(void);

/* ---- card_memory.c ---- */

/* The pool's way to the card's memory. Call this and the next two inside the context, if there is one. */
struct page_source card_pages(struct card *card);

size_t card_free_bytes(const struct card *card);

/* Fails with WICK_NO_MEMORY: `what` needs about `bytes` outside the pool, and these processes hold the card. */
wick_status card_full(const struct card *card, const char *what, size_t bytes);
