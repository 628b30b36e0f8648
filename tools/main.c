/* The `wick` command: finds the subcommand and runs it. */
#include <string.h>

#include "commands.h"

static const struct command {
    const char *name;
    bool (*run)(int argc, char **argv);
    const char *about;
} commands[] = {
    {"summary", summary_command, "print a model's layers, shapes and parameters"},
    {"plot", plot_command, "draw a model's graph"},
    {"explain", explain_command, "print the ops of a training step, their kernels and the memory plan"},
    {"fit", fit_command, "train a model on a file of tensors"},
    {"predict", predict_command, "write a model's outputs for a file of tensors"},
    {"bench", bench_command, "time a training step"},
    {"check", check_command, "run conformance cases"},
    {"doctor", doctor_command, "check the GPU, its driver and its libraries"},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_help(void) {
    puts("Usage: wick COMMAND [ARGUMENTS] [FLAGS]\n");
    for (int i = 0; i < COMMAND_COUNT; i++) printf("  %-9s %s\n", commands[i].name, commands[i].about);
    puts("\n'wick COMMAND --help' lists a command's flags, and 'wick --version' prints the version.");
}

int main(int argc, char **argv) {
    if (argc < 2) usage_error("wick", "it needs a command");
    for (int i = 0; i < COMMAND_COUNT; i++)
        if (strcmp(argv[1], commands[i].name) == 0) return exit_status(commands[i].run(argc - 1, argv + 1));

    silence_other_processes();
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        print_help();
    else if (strcmp(argv[1], "--version") == 0)
        printf("wick %s\n", wick_version());
    else
        usage_error("wick", "there is no command '%s'%s", argv[1], argv[1][0] == '-' ? "; flags go after it" : "");
    exit_after_help();
}
