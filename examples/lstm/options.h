/* The command line of wick-lstm. */
#ifndef LSTM_OPTIONS_H
#define LSTM_OPTIONS_H

#include "common/training.h"
#include "table.h"

struct options {
    struct training training;
    const char *csv, *apply;
    struct format format;
};

struct options parse_options(int argc, char **argv);

#endif
