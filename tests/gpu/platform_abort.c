/* A library that ends any process which loads it, for `wick doctor` to survive. */
#include <stdlib.h>

__attribute__((constructor)) static void give_up(void) {
    abort();
}
