/* One of cuDNN's sub-libraries. Here they do no work: they are there to be found, missed, or of the wrong version. */
#include "cudnn_sim.h"

/* Three of the real ones state their version, each under a name of its own, with a byte for each number. */
#ifdef VERSION_SYMBOL
int VERSION_SYMBOL;
#endif

static int version;

int sim_part_version(void) {
    return version;
}

__attribute__((constructor)) static void choose_version(void) {
    version = cudnn_version() - (sim_setting_has("WICK_SIM_FOREIGN_PART", PART) ? 100 : 0);
#ifdef VERSION_SYMBOL
    VERSION_SYMBOL = version / 10000 << 16 | version / 100 % 100 << 8 | version % 100;
#endif
}
