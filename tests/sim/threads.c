/* Runs a kernel's threads as fibers. Blocks run one at a time in a random order. So do a block's warps, each alone up
   to its next barrier, which is what exposes a missing one. Within a warp, lanes take turns between shuffles. */
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK = 256 << 10, SHARED_ROOM = 256 << 10, MARGIN = 64 };
enum state { READY, AT_BARRIER, AT_EXCHANGE, FINISHED };

struct fiber {
    void *place[5];
    char *stack;
    bool started;
};

struct thread {
    struct sim_index index;
    enum state state;
    unsigned mask;
    unsigned long long offer;
    struct fiber *fiber;
};

/* A round of turns among the lanes of the running warp. */
static struct {
    struct thread *warp;
    int lanes, scramble, taken;
} turns;

static struct fiber fibers[MOST_THREADS], *idle[MOST_THREADS];
static int idle_count = -1;

static struct thread threads[MOST_THREADS], *current;
static struct sim_exchange exchanged;
static void *scheduler[5];
static const struct launch *running;
static struct sim_link *link;
static void **kernel_arguments;

/* A function may not hold both builtins. */
__attribute__((noinline)) static void jump(void **place) {
    __builtin_longjmp(place, 1);
}

__attribute__((noinline)) static void yield(enum state state) {
    current->state = state;
    if (!__builtin_setjmp(current->fiber->place)) jump(scheduler);
}

/* The lane whose turn is next, or null when the round is over. */
static struct thread *next_lane(void) {
    for (; turns.taken < SIM_WARP; turns.taken++) {
        const int lane = turns.taken ^ turns.scramble;
        if (lane < turns.lanes && turns.warp[lane].state == READY) return &turns.warp[lane];
    }
    return NULL;
}

static void become(struct thread *thread) {
    current = thread;
    link->thread = thread->index;
    link->lane = thread - turns.warp;
}

/* A thread that ends hands its fiber straight to one that has not begun, so a kernel that never waits switches stacks
   once a warp. */
static void fiber_main(void) {
    for (;;) {
        running->function->kernel->run(kernel_arguments);
        current->state = FINISHED;
        struct thread *next = next_lane();
        if (next && !next->fiber) {
            next->fiber = current->fiber;
            become(next);
        } else {
            yield(FINISHED);
        }
    }
}

static void start(struct fiber *fiber) {
    static ucontext_t context;
    if (!fiber->stack) {
        fiber->stack = mmap(NULL, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (fiber->stack == MAP_FAILED || mprotect(fiber->stack, PAGE, PROT_NONE)) abort();
    }
    fiber->started = true;
    getcontext(&context);
    /* Uneven sizes keep the tops of the stacks out of each other's cache sets. */
    context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK - (fiber - fibers) % 61 * 320};
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

__attribute__((noinline)) static void resume(struct thread *thread) {
    become(thread);
    if (!thread->fiber) thread->fiber = idle[--idle_count];
    if (!__builtin_setjmp(scheduler)) {
        if (!current->fiber->started) start(current->fiber);
        jump(current->fiber->place);
    }
    if (current->state == FINISHED) idle[idle_count++] = current->fiber;
}

static void barrier(void) {
    yield(AT_BARRIER);
}

static const struct sim_exchange *exchange(unsigned mask, unsigned long long value) {
    if (!(mask >> link->lane & 1)) sim_fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "mask %#x leaves out its own lane", mask);
    current->mask = mask;
    current->offer = value;
    yield(AT_EXCHANGE);
    return &exchanged;
}

static void fault(int status, const char *what, const char *file, unsigned line) {
    sim_fault(status, "%s at %s:%u", what, file, line);
}

/* Lets each lane go whose partners have all arrived or ended. False if no lane was waiting. */
static bool complete_exchanges(struct thread *warp, int lanes) {
    unsigned waiting = 0, alive = 0;
    for (int lane = 0; lane < lanes; lane++) {
        waiting |= (unsigned)(warp[lane].state == AT_EXCHANGE) << lane;
        alive |= (unsigned)(warp[lane].state != FINISHED) << lane;
    }
    if (!waiting) return false;
    exchanged.lanes = 0;
    while (waiting) {
        const unsigned mask = warp[__builtin_ctz(waiting)].mask;
        unsigned group = 0;
        for (int lane = 0; lane < lanes; lane++) group |= (unsigned)(warp[lane].mask == mask) << lane;
        group &= waiting;
        if (group == (mask & alive)) exchanged.lanes |= group;
        waiting &= ~group;
    }
    if (!exchanged.lanes) sim_fault(CUDA_ERROR_LAUNCH_FAILED, "a shuffle or vote waits for a lane that never comes");
    for (int lane = 0; lane < lanes; lane++) {
        exchanged.values[lane] = warp[lane].offer;
        if (exchanged.lanes >> lane & 1) warp[lane].state = READY;
    }
    return true;
}

static void run_warp(struct thread *warp, int lanes) {
    turns.warp = warp;
    turns.lanes = lanes;
    turns.scramble = (int)(sim_random() % SIM_WARP);
    do {
        turns.taken = 0;
        for (struct thread *thread; (thread = next_lane());) resume(thread);
    } while (complete_exchanges(warp, lanes));
}

static void run_block(int count) {
    const int warps = (count + SIM_WARP - 1) / SIM_WARP;
    for (int i = 0; i < count; i++) {
        threads[i].state = READY;
        threads[i].fiber = NULL;
    }
    for (bool more = true; more;) {
        const struct order order = random_order(warps);
        for (int i = 0; i < warps; i++) {
            const int first = (int)order_at(order, i) * SIM_WARP;
            run_warp(threads + first, count - first < SIM_WARP ? count - first : SIM_WARP);
        }
        more = idle_count < MOST_THREADS;
        for (int i = 0; more && i < count; i++)
            if (threads[i].state == AT_BARRIER) threads[i].state = READY;
    }
}

static struct sim_index index_in(struct sim_index size, uint64_t i) {
    return (struct sim_index){i % size.x, i / size.x % size.y, i / size.x / size.y};
}

/* Dynamic shared memory ends at a guard page. What lies before it, and after each static variable, is poisoned
   with the rest and must still be so when the block ends. */
static void check_margin(const char *start, size_t bytes) {
    for (size_t i = 0; i < bytes / 4; i++)
        if (((const int *)start)[i] != POISON) sim_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "a write outside shared memory");
}

static size_t with_margin(const struct variable *variable) {
    return round_up(variable->bytes, SIM_SHARED_ALIGNMENT);
}

static void poison_shared(CUmodule module) {
    sim_poison(*module->dynamic_shared - MARGIN, MARGIN + round_up(running->shared_bytes, 16));
    for (int i = 0; i < module->variable_count; i++)
        sim_poison(module->variables[i].address, with_margin(&module->variables[i]));
}

static void check_shared(CUmodule module) {
    const size_t used = round_up(running->shared_bytes, 4);
    check_margin(*module->dynamic_shared - MARGIN, MARGIN);
    check_margin(*module->dynamic_shared + used, round_up(used, 16) - used);
    for (int i = 0; i < module->variable_count; i++) {
        const struct variable *variable = &module->variables[i];
        const size_t bytes = round_up(variable->bytes, 4);
        check_margin(variable->address + bytes, with_margin(variable) - bytes);
    }
}

static void reset_fibers(void) {
    for (idle_count = 0; idle_count < MOST_THREADS; idle_count++) {
        idle[idle_count] = &fibers[idle_count];
        fibers[idle_count].started = false;
    }
}

void run_grid(const struct launch *launch, void **arguments) {
    static char *shared_room;
    CUmodule module = launch->function->module;
    const int count = (int)(launch->block.x * launch->block.y * launch->block.z);
    const struct order order = random_order((uint64_t)launch->grid.x * launch->grid.y * launch->grid.z);
    if (!shared_room) shared_room = map_guarded(SHARED_ROOM);
    if (idle_count < 0) reset_fibers();
    running = launch;
    kernel_arguments = arguments;
    link = module->link;
    *link = (struct sim_link){.block_size = launch->block,
                              .grid_size = launch->grid,
                              .barrier = barrier,
                              .exchange = exchange,
                              .fault = fault};
    *module->dynamic_shared = shared_room + SHARED_ROOM - round_up(launch->shared_bytes, 16);
    for (int i = 0; i < count; i++) threads[i].index = index_in(launch->block, i);
    for (uint64_t i = 0; i < order.count; i++) {
        link->block = index_in(launch->grid, order_at(order, i));
        poison_shared(module);
        run_block(count);
        current = NULL;
        check_shared(module);
    }
    running = NULL;
}

/* After a fault: says which thread was running, if any, and forgets the fibers that were left in mid-kernel. */
void abandon_grid(char *where, size_t room) {
    if (!running) return;
    const struct sim_index block = link->block, thread = link->thread;
    char who[64] = "";
    if (current) snprintf(who, sizeof who, ", thread (%u, %u, %u)", thread.x, thread.y, thread.z);
    snprintf(where, room, "kernel %s, block (%u, %u, %u)%s", running->function->kernel->name, block.x, block.y, block.z,
             who);
    running = NULL;
    reset_fibers();
}
