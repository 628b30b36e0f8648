#include "cpu/barrier.h"
#include "base/os.h"

/* About what sleeping and being woken costs. Spinning for longer gains nothing on an idle machine. */
static const double spin_seconds = 15e-6;

static bool spin(const struct barrier *barrier, int round) {
    enum { LOOKS = 256 }; /* between readings of the clock */
    double began = 0;
    for (;;) {
        for (int i = 0; i < LOOKS; i++)
            if (barrier->round != round) return true;
        if (began == 0) began = os_seconds();
        if (os_seconds() - began > spin_seconds) return false;
    }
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
    }
}
