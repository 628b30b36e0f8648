/* The simulated card's counters and settings, for tests that have opened it. */
#pragma once

#include "sim/wick_sim.h"
#include "support.h"

#include <dlfcn.h>
#include <stdlib.h>

static inline void *sim_function(const char *name) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), *function = driver ? dlsym(driver, name) : NULL;
    if (!function) fail_msg("the simulated card is not loaded");
    dlclose(driver);
    return function;
}

#define SIM(function) ((__typeof__(&(function)))sim_function(#function))

static inline void set_number(const char *variable, long value) {
    char text[32];
    snprintf(text, sizeof text, "%ld", value);
    setenv(variable, text, 1);
}
