/* Prints where the model sends each ticket. */
#ifndef LSTM_ROUTE_H
#define LSTM_ROUTE_H

#include "tickets.h"

/* A CSV row or a JSON line for each ticket: its line, title, likeliest department, that likelihood, and priority. */
bool print_routes(const struct tickets *tickets, const wick_arrays *outputs, bool json);

#endif
