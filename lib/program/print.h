/* Showing a planned program to a person. */
#pragma once

#include "program/program.h"

/* A line for each op: its layer, what it reads and writes, and its kernel. */
void program_print(const struct program *program, FILE *to);

/* An SVG picture of the arena, with each tensor as a box: its lifetime across, and its bytes down. */
void program_draw(const struct program *program, FILE *to);

/* The most bytes of the arena that TENSOR_ROWS take in any one stage. */
size_t program_most_alive(const struct program *program);
