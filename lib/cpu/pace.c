#include "cpu/pace.h"

#include "base/host.h"

/* A round of steps spans several of the scheduler's time slices. */
static const double round_seconds = 0.03, least_busy_share = 0.7, noise = 1.1;
enum { ROUNDS_ON_FEWER = 30, MOST_RESTING_ROUNDS = 300 };

static void use_all(struct pace *pace, int resting_rounds) {
    pace->threads = pace->most;
    pace->rounds_left = pace->resting_rounds = resting_rounds;
}

static void end_round(struct pace *pace) {
    bool on_all = pace->threads == pace->most, is_crowded = pace->busy < least_busy_share * pace->seconds;
    double mean = pace->seconds / pace->steps;
    if (pace->rounds_left) pace->rounds_left--;
    if (!on_all && pace->rounds_left == ROUNDS_ON_FEWER - 1) return; /* OpenMP's spare threads were still spinning. */
    if (!on_all && mean > noise * pace->crowded) {
        use_all(pace, MIN(3 * pace->resting_rounds + 3, MOST_RESTING_ROUNDS));
    } else if (!on_all && !pace->rounds_left) {
        use_all(pace, 0);
    } else if (is_crowded && pace->threads > 1 && !(on_all && pace->rounds_left)) {
        pace->threads = (pace->threads + 1) / 2;
        pace->crowded = mean;
        pace->rounds_left = ROUNDS_ON_FEWER;
    }
}

void pace_step(struct pace *pace, double seconds, double busy) {
    pace->seconds += seconds;
    pace->busy += busy;
    pace->steps++;
    if (pace->seconds < round_seconds) return;
    end_round(pace);
    pace->seconds = pace->busy = pace->steps = 0;
}
