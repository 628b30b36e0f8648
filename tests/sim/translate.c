/* Rewrites __global__, __launch_bounds__ and __shared__ in preprocessed source, word by word. */
#include "translate.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct text {
    const char *start;
    int length;
};

struct translation {
    FILE *out, *table;
    struct text previous, bounds;
    bool in_kernel_head, in_dynamic_shared;
};

static bool is(struct text word, const char *name) {
    return word.length == (int)strlen(name) && !strncmp(word.start, name, word.length);
}

static bool in_word(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

static const char *after_token(const char *at) {
    const char first = *at++;
    if (first == '"' || first == '\'') {
        while (*at && *at != first && *at != '\n') at += at[0] == '\\' && at[1] ? 2 : 1;
        return at + (*at == first);
    }
    while (in_word(first) && in_word(*at)) at++;
    return at;
}

static const char *after_parentheses(const char *at) {
    for (int depth = 0; *at; at++) {
        depth += (*at == '(') - (*at == ')');
        if (!depth) return at + 1;
    }
    return at;
}

static void list_kernel(struct translation *t, struct text name) {
    fprintf(t->table, "sim_describe<%.*s>(%.*s, \"%.*s\"%s%.*s),\n", name.length, name.start, name.length, name.start,
            name.length, name.start, t->bounds.length ? ", " : "", t->bounds.length, t->bounds.start);
    t->in_kernel_head = false;
    t->bounds.length = 0;
}

/* Writes what `word` becomes, and gives the place to go on from. */
static const char *translate_word(struct translation *t, struct text word) {
    const char *end = word.start + word.length, *next = end + strspn(end, " \t\n");
    if (is(word, "__global__")) {
        t->in_kernel_head = true;
        fputs("__attribute__((noinline))", t->out);
    } else if (is(word, "__launch_bounds__")) {
        end = after_parentheses(next);
        t->bounds = (struct text){next + 1, (int)(end - next) - 2};
    } else if (is(word, "__shared__")) {
        t->in_dynamic_shared = is(t->previous, "extern");
        if (!t->in_dynamic_shared && !is(t->previous, "static")) fputs("static ", t->out);
        if (!t->in_dynamic_shared) fputs("__attribute__((aligned(SIM_SHARED_ALIGNMENT)))", t->out);
    } else if (t->in_dynamic_shared && *next == '[') {
        t->in_dynamic_shared = false;
        fprintf(t->out, "*const %.*s asm(\"sim_shared\")", word.length, word.start);
        end = next + strcspn(next, "]");
        end += *end == ']';
    } else {
        if (t->in_kernel_head && *next == '(') list_kernel(t, word);
        fwrite(word.start, 1, word.length, t->out);
    }
    t->previous = word;
    return end;
}

void translate(const char *source, FILE *out) {
    char *rows = NULL;
    size_t bytes = 0;
    struct translation t = {.out = out, .table = open_memstream(&rows, &bytes), .bounds = {"", 0}};
    if (!t.table) abort();
    for (const char *at = source; *at;) {
        const char *end = after_token(at);
        if (in_word(*at))
            end = translate_word(&t, (struct text){at, (int)(end - at)});
        else
            fwrite(at, 1, end - at, out);
        at = end;
    }
    fclose(t.table);
    fprintf(out, "\nextern \"C\" __attribute__((visibility(\"default\"))) const sim_kernel sim_kernels[] = {\n%s{}};\n",
            rows);
    /* The last variable needs a margin like the others. */
    fputs("asm(\".section .bss.last, \\\"aw\\\", %nobits; .zero 256; .text\");\n", out);
    free(rows);
}
