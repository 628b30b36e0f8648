/* Reads the tickets' columns from a CSV file. libcsv splits the cells; this finds the header and counts the lines. */
#include "table.h"

#include <csv.h>
#include <stdlib.h>
#include <string.h>

#include "common/output.h"
#include "text.h"
#include "text_file.h"

enum { MOST_ROWS = 5000000, MOST_CELLS = 100000 };

struct reader {
    struct table *table;
    char *const *keys; /* the columns' names, folded */
    char separator;
    long line, row_line; /* being read, and where the row began; 0 between rows */
    char **cells;        /* of that row so far */
    size_t cell_count;
    size_t place[COLUMNS];     /* of each column among the cells */
    size_t named, header_size; /* the header's cells: up to its last name, and all */
    bool failed;
};

/* How many of the row's cells there are up to the last that is not empty. */
static size_t cells_in_use(const struct reader *reader) {
    size_t count = reader->cell_count;
    while (count > 0 && !*reader->cells[count - 1]) count--;
    return count;
}

/* Takes the row for the header if it is one. Any other row is part of a heading above the table. */
static bool try_header(struct reader *reader) {
    struct table *table = reader->table;
    int found[COLUMNS] = {0};
    for (size_t i = 0; i < reader->cell_count; i++) {
        char *name = folded(reader->cells[i]);
        for (int column = 0; column < COLUMNS; column++) {
            if (strcmp(name, reader->keys[column]) != 0) continue;
            found[column]++;
            reader->place[column] = i;
        }
        free(name);
    }
    if (!found[TITLE] || !found[BODY]) return true;

    table->header_line = reader->row_line;
    reader->header_size = reader->cell_count;
    reader->named = cells_in_use(reader);
    for (int column = 0; column < COLUMNS; column++) {
        table->has[column] = found[column] > 0;
        if (found[column] > 1)
            return failure("%s, line %ld: %d columns are named '%s'; rename all but one", table->path, reader->row_line,
                           found[column], table->names[column]);
    }
    return true;
}

static bool add_row(struct reader *reader) {
    struct table *table = reader->table;
    if (reader->cell_count < reader->named)
        return failure("%s, line %ld: the header has %zu cells but this row only %zu; complete or delete the row, or "
                       "put quotes around a cell that holds a line break",
                       table->path, reader->row_line, reader->named, reader->cell_count);
    if (cells_in_use(reader) > reader->header_size)
        return failure("%s, line %ld: the header has %zu cells but this row %zu; put quotes around a cell that holds "
                       "'%c'",
                       table->path, reader->row_line, reader->header_size, reader->cell_count, reader->separator);
    if (table->count == MOST_ROWS)
        return failure("%s has more than the limit of %d tickets; export fewer", table->path, MOST_ROWS);

    table->rows = grown(table->rows, table->count, sizeof *table->rows);
    struct row *row = &table->rows[table->count++];
    row->line = reader->row_line;
    for (int column = 0; column < COLUMNS; column++)
        row->cells[column] = or_exit(strdup(table->has[column] ? reader->cells[reader->place[column]] : ""));
    return true;
}

static void on_cell(void *text, size_t size, void *user) {
    struct reader *reader = user;
    if (reader->cell_count == MOST_CELLS) {
        say("%s, line %ld: the row has more than the limit of %d cells", reader->table->path, reader->row_line,
            MOST_CELLS);
        reader->failed = true;
    }
    reader->cells = grown(reader->cells, reader->cell_count, sizeof *reader->cells);
    reader->cells[reader->cell_count++] = trimmed(text, size);
}

static void forget_row(struct reader *reader) {
    while (reader->cell_count > 0) free(reader->cells[--reader->cell_count]);
    reader->row_line = 0;
}

static void on_row(int ending, void *user) {
    (void)ending;
    struct reader *reader = user;
    if (!reader->failed && cells_in_use(reader) > 0)
        reader->failed = !(reader->table->header_line ? add_row(reader) : try_header(reader));
    forget_row(reader);
}

/* Byte by byte, to know the line. False if a cell's quotes are wrong. */
static bool split_cells(struct csv_parser *parser, struct reader *reader, const char *text) {
    const unsigned char options = CSV_APPEND_NULL | CSV_REPALL_NL;
    for (; *text && !reader->failed; text++) {
        /* A quote in a plain cell, as in 5" disk, is only text. A stray one in a quoted cell could swallow rows. */
        csv_set_opts(parser, parser->quoted && reader->table->header_line ? options | CSV_STRICT : options);
        if (!reader->row_line) reader->row_line = reader->line;
        if (csv_parse(parser, text, 1, on_cell, on_row, reader) != 1) return false;
        reader->line += ends_line(text);
    }
    csv_set_opts(parser, options | CSV_STRICT | CSV_STRICT_FINI);
    return reader->failed || csv_fini(parser, on_cell, on_row, reader) == 0;
}

/* With the wrong separator it finds no header, and succeeds with an empty table. */
static bool parse(const char *text, char *const *keys, char separator, struct table *table) {
    struct reader reader = {table, keys, separator, .line = 1};
    struct csv_parser parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, separator);
    csv_set_blk_size(&parser, 1 << 20);

    if (!split_cells(&parser, &reader, text) && table->header_line) {
        const char *wrong_quotes = "a cell opens with a quote and does not end with one; close it, and write any quote "
                                   "inside it twice";
        reader.failed = true;
        say("%s, line %ld: %s", table->path, reader.row_line,
            csv_error(&parser) == CSV_EPARSE ? wrong_quotes : csv_strerror(csv_error(&parser)));
    }
    forget_row(&reader);
    free(reader.cells);
    csv_free(&parser);
    return !reader.failed;
}

static bool find_table(const char *text, char *const *keys, struct table *table) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0) text += strlen(byte_order_mark);
    if (!*text) return failure("%s is empty", table->path);

    for (const char *separator = ",;\t"; *separator && !table->header_line; separator++)
        if (!parse(text, keys, *separator, table)) return false;
    if (!table->header_line)
        return failure("%s has no header: no line names both the columns '%s' and '%s', between commas, semicolons or "
                       "tabs; give other names with --title and --body",
                       table->path, table->names[TITLE], table->names[BODY]);
    if (table->count == 0)
        return failure("%s has no tickets below its header on line %ld", table->path, table->header_line);
    return true;
}

bool read_table(const char *path, const struct format *format, struct table *table) {
    *table = (struct table){.path = path, .names = format->names};
    char *keys[COLUMNS], *text = read_text_file(path, format->encoding);
    for (int column = 0; column < COLUMNS; column++) keys[column] = folded(format->names[column]);
    bool read = text && find_table(text, keys, table);
    for (int column = 0; column < COLUMNS; column++) free(keys[column]);
    free(text);
    return read;
}

static void free_row(struct row *row) {
    for (int column = 0; column < COLUMNS; column++) free(row->cells[column]);
}

void drop_rows_without(struct table *table, enum column column) {
    int kept = 0;
    long first_line = 0;
    for (struct row *row = table->rows; row < table->rows + table->count; row++) {
        if (*row->cells[column]) {
            table->rows[kept++] = *row;
            continue;
        }
        if (!first_line) first_line = row->line;
        free_row(row);
    }
    if (first_line)
        say("%s, line %ld: the %s is empty, so the row is left out; %d such in all", table->path, first_line,
            table->names[column], table->count - kept);
    table->count = kept;
}

void free_table(struct table *table) {
    for (int i = 0; i < table->count; i++) free_row(&table->rows[i]);
    free(table->rows);
}
