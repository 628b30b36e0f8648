/* Writes and reads history.csv. */
#include "common/history.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/output.h"

/* The columns are the latest epoch's. */
static void print_table(json_t *history, FILE *csv) {
    json_t *columns = json_array_get(history, json_array_size(history) - 1), *unused = NULL;
    const char *key = NULL, *gap = "";
    json_object_foreach(columns, key, unused) {
        fprintf(csv, "%s%s", gap, key);
        gap = ",";
    }
    for (size_t row = 0; row < json_array_size(history); row++) {
        gap = "\n";
        json_object_foreach(columns, key, unused) {
            json_t *value = json_object_get(json_array_get(history, row), key);
            fputs(gap, csv);
            if (json_is_number(value)) fprintf(csv, "%.7g", json_number_value(value));
            gap = ",";
        }
    }
    fputc('\n', csv);
}

/* Through a draft, so that a run that is killed leaves the earlier file whole. */
static bool replace_file(const char *folder, const char *name, void (*print)(json_t *, FILE *), json_t *history) {
    char *path = formatted("%s/%s", folder, name), *draft = formatted("%s.part", path);
    FILE *file = create_file(draft);
    if (file) print(history, file);
    bool written = file && close_file(file, path);
    if (written && rename(draft, path) != 0) written = failure("cannot write %s: %s", path, strerror(errno));
    if (file && !written) remove(draft);
    free(draft);
    free(path);
    return written;
}

bool write_history(json_t *history, const char *folder) {
    return replace_file(folder, "history.csv", print_table, history) &&
           replace_file(folder, "loss.svg", draw_loss_curve, history);
}

void remove_history(const char *folder) {
    for (const char *const *name = (const char *const[]){"history.csv", "loss.svg", NULL}; *name; name++) {
        char *path = formatted("%s/%s", folder, *name);
        remove(path);
        free(path);
    }
}

static json_t *parse_row(const char *header, char *row) {
    json_t *record = or_exit(json_object());
    for (const char *cell; *header && (cell = strsep(&row, ","));) {
        size_t length = strcspn(header, ",\r\n");
        char *end = NULL;
        double value = strtod(cell, &end);
        if (end != cell) json_object_setn_new(record, header, length, json_number(value));
        header += length + strspn(header + length, ",\r\n");
    }
    return record;
}

void read_history(json_t *history, const char *folder, int last_epoch) {
    char *path = formatted("%s/history.csv", folder);
    FILE *csv = fopen(path, "r");
    free(path);
    if (!csv) return;

    char *header = NULL, *row = NULL;
    size_t header_size = 0, row_size = 0;
    bool has_header = getline(&header, &header_size, csv) > 0;
    while (has_header && getline(&row, &row_size, csv) > 0) {
        json_t *record = parse_row(header, row);
        double epoch = json_number_value(json_object_get(record, "epoch"));
        if (epoch >= 1 && epoch <= last_epoch) json_array_append(history, record);
        json_decref(record);
    }
    free(row);
    free(header);
    fclose(csv);
}
