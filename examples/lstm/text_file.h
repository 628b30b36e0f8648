/* Reads a file of text into memory. */
#ifndef LSTM_TEXT_FILE_H
#define LSTM_TEXT_FILE_H

#include <stdbool.h>

/* The whole file, which may be a pipe, as UTF-8 that the caller frees; or NULL after saying why. `encoding` is a name
 * that iconv knows. */
char *read_text_file(const char *path, const char *encoding);

/* Whether the text's first byte is the last of a line, which may end in LF, CR LF or CR. */
static inline bool ends_line(const char *text) {
    return text[0] == '\n' || (text[0] == '\r' && text[1] != '\n');
}

#endif
