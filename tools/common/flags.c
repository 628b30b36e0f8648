/* Command lines: getopt_long(), driven by a table of flags that also gives the help. */
#include "common/flags.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/output.h"

enum { ALL_FLAGS = 2 * MAX_FLAGS, FIRST_LONG_FLAG = 256, HELP_COLUMN = 29 };

void usage_error(const char *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (is_first_process()) {
        fprintf(stderr, "%s: ", command);
        vfprintf(stderr, format, arguments);
        fprintf(stderr, "\nTry '%s --help'.\n", command);
    }
    va_end(arguments);
    wick_agree(NULL, "its command line is wrong");
    exit(EXIT_USAGE);
}

bool parse_whole(const char *text, uint64_t least, uint64_t most, uint64_t *value) {
    char *end = NULL;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno && *value >= least && *value <= most;
}

static uint64_t whole_argument(const char *command, const struct flag *flag, const char *text, uint64_t most) {
    uint64_t value = 0;
    if (!parse_whole(text, (uint64_t)flag->least, most, &value))
        usage_error(command, "--%s takes a whole number from %d to %" PRIu64 ", not '%s'", flag->name, flag->least,
                    most, text);
    return value;
}

static double amount_argument(const char *command, const struct flag *flag, const char *text) {
    char *end = NULL;
    double value = strtod(text, &end);
    if (*end || !isfinite(value) || value < 0)
        usage_error(command, "--%s takes a number that is 0 or more, not '%s'", flag->name, text);
    return value;
}

static void set_flag(const char *command, const struct flag *flag, const char *text) {
    if (flag->on) *flag->on = true;
    if (!flag->argument) return;

    if (!*text) usage_error(command, "the value of --%s is empty", flag->name);
    if (flag->text) *flag->text = text;
    if (flag->count) *flag->count = (int)whole_argument(command, flag, text, INT_MAX);
    if (flag->seed) *flag->seed = whole_argument(command, flag, text, UINT64_MAX);
    if (flag->amount) *flag->amount = amount_argument(command, flag, text);
}

static void print_flag(FILE *to, const struct flag *flag) {
    int width = flag->letter ? fprintf(to, "  -%c, ", flag->letter) : fprintf(to, "      ");
    width += fprintf(to, "--%s %s", flag->name, flag->argument ? flag->argument : "");
    fprintf(to, "%*s %s", HELP_COLUMN - width, "", flag->help);
    if (flag->text && *flag->text) fprintf(to, " [%s]", *flag->text);
    if (flag->count && *flag->count) fprintf(to, " [%d]", *flag->count);
    if (flag->amount && *flag->amount != 0) fprintf(to, " [%g]", *flag->amount);
    fputc('\n', to);
}

/* Made before parsing, while each flag still holds its default. */
static char *help_text(const struct usage *usage, const struct flag *flags) {
    char *text = NULL;
    size_t size = 0;
    FILE *to = or_exit(open_memstream(&text, &size));
    fprintf(to, "Usage: %s %s%s[FLAGS]\n\n%s\n\n", usage->command, usage->operands ? usage->operands : "",
            usage->operands ? " " : "", usage->about);
    for (; flags->name; flags++) print_flag(to, flags);
    fclose(to);
    return or_exit(text);
}

static int code_of(const struct flag *flags, int index) {
    return flags[index].letter ? flags[index].letter : FIRST_LONG_FLAG + index;
}

static const struct flag *flag_with_code(const struct flag *flags, int code) {
    for (int i = 0; flags[i].name; i++)
        if (code_of(flags, i) == code) return &flags[i];
    return NULL;
}

__attribute__((noreturn)) static void refuse_flag(const char *command, const struct flag *flags, const char *word) {
    const struct flag *known = flag_with_code(flags, optopt);
    if (known) usage_error(command, "--%s %s value", known->name, known->argument ? "needs a" : "takes no");
    if (optopt) usage_error(command, "there is no flag -%c", optopt);
    usage_error(command, "there is no flag %s", word);
}

static void read_flags(const char *command, const struct flag *flags, int argc, char **argv) {
    struct option options[ALL_FLAGS] = {0};
    char letters[2 * ALL_FLAGS] = "";
    char *next_letter = letters;
    for (int i = 0; flags[i].name; i++) {
        int takes = flags[i].argument ? required_argument : no_argument;
        options[i] = (struct option){flags[i].name, takes, NULL, code_of(flags, i)};
        if (flags[i].letter) next_letter += sprintf(next_letter, "%c%s", flags[i].letter, takes ? ":" : "");
    }

    opterr = 0;
    for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        const struct flag *flag = flag_with_code(flags, code);
        if (!flag) refuse_flag(command, flags, argv[optind - 1]);
        set_flag(command, flag, optarg);
    }
}

static void check_device_name(const char *command, const char *name) {
    uint64_t card = 0;
    if (strcmp(name, "auto") == 0 || strcmp(name, "cpu") == 0 || strcmp(name, "gpu") == 0) return;
    if (strncmp(name, "gpu:", 4) == 0 && parse_whole(name + 4, 0, INT_MAX, &card)) return;
    usage_error(command, "--device takes auto, cpu, gpu or gpu:N, not '%s'", name);
}

static wick_kernels kernels_named(const char *command, const char *name) {
    if (strcmp(name, "auto") == 0) return WICK_KERNELS_AUTO;
    if (strcmp(name, "vendor") == 0) return WICK_KERNELS_VENDOR;
    if (strcmp(name, "plain") == 0) return WICK_KERNELS_PLAIN;
    usage_error(command, "--kernels takes auto, vendor or plain, not '%s'", name);
}

static size_t headroom_of(const char *command, const char *text) {
    size_t bytes = 0;
    double share = 0;
    if (wick_parse_size(text, &bytes, &share) != WICK_OK || bytes == 0)
        usage_error(command, "--memory-headroom takes a size above 0, such as 256M, not '%s'", text);
    return bytes;
}

static void check_operands(const struct usage *usage, const struct command_line *line) {
    if (line->operand_count < usage->least_operands) usage_error(usage->command, "it needs %s", usage->operands);
    if (line->operand_count > usage->most_operands)
        usage_error(usage->command, "'%s' is one argument too many", line->operands[usage->most_operands]);
}

struct command_line parse_command_line(const struct usage *usage, int argc, char **argv) {
    struct command_line line = {0};
    const char *limit = NULL, *headroom = NULL, *kernels = NULL;
    bool wants_help = false, wants_version = false;
    const struct flag common[] = {
        {"device", "NAME", "auto, cpu, gpu or gpu:N", .text = &line.device.name},
        {"memory-limit", "SIZE", "the most that wick may hold: 512M, 1.5G or 25%", .text = &limit},
        {"memory-headroom", "SIZE", "what to leave free on the card", .text = &headroom},
        {"kernels", "KIND", "auto, vendor or plain", .text = &kernels},
        {"threads", "N", "CPU threads", .count = &line.device.threads, .least = 1},
        {"seed", "N", "of all random numbers", .seed = &line.model.seed},
        {"json", NULL, "print results as JSON lines", .on = &line.json},
        {"help", NULL, "print this help", 'h', .on = &wants_help},
        {"version", NULL, "print the version", .on = &wants_version},
    };
    struct flag flags[ALL_FLAGS] = {0};
    int own = 0;
    for (; own < MAX_FLAGS && usage->flags[own].name; own++) flags[own] = usage->flags[own];
    memcpy(flags + own, common, sizeof common);

    silence_other_processes();
    static char *help; /* static, so that an exit from the parser leaks nothing */
    help = help_text(usage, flags);
    read_flags(usage->command, flags, argc, argv);
    if (wants_help) fputs(help, stdout);
    if (wants_version) printf("wick %s\n", wick_version());
    free(help);
    if (wants_help || wants_version) exit_after_help();

    if (line.device.name) check_device_name(usage->command, line.device.name);
    if (kernels) line.device.kernels = kernels_named(usage->command, kernels);
    if (limit && wick_parse_size(limit, &line.device.memory_limit, &line.device.memory_share) != WICK_OK)
        usage_error(usage->command, "--memory-limit: %s", wick_error());
    if (headroom) line.device.memory_headroom = headroom_of(usage->command, headroom);
    line.operands = argv + optind;
    line.operand_count = argc - optind;
    check_operands(usage, &line);
    return line;
}
