#include "program/sweep.h"

#include <string.h>

struct gap {
    size_t start, end;
};

/* The free places, in order. The last has no end. */
struct gaps {
    struct gap *items;
    int count;
};

static void remove_gap(struct gaps *gaps, int place) {
    memmove(gaps->items + place, gaps->items + place + 1, (size_t)(--gaps->count - place) * sizeof *gaps->items);
}

/* From the smallest gap that fits. */
static size_t take(struct gaps *gaps, size_t size) {
    int best = gaps->count - 1;
    for (int i = best - 1; i >= 0; i--) {
        size_t room = gaps->items[i].end - gaps->items[i].start;
        if (room >= size && room < gaps->items[best].end - gaps->items[best].start) best = i;
    }
    size_t offset = gaps->items[best].start;
    gaps->items[best].start += size;
    if (gaps->items[best].start == gaps->items[best].end) remove_gap(gaps, best);
    return offset;
}

static void give_back(struct gaps *gaps, struct gap freed) {
    int place = gaps->count - 1;
    while (place && gaps->items[place - 1].start >= freed.end) place--;
    struct gap *next = &gaps->items[place];
    if (next->start != freed.end) {
        memmove(next + 1, next, (size_t)(gaps->count++ - place) * sizeof *next);
        next->end = freed.end;
    }
    next->start = freed.start;
    if (!place || next[-1].end != next->start) return;
    next[-1].end = next->end;
    remove_gap(gaps, place);
}

/* Those that live longer go below, as on a stack. */
static int by_birth(const void *left, const void *right) {
    const struct buffer *a = left, *b = right;
    return a->first != b->first ? a->first - b->first : a->last != b->last ? b->last - a->last : a->owner - b->owner;
}

static int by_death(const void *left, const void *right) {
    const struct buffer *a = *(struct buffer *const *)left, *b = *(struct buffer *const *)right;
    return a->last != b->last ? a->last - b->last : b->owner - a->owner;
}

wick_status place_in_a_sweep(struct buffer *buffers, int count, size_t *total) {
    struct gaps gaps = {NEW(struct gap, count + 1), 1};
    struct buffer **dying = NEW(struct buffer *, count); // NOLINT(bugprone-sizeof-expression)
    wick_status status = gaps.items && dying ? WICK_OK : failure();
    if (!status) {
        qsort(buffers, (size_t)count, sizeof *buffers, by_birth);
        for (int i = 0; i < count; i++) dying[i] = &buffers[i];
        qsort(dying, (size_t)count, sizeof *dying, by_death); // NOLINT(bugprone-sizeof-expression)
        *gaps.items = (struct gap){0, SIZE_MAX};
        *total = 0;
    }
    for (int born = 0, dead = 0; !status && born < count; born++) {
        for (; dying[dead]->last < buffers[born].first; dead++)
            if (dying[dead]->size)
                give_back(&gaps, (struct gap){dying[dead]->offset, dying[dead]->offset + dying[dead]->size});
        buffers[born].offset = take(&gaps, buffers[born].size);
        *total = MAX(*total, buffers[born].offset + buffers[born].size);
    }
    free(gaps.items);
    free(dying);
    return status;
}
