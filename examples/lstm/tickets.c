/* Turns tickets into the arrays of numbers that the model takes. */
#include "tickets.h"

#include <stdlib.h>
#include <string.h>

#include "common/output.h"
#include "common/random.h"
#include "text.h"

enum { PADDING, UNKNOWN_WORD, FIRST_WORD, WORDS = VOCABULARY - FIRST_WORD };
enum { MOST_DEPARTMENTS = 1000, HELD_OUT_SHARE = 5, RARE_DEPARTMENTS_NAMED = 5 };

/* Every text is padded to the longest, so without a limit one pasted log would slow down all the rows. */
enum { TITLE_WORDS = 32, BODY_WORDS = 256 };
static const int most_words[] = {[TITLE] = TITLE_WORDS, [BODY] = BODY_WORDS};

static void allocate(struct tickets *t) {
    t->title.ids = zeroed(t->count, t->title.length * sizeof(int32_t));
    t->body.ids = zeroed(t->count, t->body.length * sizeof(int32_t));
    t->tags = zeroed(t->count, TAGS * sizeof(float));
    t->priority = zeroed(t->count, sizeof(float));
    t->department = zeroed(t->count, t->departments * sizeof(float));
}

bool make_random_examples(uint64_t seed, const wick_model *earlier, struct tickets *t) {
    if (earlier && wick_get_text(earlier, "vocabulary"))
        return failure("the model was trained on real tickets, and random rows would spoil it; give --csv or --apply");

    *t =
        (struct tickets){.count = 1280, .departments = 4, .has_priority = true, .title.length = 10, .body.length = 100};
    allocate(t);
    for (int i = 0; i < t->count * t->title.length; i++) t->title.ids[i] = random_below(&seed, VOCABULARY);
    for (int i = 0; i < t->count * t->body.length; i++) t->body.ids[i] = random_below(&seed, VOCABULARY);
    for (int i = 0; i < t->count * TAGS; i++) t->tags[i] = (float)random_below(&seed, 2);
    for (int i = 0; i < t->count; i++) t->priority[i] = random_fraction(&seed);
    for (int i = 0; i < t->count * t->departments; i++) t->department[i] = (float)random_below(&seed, 2);
    return true;
}

/* ---- Lexicons -------------------------------------------------------------------------------------------------- */

/* The next tag of a list such as "a|b" or "a, b", which the caller frees, or NULL at its end. */
static char *next_tag(const char **list) {
    while (**list) {
        size_t size = strcspn(*list, "|,;\n");
        char *tag = trimmed(*list, size);
        *list += size + ((*list)[size] != '\0');
        if (*tag) return tag;
        free(tag);
    }
    return NULL;
}

static void count_words(json_t *tally, const struct row *row, enum column column) {
    char words[BODY_WORDS][WORD_SIZE];
    int count = split_words(row->cells[column], words, most_words[column]);
    for (int i = 0; i < count; i++) count_name(tally, words[i]);
}

/* Words and tags come from the training rows alone, so that the held-out ones are as new as tomorrow's tickets. */
static bool make_lexicons(struct tickets *t) {
    json_t *words = or_exit(json_object()), *tags = or_exit(json_object()), *departments = or_exit(json_object());
    for (int i = 0; i < t->count; i++) {
        const struct row *row = &t->table.rows[i];
        count_name(departments, row->cells[DEPARTMENT]);
        if (i >= t->count - t->held_out) continue;

        count_words(words, row, TITLE);
        count_words(words, row, BODY);
        const char *list = row->cells[TAG_LIST];
        for (char *tag; (tag = next_tag(&list)); free(tag)) count_name(tags, tag);
    }
    size_t found = json_object_size(departments);
    t->words = commonest_names(words, WORDS);
    t->tag_names = commonest_names(tags, TAGS);
    t->department_names = commonest_names(departments, MOST_DEPARTMENTS);
    if (found < 2 || found > MOST_DEPARTMENTS)
        return failure("%s: routing needs from 2 to %d different departments, and the file has %zu", t->table.path,
                       MOST_DEPARTMENTS, found);
    return true;
}

static bool load_lexicons(struct tickets *t, const wick_model *model) {
    return load_lexicon(&t->words, model, "vocabulary", WORDS) && load_lexicon(&t->tag_names, model, "tags", TAGS) &&
           load_lexicon(&t->department_names, model, "departments", MOST_DEPARTMENTS);
}

bool keep_lexicons(const struct tickets *t, wick_model *model) {
    if (!t->words.names) return true;
    return save_lexicon(&t->words, model, "vocabulary") && save_lexicon(&t->tag_names, model, "tags") &&
           save_lexicon(&t->department_names, model, "departments");
}

/* ---- Inputs ---------------------------------------------------------------------------------------------------- */

static int padded_length(const struct table *table, enum column column) {
    int longest = 1, most = most_words[column], cut = 0;
    for (int i = 0; i < table->count; i++) {
        char words[BODY_WORDS + 1][WORD_SIZE];
        int length = split_words(table->rows[i].cells[column], words, most + 1);
        cut += length > most;
        if (length > longest) longest = length;
    }
    if (cut == 0) return longest;
    say("%s: only the first %d words of a %s are read, which cuts %d of them", table->path, most, table->names[column],
        cut);
    return most;
}

/* The rest of the row stays PADDING. */
static void encode_text(const struct lexicon *known, const char *text, const struct texts *texts, size_t row) {
    char words[BODY_WORDS][WORD_SIZE];
    int count = split_words(text, words, texts->length);
    for (int i = 0; i < count; i++) {
        int number = number_of(known, words[i]);
        texts->ids[row * texts->length + i] = number < 0 ? UNKNOWN_WORD : FIRST_WORD + number;
    }
}

static void encode_inputs(struct tickets *t) {
    if (!t->table.has[TAG_LIST])
        say("%s has no column '%s', so its tickets have no tags", t->table.path, t->table.names[TAG_LIST]);
    t->padded = true;
    t->departments = lexicon_size(&t->department_names);
    t->title.length = padded_length(&t->table, TITLE);
    t->body.length = padded_length(&t->table, BODY);
    allocate(t);

    for (size_t i = 0; i < (size_t)t->count; i++) {
        const struct row *row = &t->table.rows[i];
        encode_text(&t->words, row->cells[TITLE], &t->title, i);
        encode_text(&t->words, row->cells[BODY], &t->body, i);
        const char *list = row->cells[TAG_LIST];
        for (char *tag; (tag = next_tag(&list)); free(tag)) {
            int number = number_of(&t->tag_names, tag);
            if (number >= 0) t->tags[i * TAGS + number] = 1;
        }
    }
}

/* ---- Targets --------------------------------------------------------------------------------------------------- */

/* A name such as "High", a percentage, or a number. That is at most 1, so a comma in it can only be a decimal one. */
static bool parse_priority(const char *cell, float *priority) {
    static const struct {
        const char *name;
        float priority;
    } names[] = {{"lowest", 0},    {"trivial", 0},   {"low", 0.25F},  {"minor", 0.25F},
                 {"normal", 0.5F}, {"medium", 0.5F}, {"high", 0.75F}, {"major", 0.75F},
                 {"highest", 1},   {"urgent", 1},    {"critical", 1}, {"blocker", 1}};
    char *text = folded(cell), *comma = strchr(text, ','), *end = NULL;
    if (comma) *comma = '.';
    double number = strtod(text, &end);
    bool is_percentage = strcmp(end + strspn(end, " "), "%") == 0;
    *priority = (float)(is_percentage ? number / 100 : number);
    bool sound = end != text && (!*end || is_percentage) && *priority >= 0 && *priority <= 1;
    for (size_t i = 0; !sound && i < sizeof names / sizeof *names; i++) {
        *priority = names[i].priority;
        sound = strcmp(text, names[i].name) == 0;
    }
    free(text);
    return sound;
}

static bool encode_targets(struct tickets *t) {
    const char *path = t->table.path;
    for (size_t i = 0; i < (size_t)t->count; i++) {
        const struct row *row = &t->table.rows[i];
        const char *department = row->cells[DEPARTMENT];
        int number = number_of(&t->department_names, department);
        if (t->has_priority && *row->cells[PRIORITY] && !parse_priority(row->cells[PRIORITY], &t->priority[i]))
            return failure("%s, line %ld: the priority is '%.60s', and must be a number from 0 to 1, or low, normal, "
                           "high or urgent; --priority none trains without priorities",
                           path, row->line, row->cells[PRIORITY]);
        if (number < 0)
            return failure("%s, line %ld: the model has no department '%.60s'; a new model, without --load or "
                           "--resume, would learn it",
                           path, row->line, department);
        t->department[i * t->departments + number] = 1;
    }
    return true;
}

/* A ticket without a priority still teaches the department. */
static void weigh_priorities(struct tickets *t) {
    int missing = 0;
    for (int i = 0; i < t->count; i++) missing += !*t->table.rows[i].cells[PRIORITY];
    if (missing == 0) return;
    say("%s: the priority is empty in %d of the tickets, which teach only the department", t->table.path, missing);
    t->priority_weight = zeroed(t->count, sizeof(float));
    for (int i = 0; i < t->count; i++) t->priority_weight[i] = *t->table.rows[i].cells[PRIORITY] ? 1 : 0;
}

/* Such a department is usually a typing mistake, or the sign of a file that is sorted by department. */
static void note_rare_departments(const struct tickets *t) {
    int *uses = zeroed(t->departments, sizeof *uses), named = 0;
    for (int i = 0; i < t->count - t->held_out; i++)
        uses[number_of(&t->department_names, t->table.rows[i].cells[DEPARTMENT])]++;

    for (int i = 0; i < t->count && named < RARE_DEPARTMENTS_NAMED; i++) {
        const struct row *row = &t->table.rows[i];
        int number = number_of(&t->department_names, row->cells[DEPARTMENT]);
        if (uses[number] > 1) continue;
        say("%s, line %ld: the department '%.60s' has %s", t->table.path, row->line, row->cells[DEPARTMENT],
            uses[number] ? "only one ticket to learn from; is it misspelt?"
                         : "tickets only in the last fifth, which is held out; is it misspelt, or the file sorted?");
        uses[number] = 2; /* named once */
        named++;
    }
    free(uses);
}

/* ---- Files ----------------------------------------------------------------------------------------------------- */

static bool has_column(const struct table *table, enum column column) {
    return table->has[column] || failure("%s, line %ld: the header has no column '%s', which training needs",
                                         table->path, table->header_line, table->names[column]);
}

/* A new model learns priorities if any ticket has one, and an earlier model if it has that output. */
static bool learns_priority(const struct table *table, const wick_model *earlier) {
    if (earlier) return wick_info(earlier)->output_count > 1;
    for (int i = 0; i < table->count; i++)
        if (*table->rows[i].cells[PRIORITY]) return true;
    say("%s has no priorities, so the model learns only the departments", table->path);
    return false;
}

bool read_examples(const char *path, const struct format *format, const wick_model *earlier, struct tickets *t) {
    if (!read_table(path, format, &t->table) || !has_column(&t->table, DEPARTMENT)) return false;
    drop_rows_without(&t->table, DEPARTMENT);
    if (t->table.count == 0) return failure("%s has no ticket with a department to learn from", path);
    t->has_priority = learns_priority(&t->table, earlier);
    if (t->has_priority && !has_column(&t->table, PRIORITY)) return false;
    t->count = t->table.count;
    t->held_out = t->count / HELD_OUT_SHARE;
    if (!(earlier ? load_lexicons(t, earlier) : make_lexicons(t))) return false;

    encode_inputs(t);
    if (!encode_targets(t)) return false;
    if (t->has_priority) weigh_priorities(t);
    if (!earlier) note_rare_departments(t);
    say("%s: %d tickets to learn from and %d held out, in %d departments", path, t->count - t->held_out, t->held_out,
        t->departments);
    return true;
}

bool read_new_tickets(const char *path, const struct format *format, const wick_model *model, struct tickets *t) {
    if (!read_table(path, format, &t->table) || !load_lexicons(t, model)) return false;
    t->has_priority = learns_priority(&t->table, model);
    t->count = t->table.count;
    encode_inputs(t);
    return true;
}

void free_tickets(struct tickets *t) {
    free(t->title.ids);
    free(t->body.ids);
    free(t->tags);
    free(t->priority);
    free(t->priority_weight);
    free(t->department);
    free_table(&t->table);
    free_lexicon(&t->words);
    free_lexicon(&t->tag_names);
    free_lexicon(&t->department_names);
}
