/* wick-lstm reads CSV as people and spreadsheets save it: to the same model, or to a message with the line. */
#include "harness.h"

#define HEADER "title,body,tags,priority,department\n"
#define FIRST "No sound,\"It is \"\"mute\"\",\nsince May\",audio|urgent,0.75,support\n"
#define REST "Refund,Paid twice for a 5\" disk,,0.5,billing\nÉcran,noir,urgent,1,support\nBill,late,,0,billing\n"

static void train_on(const char *text, size_t folder) {
    write_text("tickets.csv", text);
    succeeds("wick-lstm --csv tickets.csv --epochs 1 --out %zu", folder);
}

static void other_forms_give_the_same_model(void **state) {
    (void)state;
    static const char *const forms[] = {
        "\xef\xbb\xbf" HEADER FIRST REST,
        "\"Q3\" tickets, \"all\"\n\n,,,,\n" HEADER "\n" FIRST " \n,,,,\n" REST ",,,,\n\n",
        "title,body,tags,priority,department\r\nNo sound,\"It is \"\"mute\"\",\r\nsince "
        "May\",audio|urgent,0.75,support\r\n"
        "Refund,Paid twice for a 5\" disk,,0.5,billing\rÉcran,noir,urgent,1,support\r\nBill,late,,0,billing",
        "sep=;\ntitle;body;tags;priority;department;\nNo sound;It is mute, since May;audio, urgent;0,75;support;\n"
        "Refund;\"Paid twice for a 5\"\" disk\";;0,5;billing;\nÉcran;noir;urgent;1,0;support;\nBill;late;;0;billing;\n",
        "Department \tid\tPRIORITY\tTags\t\"Body\"\tTitle\nsupport\t1\t7.5e-1\taudio|urgent\tit is mute since may\tno "
        "sound\n"
        "billing\t2\t.5\t\tPaid twice for a 5 disk\tRefund\n Support "
        "\t\t1\tURGENT\tnoir\tÉCRAN\nbilling\t4\t0\t\tlate\tBill\n",
        HEADER "No sound,It is mute since May,audio|urgent,High,support\nRefund,Paid twice for a 5 disk,,50 %,billing\n"
               "Écran,noir,urgent,URGENT,support\nBill,late,,lowest,billing\n",
        /* An accent of its own, a soft hyphen, full-width letters, and a mark for the direction of writing. */
        HEADER FIRST "Re\u00adfund,Paid twice for a 5 disk,,0.5,billing\nE\u0301cran,ｎｏｉｒ,urgent,1,\u200esupport\n"
                     "Bill,late,,0,billing\n",
    };
    train_on(HEADER FIRST REST, 0);
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        train_on(forms[i], i + 1);
        succeeds("cmp 0/model.safetensors %zu/model.safetensors", i + 1);
    }
}

static void other_encodings_and_column_names_can_be_given(void **state) {
    (void)state;
    train_on(HEADER FIRST REST, 0);
    succeeds("for name in utf-16 windows-1252; do iconv -f utf-8 -t $name tickets.csv >other.csv &&"
             "wick-lstm --csv other.csv --encoding $name --epochs 1 --out 1 &&"
             "cmp 0/model.safetensors 1/model.safetensors || exit; done");
    fails("line 5: the byte 0xc9 is not UTF-8 text", "wick-lstm --csv other.csv");
    fails("no encoding named 'morse'", "wick-lstm --csv other.csv --encoding morse");

    write_text("other.csv", "Тема,Description,Labels,Urgency,Assigned team\n" FIRST REST);
    succeeds("wick-lstm --csv other.csv --title ТЕМА --body description --tags labels --priority urgency "
             "--department 'assigned team' --epochs 1 --out 2 && cmp 0/model.safetensors 2/model.safetensors");
}

/* The vocabulary in the model file shows how the text was split. */
static void text_without_spaces_is_split_into_characters(void **state) {
    (void)state;
    train_on("title,body,department\n包裹wifi没到,น้ำไม่,a\nﾊﾟｽ,\u1112\u1161\u11ab हिन्दी STRASSE Straße,b\n", 0);
    succeeds("grep -ao 'user/vocabulary[^]]*' 0/model.safetensors | tr -d '\"\\\\'");
    assert_printed("[strasse,wifi,हिन्दी,น้ํ,ม่,า,ไ,ス,パ,到,包,没,裹,한\n");
}

static void a_file_past_the_limits_is_refused(void **state) {
    (void)state;
    fails("larger than the limit of 1 GiB", "truncate -s 1025M huge.csv; wick-lstm --csv huge.csv");
    fails("line 1: the row has more than the limit of 100000 cells",
          "yes , | head -n 200000 | tr -d '\\n' | wick-lstm --csv /dev/stdin");
}

static void a_huge_cell_is_read_up_to_the_limit(void **state) {
    (void)state;
    const char *outs[] = {"limit", "huge"};
    const int words[] = {256, 50000};
    write_text("start.csv", HEADER FIRST REST);
    for (int i = 0; i < 2; i++)
        succeeds(
            "(head -n 3 start.csv; echo 'Log,\"'; yes error | head -n %d; echo '\",,0,support'; tail -n 3 start.csv) |"
            "wick-lstm --csv /dev/stdin --epochs 1 --out %s",
            words[i], outs[i]);
    assert_said("only the first 256 words of a body are read, which cuts 1 of them");
    succeeds("cmp limit/model.safetensors huge/model.safetensors");
}

static void wrong_files_get_the_line_and_the_cause(void **state) {
    (void)state;
    static const struct {
        const char *text, *cause;
    } files[] = {
        {"", "is empty"},
        {HEADER, "no tickets below its header"},
        {FIRST REST, "has no header"},
        {"Export\ntitle,body,priority\na,b,1\n", "line 2: the header has no column 'department'"},
        {"title,body,Title\n", "line 1: 2 columns are named 'title'"},
        {HEADER FIRST "a,b,,0,5,billing\n", "line 4: the header has 5 cells but this row 6"},
        {HEADER FIRST "\r\n\rTotal,7\n", "line 6: the header has 5 cells but this row only 2"},
        {HEADER FIRST "a,\"open,,1,billing\n", "line 4: a cell opens with a quote"},
        {HEADER "\"a\" b,c,,1,billing\n" FIRST, "line 2: a cell opens with a quote"},
        {HEADER FIRST "caf\xe9,b,,1,billing\n", "line 4: the byte 0xe9 is not UTF-8"},
        {HEADER FIRST "a,b,,P1,billing\n", "line 4: the priority is 'P1'"},
        {HEADER FIRST "a,b,,120%,billing\n", "line 4: the priority is '120%'"},
        {HEADER FIRST "\xf4\x90\x80\x80,b,,1,billing\n", "line 4: the byte 0xf4 is not UTF-8"},
        {HEADER FIRST "a,b,,NaN,billing\n", "line 4: the priority is 'NaN'"},
        {HEADER FIRST "a,b,,3,billing\n", "line 4: the priority is '3'"},
        {HEADER "a,b,,1,\n", "no ticket with a department"},
        {HEADER FIRST, "the file has 1"},
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        write_text("tickets.csv", files[i].text);
        fails(files[i].cause, "wick-lstm --csv tickets.csv");
    }
    fails("cannot read nowhere.csv", "wick-lstm --csv nowhere.csv");
    fails("Is a directory", "wick-lstm --csv .");
    succeeds("test ! -e out");
}

static void unfinished_tickets_do_not_stop_training(void **state) {
    (void)state;
    train_on(HEADER "a,b,,,billing\n" FIRST REST, 0);
    train_on(HEADER "a,b,,,billing\nnew,ticket,,1,\n" FIRST REST "Total,,,2.25,\n", 1);
    assert_said("line 3: the department is empty, so the row is left out; 2 such in all");
    assert_said("the priority is empty in 1 of the tickets");
    succeeds("cmp 0/model.safetensors 1/model.safetensors");

    /* Were empty priorities taken as 0, they would outweigh the one that is known. */
    write_text("tickets.csv", HEADER "a,b,,,x\na,b,,,y\na,b,,,y\na,b,,1,x\n");
    succeeds("wick-lstm --csv tickets.csv >/dev/null");
    succeeds("wick-lstm --load out/lstm/model.safetensors --apply tickets.csv --json");
    assert_true(printed_number(0, "priority") > 0.5);
}

static void a_department_with_one_ticket_is_pointed_out(void **state) {
    (void)state;
    train_on(HEADER "a,b,,1,biling\n" FIRST REST REST, 0);
    assert_said("line 2: the department 'biling' has only one ticket");
}

static void a_department_has_its_commonest_spelling(void **state) {
    (void)state;
    train_on(HEADER "a,b,,1,BILLING\n" FIRST REST, 0);
    succeeds("grep -aq billing 0/model.safetensors && ! grep -aq BILLING 0/model.safetensors");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PROGRAM_TEST(other_forms_give_the_same_model),
        PROGRAM_TEST(other_encodings_and_column_names_can_be_given),
        PROGRAM_TEST(text_without_spaces_is_split_into_characters),
        PROGRAM_TEST(a_file_past_the_limits_is_refused),
        PROGRAM_TEST(a_huge_cell_is_read_up_to_the_limit),
        PROGRAM_TEST(wrong_files_get_the_line_and_the_cause),
        PROGRAM_TEST(unfinished_tickets_do_not_stop_training),
        PROGRAM_TEST(a_department_has_its_commonest_spelling),
        PROGRAM_TEST(a_department_with_one_ticket_is_pointed_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
