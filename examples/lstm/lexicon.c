/* Numbers for names, with Jansson's objects as the hash tables. */
#include "lexicon.h"

#include <stdlib.h>
#include <string.h>

#include "common/output.h"
#include "text.h"

struct entry {
    const char *key, *name;
    json_int_t uses;
};

/* Under each name in lower case, the tally holds the uses of each of its spellings. */
void count_name(json_t *tally, const char *name) {
    char *key = folded(name);
    if (!json_object_get(tally, key)) json_object_set_new(tally, key, or_exit(json_object()));
    json_t *spellings = json_object_get(tally, key);
    json_int_t uses = json_integer_value(json_object_get(spellings, name));
    json_object_set_new(spellings, name, or_exit(json_integer(uses + 1)));
    free(key);
}

static struct entry entry_of(const char *key, json_t *spellings) {
    struct entry entry = {key, key, 0};
    json_int_t most = 0;
    const char *spelling = NULL;
    json_t *count = NULL;
    json_object_foreach(spellings, spelling, count) {
        json_int_t uses = json_integer_value(count);
        entry.uses += uses;
        if (uses <= most) continue;
        most = uses;
        entry.name = spelling;
    }
    return entry;
}

/* Takes over the array of names. */
static struct lexicon lexicon_of(json_t *names) {
    struct lexicon lexicon = {names, or_exit(json_object())};
    for (int i = 0; i < lexicon_size(&lexicon); i++) {
        char *key = folded(name_of(&lexicon, i));
        json_object_set_new(lexicon.numbers, key, or_exit(json_integer(i)));
        free(key);
    }
    return lexicon;
}

static int commonest_first(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    if (a->uses != b->uses) return a->uses > b->uses ? -1 : 1;
    return strcmp(a->key, b->key);
}

struct lexicon commonest_names(json_t *tally, int most) {
    struct entry *entries = zeroed(json_object_size(tally), sizeof *entries);
    size_t count = 0;
    const char *key = NULL;
    json_t *spellings = NULL;
    json_object_foreach(tally, key, spellings) {
        entries[count++] = entry_of(key, spellings);
    }
    qsort(entries, count, sizeof *entries, commonest_first);

    json_t *names = or_exit(json_array());
    for (size_t i = 0; i < count && i < (size_t)most; i++)
        json_array_append_new(names, or_exit(json_string(entries[i].name)));
    free(entries);
    json_decref(tally);
    return lexicon_of(names);
}

int lexicon_size(const struct lexicon *lexicon) {
    return (int)json_array_size(lexicon->names);
}

const char *name_of(const struct lexicon *lexicon, int number) {
    return json_string_value(json_array_get(lexicon->names, number));
}

int number_of(const struct lexicon *lexicon, const char *name) {
    char *key = folded(name);
    json_t *number = json_object_get(lexicon->numbers, key);
    free(key);
    return number ? (int)json_integer_value(number) : -1;
}

bool save_lexicon(const struct lexicon *lexicon, wick_model *model, const char *key) {
    char *text = or_exit(json_dumps(lexicon->names, JSON_COMPACT));
    bool saved = wick_did(wick_set_text(model, key, text) == WICK_OK);
    free(text);
    return saved;
}

bool load_lexicon(struct lexicon *lexicon, const wick_model *model, const char *key, int most) {
    const char *text = wick_get_text(model, key);
    if (!text) return failure("the model has no %s, so it was not trained on real tickets; train one with --csv", key);

    json_t *names = json_loads(text, 0, NULL);
    bool sound = json_is_array(names) && json_array_size(names) <= (size_t)most;
    for (size_t i = 0; i < json_array_size(names); i++) sound &= json_is_string(json_array_get(names, i));
    if (!sound) {
        json_decref(names);
        return failure("the model is damaged: its text '%s' is not a list of at most %d names", key, most);
    }
    *lexicon = lexicon_of(names);
    return true;
}

void free_lexicon(struct lexicon *lexicon) {
    json_decref(lexicon->names);
    json_decref(lexicon->numbers);
}
