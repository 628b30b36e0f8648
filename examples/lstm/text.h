/* Splits UTF-8 text in any script into words, and tells when two names are the same. */
#ifndef LSTM_TEXT_H
#define LSTM_TEXT_H

#include <stdbool.h>
#include <stddef.h>

enum { WORD_SIZE = 128 };

/* Makes the C library read text as UTF-8 whatever the user's locale, or says why it cannot. Call it first. */
bool use_utf8(void);

/* How many of the bytes, from the start, are UTF-8. */
size_t utf8_length(const char *bytes, size_t size);

/* Copies the next word in lower case, cut to fit, and moves `*text` past it. False at the end of the text. */
bool next_word(const char **text, char word[WORD_SIZE]);

/* A copy of that many bytes without the spaces around them. The caller frees it. */
char *trimmed(const char *text, size_t size);

/* A copy in lower case, which is the same for names that differ only in case. The caller frees it. */
char *folded(const char *name);

#endif
