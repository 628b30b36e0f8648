/* A host whose allocations fail on demand. Linking it replaces malloc and its kin for the whole process, so those of
 * Jansson, zlib and the C library count too. It is for one thread. */
#pragma once

#include <stdbool.h>

/* Counts allocations from now on and fails the Nth, or with 0 none. `only_wicks` leaves out the libraries'. */
void host_watch(long nth, bool only_wicks);

struct host_account {
    long allocations, failures;
    long leaks; /* allocations that have not been freed */
};

struct host_account host_stop_watching(void);
