#pragma once

#include "program/program.h"
#include "ranks/ranks.h"

/* Follows each OP_MOMENTS of a pruned program with an OP_TOTAL, if there are other processes. */
wick_status program_span(struct program *program, const struct ranks *ranks);
