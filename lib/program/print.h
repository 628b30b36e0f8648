/* Showing a planned program to a person. */
#pragma once

#include "program/program.h"

/* A line for each op: its layer, what it reads and writes, and its kernel. */
void program_print(const struct program *program, FILE *to);

/* A line for each stage, with the time that it took in each of `steps` steps. The times then start again from zero. */
void program_print_times(struct program *program, int steps, FILE *to);

/* An SVG picture of the arena, with each tensor as a box: its lifetime across, and its bytes down. */
void program_draw(const struct program *program, FILE *to);
