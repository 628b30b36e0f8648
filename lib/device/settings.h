#pragma once

#include "device/device.h"

/* By wick_kernels, less one. */
extern const char *const kernels_names[];

/* Fills in zeroed settings. The caller frees `cache`. */
wick_status read_settings(const wick_device_opts *opts, struct settings *settings);
