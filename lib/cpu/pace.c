#include "cpu/pace.h"

#include "base/host.h"

/* A round of steps spans several of the scheduler's time slices. */
static const double round_seconds = 0.03, least_busy_share = 0.7, noise = 1.1;

/* Whatever keeps happening is waited out for twice as long each time. So a passing disturbance costs little. */
static int rounds_to_wait(int times, int most_doublings) {
    return 1 << MIN(times, most_doublings);
}

static void change_threads(struct pace *pace, int threads, double mean) {
    pace->threads = threads;
    pace->crowded = mean;
    pace->rounds = 0;
}

static void end_round(struct pace *pace) {
    bool is_crowded = pace->busy < least_busy_share * pace->seconds;
    double mean = pace->seconds / pace->steps;
    int half = (pace->threads + 1) / 2;
    pace->rounds++;
    if (pace->threads == pace->most) {
        pace->crowded_rounds = is_crowded ? pace->crowded_rounds + 1 : 0;
        if (pace->crowded_rounds > 1 && pace->rounds >= rounds_to_wait(2 * pace->mistakes, 8))
            change_threads(pace, half, mean);
    } else if (pace->rounds > 1) { /* In the first, OpenMP's spare threads were still spinning. */
        pace->mistakes = mean > noise * pace->crowded ? pace->mistakes + 1 : 0;
        if (pace->mistakes || pace->rounds >= rounds_to_wait(pace->crowded_rounds, 5))
            change_threads(pace, pace->most, mean);
        else if (is_crowded && pace->threads > 1)
            change_threads(pace, half, mean);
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
