/* Command lines: a program lists its own flags in a table, and gets the common ones, --help and --version with them. */
#ifndef COMMON_FLAGS_H
#define COMMON_FLAGS_H

#include <limits.h>
#include <wick.h>

enum { EXIT_USAGE = 2, MAX_FLAGS = 24 };

/* One pointer is set. It gives the flag's type, and what it points to beforehand is the default. */
struct flag {
    const char *name;
    const char *argument; /* its name in the help; NULL for a switch */
    const char *help;
    char letter; /* of the short form, if there is one */
    int least;   /* of a count */
    bool *on;
    const char **text;
    int *count;
    uint64_t *seed;
    double *amount; /* finite and not negative */
};

struct usage {
    const char *command;  /* "wick fit" */
    const char *operands; /* "MODEL DATA -o OUT"; NULL for none */
    const char *about;
    int least_operands, most_operands;
    struct flag flags[MAX_FLAGS];
};

/* What every program is told. */
struct command_line {
    wick_device_opts device;
    wick_model_opts model;
    bool json;
    char **operands;
    int operand_count;
};

/* Fills in the flags. It exits after --help or --version, and with EXIT_USAGE if the command line is wrong. */
struct command_line parse_command_line(const struct usage *usage, int argc, char **argv);

/* Says what is wrong with the command line, and exits with EXIT_USAGE. */
__attribute__((noreturn, format(printf, 2, 3))) void usage_error(const char *command, const char *format, ...);

/* Reads a whole number from `least` to `most`, in decimal digits and nothing else. */
bool parse_whole(const char *text, uint64_t least, uint64_t most, uint64_t *value);

#endif
