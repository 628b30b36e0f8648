/* Addresses are cheap and pages are not. So the pool reserves wide segments of addresses, places blocks in the first
 * gap that fits, and maps only the pages under them. Gaps merge by themselves, as they are just what lies between
 * blocks, and a gap that nothing fits costs no memory, as its pages can be traded for others. */
#include "memory/pool.h"
#include "base/host.h"

#include <pthread.h>
#include <string.h>

enum { SEGMENT_PAGES = 64 };

struct block {
    size_t start, end;
    enum block_use use;
};

struct segment {
    char *base;
    size_t bytes, held;
    bool *mapped;         /* for each page; NULL if the source has no virtual memory, and all of it is real */
    struct block *blocks; /* in the order of their addresses */
    int block_count;
};

struct pool {
    pthread_mutex_t lock;
    struct page_source source;
    size_t limit;
    struct segment *segments;
    int segment_count;
    size_t in_use[2]; /* by block_use */
    size_t held, peak, peak_without_data;
};

static _Thread_local unsigned refusals;

struct pool *pool_new(struct page_source source, size_t limit) {
    struct pool *pool = NEW(struct pool, 1);
    if (pool) *pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER, .source = source, .limit = limit};
    return pool;
}

size_t pool_footprint(const struct pool *pool, size_t bytes) {
    return round_up(bytes, pool->source.page_bytes);
}

static bool page_is_idle(const struct pool *pool, const struct segment *segment, size_t page) {
    size_t start = page * pool->source.page_bytes, end = start + pool->source.page_bytes;
    bool idle = segment->mapped[page];
    for (int i = 0; idle && i < segment->block_count; i++)
        idle = segment->blocks[i].start >= end || segment->blocks[i].end <= start;
    return idle;
}

static size_t mappable_pages(const struct pool *pool, const struct segment *segment) {
    return segment->mapped ? segment->bytes / pool->source.page_bytes : 0;
}

/* What a trim would give back. */
static size_t idle_bytes(const struct pool *pool) {
    size_t idle = 0;
    for (int s = 0; s < pool->segment_count; s++) {
        const struct segment *segment = &pool->segments[s];
        if (!segment->mapped && !segment->block_count) idle += segment->held;
        for (size_t page = 0; page < mappable_pages(pool, segment); page++)
            if (page_is_idle(pool, segment, page)) idle += pool->source.page_bytes;
    }
    return idle;
}

static void drop_segment(struct pool *pool, struct segment *segment) {
    pool->source.unreserve(pool->source.context, segment->base, segment->bytes);
    pool->held -= segment->held;
    free(segment->mapped);
    free(segment->blocks);
    *segment = pool->segments[--pool->segment_count];
}

/* Gives back idle memory until the pool holds no more than `target`, and the addresses that leaves bare. That may move
 * the segments. */
static void shrink_to(struct pool *pool, size_t target) {
    size_t page_bytes = pool->source.page_bytes;
    for (int s = pool->segment_count - 1; s >= 0; s--) {
        struct segment *segment = &pool->segments[s];
        for (size_t page = 0; page < mappable_pages(pool, segment) && pool->held > target; page++)
            if (page_is_idle(pool, segment, page)) {
                pool->source.unmap(pool->source.context, segment->base + page * page_bytes);
                segment->mapped[page] = false;
                segment->held -= page_bytes;
                pool->held -= page_bytes;
            }
        if (!segment->block_count && (!segment->held || pool->held > target)) drop_segment(pool, segment);
    }
}

static size_t room_to_grow(const struct pool *pool) {
    size_t spare = pool->source.spare ? pool->source.spare(pool->source.context) : SIZE_MAX;
    return MIN(pool->limit - pool->held, spare);
}

static void note_growth(struct pool *pool, struct segment *segment, size_t bytes) {
    segment->held += bytes;
    pool->held += bytes;
    pool->peak = MAX(pool->peak, pool->held);
}

static wick_status refuse(const struct pool *pool, size_t growth) {
    char state[MESSAGE_BYTES / 2] = "the system has no more to give";
    if (growth > pool->limit - pool->held)
        snprintf(state, sizeof state, "the memory limit is %s, which leaves %s free (WICK_MEMORY_LIMIT)",
                 bytes_phrase(pool->limit).text, bytes_phrase(pool->limit - pool->held).text);
    else if (pool->source.describe)
        pool->source.describe(pool->source.context, state, sizeof state);
    refusals++;
    return fail(WICK_NO_MEMORY, "%s more is needed, wick holds %s, and %s", bytes_phrase(growth).text,
                bytes_phrase(pool->held).text, state);
}

/* Idle memory is traded for the new, so the pool never holds more than was once in use together. A trade takes nothing
 * from other processes, and is allowed even when they have eaten into the headroom. */
static wick_status trade_for(struct pool *pool, size_t bytes) {
    size_t traded = MIN(idle_bytes(pool), bytes);
    if (bytes > traded && bytes - traded > room_to_grow(pool)) return refuse(pool, bytes - traded);
    shrink_to(pool, pool->held - traded);
    return WICK_OK;
}

/* Adds an empty one at the end. */
static wick_status add_segment(struct pool *pool, size_t bytes) {
    const struct page_source *source = &pool->source;
    size_t least = source->map ? SEGMENT_PAGES * source->page_bytes : 0;
    struct segment segment = {.bytes = MAX(bytes, least)};
    if (!source->map) TRY(trade_for(pool, bytes));
    segment.base = source->reserve(source->context, segment.bytes);
    if (!segment.base) return refuse(pool, bytes);

    if (source->map) segment.mapped = NEW(bool, segment.bytes / source->page_bytes);
    struct segment *added = segment.mapped || !source->map ? APPEND(pool->segments, pool->segment_count) : NULL;
    if (!added) {
        source->unreserve(source->context, segment.base, segment.bytes);
        free(segment.mapped);
        return failure();
    }
    *added = segment;
    if (!source->map) note_growth(pool, added, bytes);
    return WICK_OK;
}

static size_t gap_start(const struct segment *segment, int gap) {
    return gap ? segment->blocks[gap - 1].end : 0;
}

/* The first gap that fits, as the number of blocks before it, or -1. */
static int find_gap(const struct pool *pool, const struct segment *segment, size_t bytes) {
    /* Without virtual memory a small block would hold on to all of a large segment, so it is kept out. */
    if (!segment->mapped && pool_footprint(pool, bytes) != segment->bytes) return -1;
    for (int gap = 0; gap <= segment->block_count; gap++) {
        size_t end = gap < segment->block_count ? segment->blocks[gap].start : segment->bytes;
        if (end - gap_start(segment, gap) >= bytes) return gap;
    }
    return -1;
}

/* The address must be in one. */
static struct segment *segment_at(const struct pool *pool, const char *at) {
    struct segment *segment = pool->segments;
    while ((uintptr_t)at - (uintptr_t)segment->base >= segment->bytes) segment++;
    return segment;
}

/* Finds the block its addresses. */
static wick_status add_block(struct pool *pool, size_t bytes, enum block_use use, char **at) {
    int s = 0;
    while (s < pool->segment_count && find_gap(pool, &pool->segments[s], bytes) < 0) s++;
    if (s == pool->segment_count) {
        TRY(add_segment(pool, pool_footprint(pool, bytes)));
        s = pool->segment_count - 1;
    }
    struct segment *segment = &pool->segments[s];
    int gap = find_gap(pool, segment, bytes);
    if (!APPEND(segment->blocks, segment->block_count)) return failure();

    struct block *block = &segment->blocks[gap];
    memmove(block + 1, block, (size_t)(segment->block_count - 1 - gap) * sizeof *block);
    *block = (struct block){gap_start(segment, gap), gap_start(segment, gap) + bytes, use};
    pool->in_use[use] += bytes;
    *at = segment->base + block->start;
    return WICK_OK;
}

static void remove_block(struct pool *pool, const char *at) {
    struct segment *segment = segment_at(pool, at);
    struct block *block = segment->blocks;
    while (segment->base + block->start != at) block++;
    pool->in_use[block->use] -= block->end - block->start;
    memmove(block, block + 1, (size_t)(segment->blocks + --segment->block_count - block) * sizeof *block);
}

/* Puts memory behind the block's addresses. */
static wick_status map_block(struct pool *pool, const char *at, size_t bytes) {
    struct segment *segment = segment_at(pool, at);
    size_t page_bytes = pool->source.page_bytes, start = (size_t)(at - segment->base), missing = 0;
    size_t first = start / page_bytes, end = divide_up(start + bytes, page_bytes);
    for (size_t page = first; page < end; page++) missing += segment->mapped[page] ? 0 : page_bytes;
    if (!missing) return WICK_OK;

    TRY(trade_for(pool, missing));
    segment = segment_at(pool, at);
    for (size_t page = first; page < end; page++) {
        if (segment->mapped[page]) continue;
        if (!pool->source.map(pool->source.context, segment->base + page * page_bytes)) return refuse(pool, missing);
        segment->mapped[page] = true;
        note_growth(pool, segment, page_bytes);
        missing -= page_bytes;
    }
    return WICK_OK;
}

static wick_status take(struct pool *pool, size_t bytes, enum block_use use, void **block) {
    char *at = NULL;
    TRY(add_block(pool, bytes, use, &at));
    if (pool->source.map && map_block(pool, at, bytes)) {
        remove_block(pool, at);
        return failure();
    }
    pool->peak_without_data = MAX(pool->peak_without_data, pool_footprint(pool, pool->in_use[BLOCK_MODEL]));
    *block = at;
    return WICK_OK;
}

wick_status pool_take(struct pool *pool, size_t bytes, enum block_use use, void **block) {
    *block = NULL;
    pthread_mutex_lock(&pool->lock);
    size_t held = pool->held;
    wick_status status = take(pool, pool_block_bytes(MAX(MIN(bytes, SIZE_MAX / 2), 1)), use, block);
    if (status) shrink_to(pool, held);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

unsigned pool_refusals(void) {
    return refusals;
}

void pool_give(struct pool *pool, void *block) {
    if (!block) return;
    pthread_mutex_lock(&pool->lock);
    remove_block(pool, block);
    pthread_mutex_unlock(&pool->lock);
}

void pool_trim(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    shrink_to(pool, 0);
    pthread_mutex_unlock(&pool->lock);
}

size_t pool_room(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    size_t unused = pool->held - pool->in_use[BLOCK_MODEL] - pool->in_use[BLOCK_DATA];
    size_t room = unused + MIN(room_to_grow(pool), SIZE_MAX / 2) / pool->source.page_bytes * pool->source.page_bytes;
    pthread_mutex_unlock(&pool->lock);
    return room;
}

wick_memory_use pool_use(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    wick_memory_use use = {pool->in_use[BLOCK_MODEL] + pool->in_use[BLOCK_DATA], pool->held, pool->peak,
                           pool->peak_without_data};
    pthread_mutex_unlock(&pool->lock);
    return use;
}

void pool_free(struct pool *pool) {
    if (!pool) return;
    for (int s = 0; s < pool->segment_count; s++) pool->segments[s].block_count = 0;
    shrink_to(pool, 0);
    free(pool->segments);
    free(pool);
}
