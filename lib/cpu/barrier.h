/* Where threads wait for each other. OpenMP's own barrier spins for milliseconds, which is ruinous as soon as another
 * process wants a core: the waiting thread keeps out the very one that it waits for. This one soon goes to sleep. */
#pragma once

#include <stdatomic.h>

/* It starts as zeros. */
struct barrier {
    _Alignas(64) atomic_int arrived;
    _Alignas(64) atomic_int round;
    atomic_int sleepers;
};

void barrier_wait(struct barrier *barrier, int threads);
