/* wick-lstm: training on random rows and on tickets, and routing new ones. */
#include "harness.h"

#define MODEL "out/lstm/model.safetensors"

/* One word of the body gives the department away, in another script for each. */
static void write_tickets(void) {
    static const char *const kinds[] = {"my Invoice is wrong,,0.1,billing", "не работает ПРИНТЕР,,0.9,Поддержка",
                                        "我的包裹没到,,0.5,=配送"};
    FILE *file = or_exit(fopen("tickets.csv", "w"));
    fputs("title,body,tags,priority,department\n", file);
    for (int i = 0; i < 60; i++) fprintf(file, "ticket %d,%s\n", i % 7, kinds[i % 3]);
    assert_true(close_file(file, "tickets.csv"));
}

static void random_rows_give_the_guides_loss(void **state) {
    (void)state;
    succeeds("wick-lstm --epochs 2 --json");
    assert_float_equal(printed_number(0, "loss"), 1.29, 0.06);
    assert_true(printed_number(1, "loss") < printed_number(0, "loss"));
    assert_true(printed_number(1, "department_accuracy") <= 1);
    succeeds("wick-lstm --epochs 2 --resume");
    assert_printed("368,097");
    fails("not trained on real tickets",
          "printf 'title,body\\na,b' >new.csv; wick-lstm --load " MODEL " --apply new.csv");
}

static void it_routes_new_tickets_from_the_model_alone(void **state) {
    (void)state;
    write_tickets();
    succeeds("wick-lstm --csv tickets.csv --epochs 8 --batch-size 4 --json && rm tickets.csv");
    assert_said("48 tickets to learn from and 12 held out, in 3 departments");
    assert_float_equal(printed_number(7, "val_department_accuracy"), 1, 0);

    write_text("new.csv",
               "Body;Title\nпринтер не работает!;ticket\n\n我的包裹;ticket\nwrong INVOICE, is my;@ticket\n;?\n");
    succeeds("LC_ALL=C wick-lstm --load " MODEL " --apply new.csv --json");
    assert_int_equal(printed_lines(), 4);
    assert_string_equal(json_string_value(printed(0, "department")), "Поддержка");
    assert_string_equal(json_string_value(printed(1, "department")), "=配送");
    assert_string_equal(json_string_value(printed(2, "department")), "billing");
    assert_int_equal(printed_number(2, "line"), 5);
    assert_true(printed_number(0, "priority") > printed_number(2, "priority"));

    succeeds("wick-lstm --load " MODEL " --apply new.csv");
    assert_printed("line,title,department,confidence,priority\n2,\"ticket\",\"Поддержка\",");
    assert_printed("\"'=配送\"");
    assert_printed("\"'@ticket\"");
}

static void a_loaded_model_keeps_its_numbering(void **state) {
    (void)state;
    write_tickets();
    succeeds("wick-lstm --csv tickets.csv --epochs 2 --out whole");
    succeeds("wick-lstm --csv tickets.csv --epochs 1 && wick-lstm --csv tickets.csv --epochs 2 --resume");
    succeeds("cmp whole/model.safetensors " MODEL);

    succeeds("grep -v billing tickets.csv >fewer.csv; wick-lstm --csv fewer.csv --epochs 1 --out more --load " MODEL);
    assert_said("in 3 departments");
    fails("line 62: the model has no department 'sales'",
          "echo a,b,,0,sales >>tickets.csv; wick-lstm --csv tickets.csv --load " MODEL);
    fails("random rows would spoil it", "wick-lstm --resume");
    succeeds("cmp whole/model.safetensors " MODEL);
}

static void tags_and_priorities_are_optional(void **state) {
    (void)state;
    write_tickets();
    succeeds("sed 's/,,0..,/,/; 1s/tags,priority,//' tickets.csv >bare.csv");
    succeeds("wick-lstm --csv bare.csv --epochs 8 --batch-size 4 --json");
    assert_said("learns only the departments");
    assert_float_equal(printed_number(7, "val_department_accuracy"), 1, 0);
    succeeds("sed 's/,0..,/,,/' tickets.csv | wick-lstm --csv /dev/stdin --epochs 8 --batch-size 4 --out blank");
    succeeds("cmp blank/model.safetensors " MODEL);

    succeeds("wick-lstm --load " MODEL " --apply tickets.csv --json");
    assert_string_equal(json_string_value(printed(0, "department")), "billing");
    assert_true(json_is_null(printed(0, "priority")));

    succeeds("wick-lstm --csv tickets.csv --epochs 1");
    fails("line 1: the header has no column 'priority'", "wick-lstm --csv bare.csv --resume");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(random_rows_give_the_guides_loss),
        PROGRAM_TEST(it_routes_new_tickets_from_the_model_alone),
        PROGRAM_TEST(a_loaded_model_keeps_its_numbering),
        PROGRAM_TEST(tags_and_priorities_are_optional),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
