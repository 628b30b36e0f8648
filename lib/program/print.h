/* Showing a planned program to a person. */
#pragma once

#include "program/program.h"

/* A line for each op: its layer, what it reads and writes, and its kernel. */
void program_print(const struct program *program, FILE *to);

/* The bytes of the longest name in its column of layers. */
int widest_layer(const struct program *program);

/* The name of the stage that an op begins: "enc1 conv_forward", or "noisy load and 20 more ops". */
struct stage_phrase {
    char text[512];
};

struct stage_phrase stage_phrase(const struct program *program, const struct op *first);

/* An SVG picture of the arena, with each tensor as a box: its lifetime across, and its bytes down. */
void program_draw(const struct program *program, FILE *to);
