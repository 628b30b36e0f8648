/* How far a model's training has got, as the entries under "train/" in the metadata of its file. */
#pragma once

#include "model/model.h"

/* A model that has taken no step has none. */
wick_status write_course(const wick_model *model, json_t *metadata);
wick_status read_course(wick_model *model, const json_t *metadata);
