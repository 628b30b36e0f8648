/* The part of CUDA C that macros cannot turn into C++. */
#ifndef SIM_TRANSLATE_H
#define SIM_TRANSLATE_H

#include <stdio.h>

/* Writes preprocessed CUDA C as C++, followed by the table of its kernels. */
void translate(const char *source, FILE *out);

#endif
