/* How many threads to run a plan on. While other processes want the cores, the threads keep waiting for one that has
 * been put aside, and half as many get on faster. They share out the plan's work as it is, so no bit changes. */
#pragma once

struct pace {
    int most, threads;
    double seconds, busy; /* of the steps of this round */
    int steps;

    int crowded_rounds; /* in a row, on all the threads */
    int mistakes;       /* in a row: times that fewer threads were slower */
    double crowded;     /* a step's time before the threads were last halved */
    long rounds;        /* since their number last changed */
};

/* Takes note of a step, for `busy` seconds of which the first thread had a core, and may change `threads`. */
void pace_step(struct pace *pace, double seconds, double busy);
