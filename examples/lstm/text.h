/* Splits UTF-8 text in any script into words, and tells when two names are the same. */
#ifndef LSTM_TEXT_H
#define LSTM_TEXT_H

#include <stddef.h>

enum { WORD_SIZE = 128 };

/* Copies the text's first words, folded and cut to fit, and returns how many: at most `most`. */
int split_words(const char *text, char (*words)[WORD_SIZE], int most);

/* A copy of that many bytes without the spaces around them. The caller frees it. */
char *trimmed(const char *text, size_t size);

/* A copy that is the same for names that differ only in letter case, in how accents are stored, in the width of their
 * letters, or in invisible characters. The caller frees it. */
char *folded(const char *name);

#endif
