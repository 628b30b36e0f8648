/* The answer to chapter 8, first part: these lines go into wick.h, beside those of the other layers. */
#include <wick.h>

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    int units; /* required */
    bool frozen;
    wick_node weights_of;
} wick_glu_opts;

/* A gated linear unit, (x kernel + bias) sigmoid(x gate_kernel + gate_bias), on the last axis. */
wick_node wick_glu_with(wick_model *model, const wick_glu_opts *opts);
#define wick_glu(model, ...) wick_glu_with(model, WICK_OPTS_(wick_glu, .input = __VA_ARGS__))
