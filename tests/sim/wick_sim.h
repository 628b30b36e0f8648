/* What a test can ask the simulated card, through dlsym on libcuda.so.1. Its WICK_SIM_* variables are read whenever
   they matter, so setenv changes the card in mid-run. See docs/simulated-card.md. */
#ifndef WICK_SIM_H
#define WICK_SIM_H

/* The process that NVML says holds WICK_SIM_TAKEN_MIB. */
enum { WICK_SIM_OTHER_PID = 4242 };

struct wick_sim_counters {
    long held_bytes, peak_bytes; /* of card memory, by this process, contexts and handles included */
    long live_objects;           /* everything made and not yet destroyed, retains of a context included */
    long allocations;            /* of card memory: what WICK_SIM_FAIL_ALLOCATION counts */
    long calls;                  /* what WICK_SIM_FAIL_CALL counts */
    long injected_failures;      /* how often either of the two struck */
    long kernel_launches;        /* calls of cuLaunchKernel, captured or not */
    long vendor_launches;        /* convolutions, RNN passes and products, captured or not */
    long graph_launches;
    long captured_exchanges; /* all-reduces that were recorded in a graph */
    long compiles;
    long waits;      /* times the host waited for queued work */
    long drains;     /* the waits that left their stream with nothing to do */
    long complaints; /* misuses and faults, each also a line on stderr */
};

struct wick_sim_counters wick_sim_read(void);

/* Zeroes the counts of events, so that "the Nth" counts from here, and lowers the peak to what is held. */
void wick_sim_reset(void);

#endif
