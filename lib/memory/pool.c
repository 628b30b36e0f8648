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
    size_t bytes;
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

struct pool *pool_new(struct page_source source, size_t limit) {
    struct pool *pool = NEW(struct pool, 1);
    if (pool) *pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER, .source = source, .limit = limit};
    return pool;
}

size_t pool_footprint(const struct pool *pool, size_t bytes) {
    return round_up(bytes, pool->source.page_bytes);
}

static bool page_is_used(const struct pool *pool, const struct segment *segment, size_t page) {
    size_t start = page * pool->source.page_bytes;
    for (int i = 0; i < segment->block_count; i++)
        if (segment->blocks[i].start < start + pool->source.page_bytes && segment->blocks[i].end > start) return true;
    return false;
}

/* Gives back pages that no block lies on, until the pool holds no more than `target`. */
static void shrink_to(struct pool *pool, size_t target) {
    size_t page_bytes = pool->source.page_bytes;
    for (int s = 0; s < pool->segment_count; s++) {
        struct segment *segment = &pool->segments[s];
        for (size_t page = 0; segment->mapped && page < segment->bytes / page_bytes && pool->held > target; page++)
            if (segment->mapped[page] && !page_is_used(pool, segment, page)) {
                pool->source.unmap(pool->source.context, segment->base + page * page_bytes);
                segment->mapped[page] = false;
                pool->held -= page_bytes;
            }
    }
}

static void drop_segment(struct pool *pool, struct segment *segment) {
    pool->source.unreserve(pool->source.context, segment->base, segment->bytes);
    if (!segment->mapped) pool->held -= segment->bytes;
    free(segment->mapped);
    free(segment->blocks);
    *segment = pool->segments[--pool->segment_count];
}

static void trim(struct pool *pool) {
    shrink_to(pool, 0);
    for (int s = pool->segment_count - 1; s >= 0; s--)
        if (!pool->segments[s].block_count) drop_segment(pool, &pool->segments[s]);
}

static size_t room_to_grow(const struct pool *pool) {
    size_t spare = pool->source.spare ? pool->source.spare(pool->source.context) : SIZE_MAX;
    return MIN(pool->limit - pool->held, spare);
}

static void note_growth(struct pool *pool, size_t bytes) {
    pool->held += bytes;
    pool->peak = MAX(pool->peak, pool->held);
}

static struct segment *add_segment(struct pool *pool, size_t bytes) {
    const struct page_source *source = &pool->source;
    struct segment segment = {.bytes = pool_footprint(pool, bytes)};
    trim(pool);
    if (segment.bytes > room_to_grow(pool)) return NULL;
    if (source->map) {
        segment.bytes = MAX(segment.bytes, SEGMENT_PAGES * source->page_bytes);
        segment.mapped = NEW(bool, segment.bytes / source->page_bytes);
        if (!segment.mapped) return NULL;
    }
    segment.base = source->reserve(source->context, segment.bytes);
    struct segment *added = segment.base ? APPEND(pool->segments, pool->segment_count) : NULL;
    if (!added) {
        if (segment.base) source->unreserve(source->context, segment.base, segment.bytes);
        free(segment.mapped);
        return NULL;
    }
    if (!source->map) note_growth(pool, segment.bytes);
    *added = segment;
    return added;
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

static bool map_block(struct pool *pool, struct segment *segment, struct block block) {
    size_t page_bytes = pool->source.page_bytes, first = block.start / page_bytes, missing = 0;
    size_t end = segment->mapped ? divide_up(block.end, page_bytes) : first;
    for (size_t page = first; page < end; page++) missing += segment->mapped[page] ? 0 : page_bytes;
    if (!missing) return true;

    /* Idle pages are traded for the new ones, so the pool never holds more than was once in use together. */
    shrink_to(pool, pool->held - MIN(missing, pool->held));
    if (missing > room_to_grow(pool)) return false;
    for (size_t page = first; page < end; page++) {
        if (segment->mapped[page]) continue;
        if (!pool->source.map(pool->source.context, segment->base + page * page_bytes)) return false;
        segment->mapped[page] = true;
        note_growth(pool, page_bytes);
    }
    return true;
}

static void remove_block(struct pool *pool, struct segment *segment, int place) {
    struct block *block = &segment->blocks[place];
    pool->in_use[block->use] -= block->end - block->start;
    memmove(block, block + 1, (size_t)(--segment->block_count - place) * sizeof *block);
}

static void *take(struct pool *pool, size_t bytes, enum block_use use) {
    struct segment *segment = NULL;
    int gap = -1;
    for (int s = 0; s < pool->segment_count && gap < 0; s++) {
        segment = &pool->segments[s];
        gap = find_gap(pool, segment, bytes);
    }
    if (gap < 0) {
        segment = add_segment(pool, bytes);
        gap = 0;
    }
    if (!segment || !APPEND(segment->blocks, segment->block_count)) return NULL;

    struct block *block = &segment->blocks[gap];
    memmove(block + 1, block, (size_t)(segment->block_count - 1 - gap) * sizeof *block);
    *block = (struct block){gap_start(segment, gap), gap_start(segment, gap) + bytes, use};
    pool->in_use[use] += bytes;
    if (!map_block(pool, segment, *block)) {
        remove_block(pool, segment, gap);
        return NULL;
    }
    pool->peak_without_data = MAX(pool->peak_without_data, pool_footprint(pool, pool->in_use[BLOCK_MODEL]));
    return segment->base + block->start;
}

static wick_status refuse(const struct pool *pool, size_t bytes) {
    char state[MESSAGE_BYTES / 2] = "the system has no more to give";
    if (bytes > pool->limit - pool->held)
        snprintf(state, sizeof state, "the memory limit is %s", bytes_phrase(pool->limit).text);
    else if (pool->source.describe)
        pool->source.describe(pool->source.context, state, sizeof state);
    return fail(WICK_NO_MEMORY, "%s more is needed, wick holds %s, and %s", bytes_phrase(bytes).text,
                bytes_phrase(pool->held).text, state);
}

wick_status pool_take(struct pool *pool, size_t bytes, enum block_use use, void **block) {
    bytes = round_up(MAX(MIN(bytes, SIZE_MAX / 2), 1), POOL_ALIGNMENT);
    pthread_mutex_lock(&pool->lock);
    *block = take(pool, bytes, use);
    if (!*block) trim(pool);
    wick_status status = *block ? WICK_OK : refuse(pool, pool_footprint(pool, bytes));
    pthread_mutex_unlock(&pool->lock);
    return status;
}

void pool_give(struct pool *pool, void *block) {
    pthread_mutex_lock(&pool->lock);
    for (int s = 0; s < pool->segment_count; s++)
        for (int i = 0; i < pool->segments[s].block_count; i++)
            if (pool->segments[s].base + pool->segments[s].blocks[i].start == block)
                remove_block(pool, &pool->segments[s], i);
    pthread_mutex_unlock(&pool->lock);
}

void pool_trim(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    trim(pool);
    pthread_mutex_unlock(&pool->lock);
}

size_t pool_room(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    size_t idle = pool->held - pool->in_use[BLOCK_MODEL] - pool->in_use[BLOCK_DATA];
    size_t room = idle + room_to_grow(pool) / pool->source.page_bytes * pool->source.page_bytes;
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
    trim(pool);
    free(pool->segments);
    free(pool);
}
