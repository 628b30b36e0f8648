/* Reads a file of text into memory. iconv turns its bytes into UTF-8. */
#include "text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistr.h>

#include "common/output.h"

enum { MOST_BYTES = 1 << 30, CHUNK = 1 << 16, MOST_GROWTH = 4 };

static bool too_large(const char *path) {
    return failure("%s is larger than the limit of 1 GiB; export fewer tickets or fewer columns", path);
}

static bool copy_file(const char *path, FILE *file, FILE *copy) {
    struct stat facts;
    if (fstat(fileno(file), &facts) == 0 && facts.st_size > MOST_BYTES) return too_large(path);
    char chunk[CHUNK];
    for (size_t count, total = 0; (count = fread(chunk, 1, sizeof chunk, file)) > 0;) {
        total += count;
        if (total > MOST_BYTES) return too_large(path);
        if (fwrite(chunk, 1, count, copy) < count) or_exit(NULL);
    }
    return !ferror(file) || failure("cannot read %s: %s", path, strerror(errno));
}

/* `text` is what could be read, and `byte` what came next. */
static void name_wrong_byte(const char *path, const char *encoding, const char *text, char byte) {
    long line = 1;
    for (; *text; text++) line += ends_line(text);
    say("%s, line %ld: the byte 0x%02x is not %s text; save the file as \"CSV UTF-8\", or name its encoding, as in "
        "--encoding windows-1252 or --encoding utf-16",
        path, line, (unsigned char)byte, encoding);
}

static char *decode(const char *path, const char *encoding, char *bytes, size_t size) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1) {
        say("there is no encoding named '%s'; `iconv --list` has their names", encoding);
        return NULL;
    }
    size_t room = MOST_GROWTH * size;
    char *text = zeroed(room + 1, 1), *end = text;
    iconv(converter, &bytes, &size, &end, &room);
    iconv_close(converter);

    for (char *nul = text; (nul = memchr(nul, '\0', end - nul));) *nul = ' '; /* Fixed-width exports leave them. */
    char *beyond_unicode = (char *)u8_check((uint8_t *)text, end - text);     /* iconv lets those through. */
    if (size == 0 && !beyond_unicode) return text;

    char byte = *(beyond_unicode ? beyond_unicode : bytes);
    if (beyond_unicode) *beyond_unicode = '\0';
    name_wrong_byte(path, encoding, text, byte);
    free(text);
    return NULL;
}

char *read_text_file(const char *path, const char *encoding) {
    FILE *file = fopen(path, "r");
    if (!file) {
        say("cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    char *bytes = NULL;
    size_t size = 0;
    FILE *copy = or_exit(open_memstream(&bytes, &size));
    bool read = copy_file(path, file, copy);
    fclose(file);
    fclose(copy);

    char *text = read ? decode(path, encoding, or_exit(bytes), size) : NULL;
    free(bytes);
    return text;
}
