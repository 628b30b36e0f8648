/* Splits UTF-8 text in any script into words, with libunistring's Unicode tables. */
#include "text.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unicase.h>
#include <unictype.h>
#include <unistr.h>
#include <uniwidth.h>

#include "common/output.h"

enum { ZERO_WIDTH_SPACE = 0x200b, LONGEST_CHARACTER = 4 };

/* Reads a character and moves past it. At the end of the text it gives 0 and stays. */
static ucs4_t next_character(const char **text) {
    ucs4_t c = 0;
    const uint8_t *next = u8_next(&c, (const uint8_t *)*text);
    if (!next) return 0;
    *text = (const char *)next;
    return c;
}

static size_t put_character(char *to, ucs4_t c) {
    return (size_t)u8_uctomb((uint8_t *)to, c, LONGEST_CHARACTER);
}

char *folded(const char *name) {
    char *visible = zeroed(strlen(name) + 1, 1);
    size_t size = 0;
    bool is_ascii = true;
    for (ucs4_t c; (c = next_character(&name));) {
        is_ascii &= c < 0x80;
        if (c < 0x80)
            visible[size++] = (char)tolower((int)c);
        else if (c == ZERO_WIDTH_SPACE || !uc_is_property_default_ignorable_code_point(c))
            size += put_character(visible + size, c);
    }
    if (is_ascii) return visible; /* Most words are, and Unicode's rules take ten times as long. */

    char *copy = or_exit(u8_casefold((uint8_t *)visible, size + 1, NULL, UNINORM_NFKC, NULL, &size));
    free(visible);
    return copy;
}

/* Chinese, Japanese, Thai, Lao, Burmese and Khmer put no spaces between words, so each character counts as one. So does
 * a Korean syllable, as the words there take endings. */
static bool is_whole_word(ucs4_t c) {
    return uc_width(c, "UTF-8") == 2 || (c >= 0x0e00 && c <= 0x0eff) || (c >= 0x1000 && c <= 0x109f) ||
           (c >= 0x1780 && c <= 0x17ff);
}

/* An accent, a vowel sign or a tone mark belongs to the letter before it. */
static bool continues_word(ucs4_t first, ucs4_t c) {
    return uc_is_general_category(c, UC_MARK) || (uc_is_alnum(c) && !is_whole_word(c) && !is_whole_word(first));
}

static bool next_word(const char **text, char word[WORD_SIZE]) {
    ucs4_t first = 0, c = 0;
    do {
        first = next_character(text);
        if (!first) return false;
    } while (!uc_is_alnum(first));

    size_t length = put_character(word, first);
    for (const char *ahead = *text; continues_word(first, c = next_character(&ahead)); *text = ahead)
        if (length + LONGEST_CHARACTER < WORD_SIZE) length += put_character(word + length, c);
    word[length] = '\0';
    return true;
}

int split_words(const char *text, char (*words)[WORD_SIZE], int most) {
    char *plain = folded(text);
    int count = 0;
    for (const char *rest = plain; count < most && next_word(&rest, words[count]);) count++;
    free(plain);
    return count;
}

char *trimmed(const char *text, size_t size) {
    const char *start = NULL, *end = text;
    for (const char *at = text, *next = text; at < text + size; at = next) {
        ucs4_t c = next_character(&next);
        if (!c) break;
        if (uc_is_property_white_space(c) || uc_is_general_category(c, UC_FORMAT)) continue;
        if (!start) start = at;
        end = next;
    }
    return or_exit(start ? strndup(start, end - start) : strdup(""));
}
