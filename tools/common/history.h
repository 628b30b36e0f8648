/* The history of a run, as history.csv and loss.svg. In memory it is a JSON array with an object of numbers for each
 * epoch, whose keys are the columns. */
#ifndef COMMON_HISTORY_H
#define COMMON_HISTORY_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Writes both files into the folder. The history has at least one epoch. */
bool write_history(json_t *history, const char *folder);

/* Removes both, if they are there. */
void remove_history(const char *folder);

/* Appends the epochs up to `last_epoch` from the folder's history.csv, if it has one. */
void read_history(json_t *history, const char *folder, int last_epoch);

/* Draws `loss` and `val_loss` against `epoch`. */
void draw_loss_curve(json_t *history, FILE *svg);

#endif
