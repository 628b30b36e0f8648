/* From CUDA C source to kernels on the card, through NVRTC and two caches. A source may include the headers of
 * lib/math/ and lib/cuda/kernels/ by their paths under lib/, as in  #include "math/scalar.h",  and nothing else. */
#pragma once

#include "cuda/card.h"

struct module;

/* The loaded module for a source: from memory, from the disk cache, or compiled now. Call these inside the context.
 * Modules are shared and counted, and the last few that were released stay loaded. */
wick_status module_get(struct card *card, const char *source, struct module **module);

/* The card must have finished with its kernels. NULL is allowed. */
void module_release(struct card *card, struct module *module);

/* A kernel that the source declares extern "C". It lasts as long as the module is held. */
wick_status module_kernel(const struct module *module, const char *name, CUfunction *kernel);

/* Loads NVRTC, and gives the newest architecture that it knows and such a card can run; 0 if the card is too old. */
wick_status compiler_target(int capability, int *target);

/* Only compiles, which needs no card. The caller frees the image. */
wick_status compile_image(const char *source, int capability, char **image, size_t *bytes);

/* A card's set of loaded modules. Outside the context, as in a forked child, they are only forgotten. */
struct modules *modules_new(void);
void modules_free(struct modules *modules, bool in_context);
