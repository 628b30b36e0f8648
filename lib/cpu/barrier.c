#include "cpu/barrier.h"
#include "base/os.h"

#include <math.h>

/* A thread may always spin for about what sleeping and being woken costs. Beyond that it may spend a small share of its
 * time, so that long ops which end a little apart put nobody to sleep, and a busy machine loses only that share. */
static const double free_seconds = 15e-6, most_seconds = 1e-3, spin_share = 1.0 / 16;

static _Thread_local double earning_since;

static bool looks_changed(const struct barrier *barrier, int round) {
    enum { LOOKS = 256 }; /* between readings of the clock */
    for (int i = 0; i < LOOKS; i++)
        if (barrier->round != round) return true;
    return false;
}

static bool spin(const struct barrier *barrier, int round) {
    if (looks_changed(barrier, round)) return true;
    double began = os_seconds(), earned = fmin((began - earning_since) * spin_share, most_seconds), spent = 0;
    bool changed = false;
    while (!changed && spent <= earned) {
        changed = looks_changed(barrier, round);
        spent = fmax(os_seconds() - began - free_seconds, 0);
    }
    earning_since = began - fmax(earned - spent, 0) / spin_share;
    return changed;
}

void barrier_wait(struct barrier *barrier, int threads) {
    if (threads == 1) return;
    int round = barrier->round;
    if (++barrier->arrived == threads) {
        barrier->arrived = 0;
        barrier->round++;
        if (barrier->sleepers) os_wake_all(&barrier->round);
    } else if (!spin(barrier, round)) {
        barrier->sleepers++;
        while (barrier->round == round) os_sleep_while(&barrier->round, round);
        barrier->sleepers--;
        earning_since = os_seconds();
    }
}
