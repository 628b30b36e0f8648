/* `wick plot`. */
#include "harness.h"

/* Its names mean something to DOT, SVG or a shell. */
static const char SIAMESE[] = "{\"wick\": 1, \"outputs\": [{\"name\": \"both\", \"loss\": \"mae\"}], \"layers\": ["
                              "{\"name\": \"a\\\"]; \\\\N\\\\\", \"type\": \"input\", \"shape\": [null, 3]},"
                              "{\"name\": \"<b>&lt;\", \"type\": \"dense\", \"units\": 3, \"activation\": \"relu\"},"
                              "{\"name\": \"$(é)\", \"type\": \"dense\", \"units\": 3, \"weights_of\": \"<b>&lt;\"},"
                              "{\"name\": \"both\", \"type\": \"concat\", \"inputs\": [\"<b>&lt;\", \"$(é)\"]}]}";

static void prints_layers_shapes_and_edges(void **state) {
    (void)state;
    write_text("model.json", SIAMESE);
    succeeds("wick plot model.json");
    assert_printed("\\ndense, relu\\n");
    assert_printed("6]\\nloss: mae");
    assert_printed("1 -> 3;\n    2 -> 3;\n");
    assert_printed("1 -> 2 [style=dashed");
    succeeds("wick plot model.json -o graph.dot && wick plot model.json | cmp - graph.dot");
}

static void draws_names_as_text(void **state) {
    (void)state;
    succeeds("dot -V");
    write_text("model.json", SIAMESE);
    succeeds("wick plot model.json -o '-a b;$x.svg' && cat './-a b;$x.svg'");
    assert_printed(">a&quot;]; \\N\\</text>");
    assert_printed(">&lt;b&gt;&amp;lt;</text>");
    assert_printed(">$(é)</text>");
    succeeds("wick plot model.json -o graph.PNG && head -c 4 graph.PNG | grep -aq PNG");
    fails("could not draw missing/graph.svg", "wick plot model.json -o missing/graph.svg");
}

static void says_what_is_wrong(void **state) {
    (void)state;
    write_text("model.json", SIAMESE);
    write_text("graph.png", "earlier");
    fails("install Graphviz", "PATH=$PROGRAMS wick plot model.json -o graph.png");
    fails("absent.json", "wick plot absent.json -o graph.png");
    succeeds("grep -q earlier graph.png");
    fails("cannot write", "wick plot model.json >/dev/full");
    is_wrong_usage(".png, .svg", "wick plot model.json -o graph.jpg");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(prints_layers_shapes_and_edges),
        PROGRAM_TEST(draws_names_as_text),
        PROGRAM_TEST(says_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
