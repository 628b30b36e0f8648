/* Prints where the model sends each ticket. */
#include "route.h"

#include <csv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/output.h"

/* A spreadsheet would run a cell that starts like a formula; an apostrophe keeps it text. */
static void print_cell(const char *text) {
    char *cell = formatted("%s%s", strspn(text, "=+-@") ? "'" : "", text);
    putchar(',');
    csv_fwrite(stdout, cell, strlen(cell));
    free(cell);
}

/* A priority of NaN stands for none. */
static void print_route(const struct row *row, const char *department, double confidence, double priority, bool json) {
    if (json) {
        print_json(json_pack("{s:I, s:o, s:o, s:o, s:o}", "line", (json_int_t)row->line, "title",
                             json_text(row->cells[TITLE]), "department", json_text(department), "confidence",
                             json_number(confidence), "priority", json_number(priority)));
        return;
    }
    printf("%ld", row->line);
    print_cell(row->cells[TITLE]);
    print_cell(department);
    printf(",%.3f,", confidence);
    if (!isnan(priority)) printf("%.3f", priority);
    putchar('\n');
}

static const float *find_output(const wick_arrays *outputs, const char *name, int rows, int width) {
    const wick_array *output = wick_arrays_find(outputs, name);
    if (!wick_did(output != NULL)) return NULL;
    if (wick_elements(output->shape) == (size_t)rows * width) return output->values;
    say("the model is damaged: its output '%s' should have %d values for each ticket", name, width);
    return NULL;
}

bool print_routes(const struct tickets *tickets, const wick_arrays *outputs, bool json) {
    const float *priority = tickets->has_priority ? find_output(outputs, "priority", tickets->count, 1) : NULL;
    const float *chances = find_output(outputs, "department", tickets->count, tickets->departments);
    if ((tickets->has_priority && !priority) || !chances) return false;

    if (!json) puts("line,title,department,confidence,priority");
    for (int i = 0; i < tickets->count; i++, chances += tickets->departments) {
        int best = 0;
        for (int other = 1; other < tickets->departments; other++)
            if (chances[other] > chances[best]) best = other;
        print_route(&tickets->table.rows[i], name_of(&tickets->department_names, best), chances[best],
                    priority ? priority[i] : NAN, json);
    }
    return true;
}
