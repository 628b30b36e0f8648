/* Numbers for names: the words, the tags or the departments that a model knows. Letter case makes no difference. */
#ifndef LSTM_LEXICON_H
#define LSTM_LEXICON_H

#include <jansson.h>
#include <wick.h>

struct lexicon {
    json_t *names;   /* an array, commonest first */
    json_t *numbers; /* an object: each name's place in it, by the name in lower case */
};

/* Counts one use of a name in `tally`, which starts as an empty JSON object. */
void count_name(json_t *tally, const char *name);

/* The `most` commonest names of the tally, which it frees. Each has its commonest spelling. */
struct lexicon commonest_names(json_t *tally, int most);

int lexicon_size(const struct lexicon *lexicon);
const char *name_of(const struct lexicon *lexicon, int number);

/* -1 for a name that it does not have. */
int number_of(const struct lexicon *lexicon, const char *name);

/* Keep the lexicon in the model, and so in its file, as a JSON array of names. Both say why they fail. */
bool save_lexicon(const struct lexicon *lexicon, wick_model *model, const char *key);
bool load_lexicon(struct lexicon *lexicon, const wick_model *model, const char *key, int most);

void free_lexicon(struct lexicon *lexicon);

#endif
