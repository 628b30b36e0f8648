/* The pool, over a source that hands out addresses with nothing behind them and keeps account of them. */
#include "support.h"

#include "base/random.h"
#include "memory/pool.h"

#include <string.h>

enum { PAGE = 4096, PAGES = 1 << 14, LIMIT = 100 * PAGE };

enum page_state { UNUSED, RESERVED, REAL };

static struct fake {
    bool is_virtual;
    unsigned char pages[PAGES];
    size_t real_bytes, spare;
    int requests, failing_request;
} fake;

static size_t page_of(const void *at) {
    return (uintptr_t)at / PAGE;
}

static void change_pages(const void *at, size_t bytes, enum page_state from, enum page_state to) {
    assert_int_equal((uintptr_t)at % PAGE + bytes % PAGE, 0);
    for (size_t page = page_of(at); page < page_of(at) + bytes / PAGE; page++) {
        assert_int_equal(fake.pages[page], from);
        fake.pages[page] = (unsigned char)to;
    }
    fake.real_bytes += to == REAL ? bytes : 0;
    fake.real_bytes -= from == REAL ? bytes : 0;
    assert_true(fake.real_bytes <= LIMIT);
}

static void *reserve(void *context, size_t bytes) {
    (void)context;
    if (++fake.requests == fake.failing_request) return NULL;
    for (size_t page = 1, run = 0; page < PAGES; page++) {
        run = fake.pages[page] == UNUSED ? run + PAGE : 0;
        if (run < bytes) continue;
        void *at = (void *)((page + 1) * PAGE - bytes);
        change_pages(at, bytes, UNUSED, fake.is_virtual ? RESERVED : REAL);
        return at;
    }
    return NULL;
}

static void unreserve(void *context, void *at, size_t bytes) {
    (void)context;
    change_pages(at, bytes, fake.is_virtual ? RESERVED : REAL, UNUSED);
}

static bool map(void *context, void *page) {
    (void)context;
    if (++fake.requests == fake.failing_request) return false;
    change_pages(page, PAGE, RESERVED, REAL);
    return true;
}

static void unmap(void *context, void *page) {
    (void)context;
    change_pages(page, PAGE, REAL, RESERVED);
}

static size_t spare(void *context) {
    (void)context;
    return fake.spare;
}

static int open_pool(void **state) {
    fake = (struct fake){.is_virtual = fake.is_virtual, .spare = SIZE_MAX};
    struct page_source source = {NULL, PAGE, reserve, unreserve, fake.is_virtual ? map : NULL, unmap, spare, NULL};
    *state = pool_new(source, LIMIT);
    return !*state;
}

static int close_pool(void **state) {
    pool_free(*state);
    for (int page = 0; page < PAGES; page++) assert_int_equal(fake.pages[page], UNUSED);
    return 0;
}

static char *take(struct pool *pool, size_t bytes) {
    void *block;
    assert_ok(pool_take(pool, bytes, BLOCK_MODEL, &block));
    return block;
}

/* ---- Random orders, against a list of the blocks ---- */

enum { SLOTS = 12 };

struct slot {
    void *at;
    size_t bytes;
};

/* Gives the bytes of the pages that blocks lie on. */
static size_t check_blocks(struct pool *pool, const struct slot *slots) {
    static bool needed[PAGES];
    size_t in_use = 0, needed_bytes = 0;
    memset(needed, 0, sizeof needed);
    for (const struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        uintptr_t start = (uintptr_t)slot->at, end = start + slot->bytes;
        if (!start) continue;
        assert_int_equal(start % POOL_ALIGNMENT, 0);
        for (const struct slot *other = slots; other < slot; other++)
            assert_true(!other->at || (uintptr_t)other->at >= end || (uintptr_t)other->at + other->bytes <= start);
        for (size_t page = start / PAGE; page < divide_up(end, PAGE); page++) {
            assert_int_equal(fake.pages[page], REAL);
            needed_bytes += needed[page] ? 0 : PAGE;
            needed[page] = true;
        }
        in_use += pool_block_bytes(slot->bytes);
    }
    assert_int_equal(pool_use(pool).in_use, in_use);
    assert_int_equal(pool_use(pool).held, fake.real_bytes);
    return needed_bytes;
}

static void take_and_give_at_random(struct pool *pool, uint64_t key, bool source_fails) {
    struct slot slots[SLOTS] = {0};
    size_t needed = 0, most_needed = 0;
    int refusals = 0;
    for (uint64_t turn = 0; turn < 4000; turn++) {
        uint64_t draw = random_bits(key, turn);
        struct slot *slot = &slots[random_below(draw, 0, SLOTS)];
        fake.failing_request = source_fails ? fake.requests + 1 + random_below(draw, 1, 40) : 0;
        if (slot->at) {
            pool_give(pool, slot->at);
            slot->at = NULL;
        } else {
            slot->bytes = 1 + (size_t)random_below(draw, 2, random_below(draw, 3, 2) ? 70 * PAGE : PAGE);
            refusals += pool_take(pool, slot->bytes, (enum block_use)(turn % 2), &slot->at) == WICK_NO_MEMORY;
            /* Gaps cost nothing, so what is refused would not have fitted, give or take the page at each end. */
            assert_true(slot->at || source_fails || needed + slot->bytes + 2 * PAGE > LIMIT);
        }
        bool trims = !random_below(draw, 4, 20);
        if (trims) pool_trim(pool);
        needed = check_blocks(pool, slots);
        most_needed = MAX(most_needed, needed);
        assert_true(fake.real_bytes <= (trims ? needed : most_needed));
    }
    assert_in_range(refusals, 50, 1500);
}

static void random_orders_keep_every_promise(void **state) {
    take_and_give_at_random(*state, 1, false);
}

static void so_they_do_when_the_source_fails(void **state) {
    take_and_give_at_random(*state, 2, true);
}

/* ---- Particular cases ---- */

static void take_60_free_it_keep_1_take_70(void **state) {
    pool_give(*state, take(*state, 60 * PAGE));
    take(*state, PAGE);
    take(*state, 70 * PAGE);
    assert_int_equal(pool_use(*state).peak, 71 * PAGE);
}

static void neighbouring_gaps_merge(void **state) {
    char *blocks[4];
    for (int i = 0; i < 4; i++) blocks[i] = take(*state, PAGE / 4);
    int requests = fake.requests;
    pool_give(*state, blocks[0]);
    pool_give(*state, blocks[2]);
    pool_give(*state, blocks[1]);
    assert_ptr_equal(take(*state, 3 * PAGE / 4), blocks[0]);
    assert_int_equal(fake.requests, requests);
}

static void a_refusal_has_the_numbers_and_changes_nothing(void **state) {
    void *block;
    take(*state, 40 * PAGE);
    pool_give(*state, take(*state, 10 * PAGE));
    unsigned refusals = pool_refusals();
    assert_refused(pool_take(*state, 61 * PAGE, BLOCK_MODEL, &block), "204 KiB more is needed", "holds 200 KiB",
                   "limit is 400 KiB", "200 KiB free");
    assert_refused(pool_take(*state, SIZE_MAX, BLOCK_MODEL, &block), "EiB more is needed");
    assert_int_equal(pool_refusals(), refusals + 2);
    assert_int_equal(pool_use(*state).held, 50 * PAGE);
    assert_int_equal(pool_room(*state), 60 * PAGE);
}

static void pages_are_traded_when_the_device_has_none_to_spare(void **state) {
    void *block;
    char *first = take(*state, 10 * PAGE);
    take(*state, PAGE);
    char *second = take(*state, 10 * PAGE);
    take(*state, PAGE);
    pool_give(*state, first);
    pool_give(*state, second);
    fake.spare = 0;
    assert_refused(pool_take(*state, 21 * PAGE, BLOCK_MODEL, &block), "4 KiB more is needed");
    take(*state, 20 * PAGE);
    assert_int_equal(pool_use(*state).peak, 22 * PAGE);
}

#define POOL_TEST(test) cmocka_unit_test_setup_teardown(test, open_pool, close_pool)

int main(void) {
    const struct CMUnitTest tests[] = {
        POOL_TEST(random_orders_keep_every_promise),
        POOL_TEST(so_they_do_when_the_source_fails),
        POOL_TEST(take_60_free_it_keep_1_take_70),
        POOL_TEST(neighbouring_gaps_merge),
        POOL_TEST(a_refusal_has_the_numbers_and_changes_nothing),
        POOL_TEST(pages_are_traded_when_the_device_has_none_to_spare),
    };
    int failures = cmocka_run_group_tests_name("without virtual memory", tests, NULL, NULL);
    fake.is_virtual = true;
    return failures + cmocka_run_group_tests_name("with virtual memory", tests, NULL, NULL);
}
