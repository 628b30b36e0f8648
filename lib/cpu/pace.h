/* How many threads to run a plan on. While other processes want the cores, the threads keep waiting for one
 * that has been put aside, and half as many get on faster. They share out the plan's work as it is, so no bit changes.
 */
#pragma once

struct pace {
    int most, threads;
    double crowded;       /* a step's time before the threads were last halved */
    double seconds, busy; /* of the steps since the last decision */
    int steps;
    int rounds_left;    /* on fewer threads, until all are tried again; on all, until fewer may be */
    int resting_rounds; /* after the latest time that fewer were slower; it grows with each in a row */
};

/* Takes note of a step, for `busy` seconds of which the first thread had a core, and may change `threads`. */
void pace_step(struct pace *pace, double seconds, double busy);
