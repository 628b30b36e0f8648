/* One of cuDNN's sub-libraries. Here they do no work: they are there to be found, missed, or of the wrong version. */
#include "cudnn_sim.h"

/* Three of the real ones state their version, each under a name of its own, with a byte for each number. */
#ifndef VERSION_SYMBOL
#define VERSION_SYMBOL unstated_version
static
#endif
    int VERSION_SYMBOL;

int sim_part_version(void) {
    return VERSION_SYMBOL;
}

__attribute__((constructor)) static void choose_version(void) {
    const int version = cudnn_version() - (sim_setting_has("WICK_SIM_FOREIGN_PART", PART) ? 100 : 0);
    const int version = version / 10000 << 16 | version / 100 % 100 << 8 | version % 100;
    VERSION_SYMBOL = version / 10000 << 16 | version / 100 % 100 << 8 | version % 100; /* a byte for each number */
}
