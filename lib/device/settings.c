/* A device's settings, from the caller's options, then the environment, then the defaults. */
#include "device/settings.h"
#include "base/option.h"
#include "base/os.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { MAX_CARD = 1023 };

/* Not strtod, which takes its decimal point from the program's locale. Returns the text after the number, or NULL. */
static const char *read_number(const char *text, double *value) {
    const char *start = text;
    double divisor = 1;
    for (*value = 0; isdigit((unsigned char)*text); text++) *value = *value * 10 + (*text - '0');
    if (*text == '.' && isdigit((unsigned char)text[1]))
        for (text++; isdigit((unsigned char)*text); text++) {
            *value = *value * 10 + (*text - '0');
            divisor *= 10;
        }
    *value /= divisor;
    return text == start ? NULL : text;
}

static bool read_whole(const char *text, int most, int *whole) {
    double value;
    const char *end = read_number(text, &value);
    if (!end || *end || !(value <= most) || value != (int)value) return false;
    *whole = (int)value;
    return true;
}

/* The bytes in a unit such as "", "B", "M", "MB" or "MiB", or 0 if it is none. */
static double unit_bytes(const char *unit) {
    static const char prefixes[] = "KkMmGgTt";
    const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;
    if (prefix) unit += unit[1] == 'i' || unit[1] == 'I' ? 2 : 1;
    if (*unit && strcasecmp(unit, "B") != 0) return 0;
    return prefix ? ldexp(1024, 10 * (int)((prefix - prefixes) / 2)) : 1;
}

wick_status wick_parse_size(const char *text, size_t *bytes, double *share) {
    if (!text || !bytes || !share) return fail(WICK_INVALID, "an argument of wick_parse_size is NULL");
    double value;
    const char *end = read_number(text + strspn(text, " "), &value);
    const char *unit = end ? end + strspn(end, " ") : "none";
    double scale = unit_bytes(unit);
    bool is_share = strcmp(unit, "%") == 0 && value <= 100;
    /* Whoever writes 0.5 means a share, and would get 0 bytes, which is no limit at all. */
    bool is_bytes = (scale > 1 || (scale == 1 && value == floor(value))) && value * scale < 0x1p62;
    *bytes = is_bytes ? (size_t)ceil(value * scale) : 0;
    *share = is_share ? value / 100 : 0;
    if (is_bytes || is_share) return WICK_OK;
    return fail(WICK_INVALID, "\"%s\" is not a size; write it like 512M, 1.5G or 25%%", text);
}

static wick_status choose_device(const char *name, struct settings *settings) {
    settings->card = -1;
    if (!name || strcasecmp(name, "auto") == 0) return WICK_OK;
    settings->want = strcasecmp(name, "cpu") == 0 ? WANT_CPU : WANT_GPU;
    if (settings->want == WANT_CPU || strcasecmp(name, "gpu") == 0) return WICK_OK;
    if (strncasecmp(name, "gpu:", 4) == 0 && read_whole(name + 4, MAX_CARD, &settings->card)) return WICK_OK;
    return fail(WICK_INVALID, "unknown device \"%s\"; the choices are auto, cpu, gpu, gpu:N", name);
}

/* An option whose 0 means "ask the environment", and whose values from 1 are the choices. The first is the default. */
static wick_status choose(const char *variable, const char *const *choices, int count, int *option) {
    const char *text = os_variable(variable);
    if (*option < 0 || *option > count)
        return fail(WICK_INVALID, "the option that stands for %s is %d, which is none of its choices", variable,
                    *option);
    if (*option) return WICK_OK;
    if (text) TRY(find_choice(choices, variable, text, option));
    ++*option;
    return WICK_OK;
}

static wick_status read_size(const char *variable, size_t *bytes, double *share) {
    const char *text = os_variable(variable);
    if (*bytes || *share != 0 || !text) return WICK_OK;
    return wick_parse_size(text, bytes, share) ? fail_in("%s", variable) : WICK_OK;
}

static wick_status read_memory(const wick_device_opts *opts, struct settings *settings) {
    if (!(opts->memory_share >= 0 && opts->memory_share <= 1))
        return fail(WICK_INVALID, "memory_share is %g, and must be from 0 to 1", opts->memory_share);
    settings->memory_limit = opts->memory_limit;
    settings->memory_share = opts->memory_share;
    settings->headroom = opts->memory_headroom;
    settings->has_headroom = opts->memory_headroom || os_variable("WICK_MEMORY_HEADROOM");
    TRY(read_size("WICK_MEMORY_LIMIT", &settings->memory_limit, &settings->memory_share));
    return read_size("WICK_MEMORY_HEADROOM", &settings->headroom, &settings->headroom_share);
}

static wick_status read_threads(int option, int *threads) {
    const char *text = os_variable("WICK_THREADS");
    *threads = option;
    if (option < 0 || option > MAX_THREADS)
        return fail(WICK_INVALID, "threads is %d, and must be from 1 to %d", option, MAX_THREADS);
    if (!option && text && !read_whole(text, MAX_THREADS, threads))
        return fail(WICK_INVALID, "WICK_THREADS is \"%s\", and must be a number from 1 to %d", text, MAX_THREADS);
    return WICK_OK;
}

static wick_status find_cache(const char *option, char **cache) {
    const char *folder = option ? option : os_variable("WICK_CACHE");
    const char *caches = os_variable("XDG_CACHE_HOME"), *home = os_variable("HOME");
    if (!folder && !caches && !home) return WICK_OK;
    *cache = folder   ? host_format("%s", folder)
             : caches ? host_format("%s/wick", caches)
                      : host_format("%s/.cache/wick", home);
    return *cache ? WICK_OK : failure();
}

static void log_to_stderr(void *user, wick_log_kind kind, const char *line) {
    (void)user;
    if (os_is_terminal(stderr))
        fprintf(stderr, "\r%s\033[K%s", line, kind == WICK_LOG_NOTE ? "\n" : "");
    else if (kind == WICK_LOG_NOTE)
        fprintf(stderr, "%s\n", line);
}

const char *const kernels_names[] = {"auto", "vendor", "plain", NULL};

wick_status read_settings(const wick_device_opts *opts, struct settings *settings) {
    int kernels = (int)opts->kernels, precision = (int)opts->precision;
    int tune = opts->tune > 0 ? 2 : opts->tune < 0;
    if (choose_device(opts->name ? opts->name : os_variable("WICK_DEVICE"), settings))
        return opts->name ? failure() : fail_in("WICK_DEVICE");
    TRY(choose("WICK_KERNELS", kernels_names, 3, &kernels));
    TRY(choose("WICK_PRECISION", (const char *const[]){"tf32", "f32", NULL}, 2, &precision));
    TRY(choose("WICK_TUNE", (const char *const[]){"0", "1", NULL}, 2, &tune));
    TRY(read_memory(opts, settings));
    TRY(read_threads(opts->threads, &settings->threads));
    settings->kernels = (wick_kernels)kernels;
    settings->tf32 = precision == WICK_PRECISION_TF32;
    settings->tune = tune == 2;
    settings->log = opts->log ? opts->log : log_to_stderr;
    settings->log_user = opts->log_user;
    return find_cache(opts->cache, &settings->cache);
}
