/* Tickets as the arrays of numbers that the model takes. */
#ifndef LSTM_TICKETS_H
#define LSTM_TICKETS_H

#include "lexicon.h"
#include "table.h"

enum { VOCABULARY = 2000, TAGS = 12 };

struct texts {
    int32_t *ids; /* [count, length] */
    int length;
};

struct tickets {
    int count, departments;
    int held_out; /* the last ones, for validation */
    bool padded;  /* id 0 is no word, and fills short texts */
    bool has_priority;
    struct texts title, body;
    float *tags;            /* [count, TAGS], 1 for each tag that the ticket has */
    float *priority;        /* [count], from 0 to 1 */
    float *priority_weight; /* [count], 0 for a ticket without a priority; NULL if all have one */
    float *department;      /* [count, departments], 1 for the ticket's own */

    /* Of tickets from a file: their text, and the names that the numbers stand for. */
    struct table table;
    struct lexicon words, tag_names, department_names;
};

/* These fill in zeroed tickets or say why they cannot. Either way the caller frees the tickets. */

/* 1,280 random rows, as in Keras's guide to the functional API. `earlier` is the model that they are for, or NULL. */
bool make_random_examples(uint64_t seed, const wick_model *earlier, struct tickets *tickets);

/* Tickets to learn from, numbered as the `earlier` model numbers them or, if that is NULL, by what is commonest. */
bool read_examples(const char *path, const struct format *format, const wick_model *earlier, struct tickets *tickets);

/* Tickets to route, whose priority and department are left at zero. */
bool read_new_tickets(const char *path, const struct format *format, const wick_model *model, struct tickets *tickets);

/* Stores the words, tags and departments in a new model, if the tickets have any. */
bool keep_lexicons(const struct tickets *tickets, wick_model *model);

void free_tickets(struct tickets *tickets);

#endif
