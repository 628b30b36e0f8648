/* Splits UTF-8 text in any script into words, with the C library's Unicode tables. */
#include "text.h"

#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "common/output.h"

enum { NO_BREAK_SPACE = 0xa0, LAST_CHARACTER = 0x10ffff };

bool use_utf8(void) {
    return setlocale(LC_CTYPE, "C.UTF-8") || failure("this system lacks the locale C.UTF-8, which reading text needs");
}

size_t utf8_length(const char *bytes, size_t size) {
    size_t length = 0;
    while (length < size) {
        wchar_t c = 0;
        size_t step = mbrtowc(&c, bytes + length, size - length, &(mbstate_t){0});
        if (step > MB_LEN_MAX || c > LAST_CHARACTER) break;
        length += step ? step : 1;
    }
    return length;
}

/* Reads a character and moves past it. At the end of the text, or of its UTF-8, it gives 0 and stays. */
static wchar_t next_character(const char **text) {
    wchar_t c = 0;
    size_t step = mbrtowc(&c, *text, MB_LEN_MAX, &(mbstate_t){0});
    if (step > MB_LEN_MAX) return 0;
    *text += step;
    return c;
}

/* Lower case, and ASCII for the full-width letters and digits that East Asian keyboards type. */
static wchar_t fold(wchar_t c) {
    if (c >= L'！' && c <= L'～') c += L'!' - L'！';
    return (wchar_t)towlower(c);
}

static size_t put_character(char *to, wchar_t c) {
    return wcrtomb(to, c, &(mbstate_t){0});
}

/* Chinese, Japanese, Thai, Lao, Burmese and Khmer put no spaces between words, so each character counts as one. */
static bool is_whole_word(wchar_t c) {
    return wcwidth(c) == 2 || (c >= 0x0e00 && c <= 0x0eff) || (c >= 0x1000 && c <= 0x109f) ||
           (c >= 0x1780 && c <= 0x17ff);
}

static bool continues_word(wchar_t c) {
    bool is_accent = c >= 0x300 && iswctype(c, wctype("combining"));
    return (iswalnum(c) || is_accent) && !is_whole_word(c);
}

bool next_word(const char **text, char word[WORD_SIZE]) {
    wchar_t c = 0;
    do {
        c = fold(next_character(text));
        if (!c) return false;
    } while (!iswalnum(c));

    size_t length = put_character(word, c);
    if (!is_whole_word(c)) {
        for (const char *ahead = *text; continues_word(c = fold(next_character(&ahead))); *text = ahead)
            if (length + MB_LEN_MAX < WORD_SIZE) length += put_character(word + length, c);
    }
    word[length] = '\0';
    return true;
}

char *trimmed(const char *text, size_t size) {
    const char *start = NULL, *end = text;
    for (const char *at = text, *next = text; at < text + size; at = next) {
        wchar_t c = next_character(&next);
        if (!c) break;
        if (iswspace(c) || c == NO_BREAK_SPACE) continue;
        if (!start) start = at;
        end = next;
    }
    return or_exit(start ? strndup(start, end - start) : strdup(""));
}

char *folded(const char *name) {
    char *copy = zeroed(2 * strlen(name) + MB_LEN_MAX, 1); /* a few letters take a byte more in lower case */
    char *end = copy;
    for (wchar_t c; (c = next_character(&name));) end += put_character(end, fold(c));
    return copy;
}
