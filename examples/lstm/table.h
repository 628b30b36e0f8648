/* Reads the tickets' columns from a CSV file, as people and spreadsheets save them. */
#ifndef LSTM_TABLE_H
#define LSTM_TABLE_H

#include <stdbool.h>

enum column { TITLE, BODY, TAG_LIST, PRIORITY, DEPARTMENT, COLUMNS };

extern const char *const column_names[COLUMNS];

struct row {
    long line;            /* of the file, where the row starts */
    char *cells[COLUMNS]; /* UTF-8 without spaces around it; empty where the file lacks the column */
};

struct table {
    const char *path;
    long header_line;
    bool has[COLUMNS];
    struct row *rows;
    int count;
};

/* The header is the first row that has a title and a body, between commas, semicolons or tabs. On failure this says
 * which line is wrong and why. Either way the caller frees the table. */
bool read_table(const char *path, struct table *table);

void free_table(struct table *table);

#endif
