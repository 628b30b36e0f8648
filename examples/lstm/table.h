/* Reads the tickets' columns from a CSV file, as people and spreadsheets save them. */
#ifndef LSTM_TABLE_H
#define LSTM_TABLE_H

#include <stdbool.h>

enum column { TITLE, BODY, TAG_LIST, PRIORITY, DEPARTMENT, COLUMNS };

/* How a file is written. */
struct format {
    const char *encoding;
    const char *names[COLUMNS]; /* in its header, in any letter case */
};

struct row {
    long line;            /* of the file, where the row starts */
    char *cells[COLUMNS]; /* UTF-8 without spaces around it; empty where the file lacks the column */
};

struct table {
    const char *path;
    const char *const *names;
    long header_line;
    bool has[COLUMNS];
    struct row *rows;
    int count;
};

/* The header is the first row that has a title and a body, between commas, semicolons or tabs. On failure this says
 * which line is wrong and why. Either way the caller frees the table. */
bool read_table(const char *path, const struct format *format, struct table *table);

/* Leaves out the rows in which that cell is empty, and says so. */
void drop_rows_without(struct table *table, enum column column);

void free_table(struct table *table);

#endif
