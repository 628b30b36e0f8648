/* wick_doctor(): loads each piece of the GPU stack just as a model would, and reports on it. */
#include "cuda/vendor/cudnn_library.h"

#include <string.h>

struct visit {
    wick_check_callback *report;
    void *user;
    char complaint[MESSAGE_BYTES]; /* the first one */
};

static void announce(const struct visit *visit, const char *name) {
    visit->report(visit->user, &(wick_check){.check = name});
}

/* Unless the check is ok, the recorded error is its cause and its remedy. */
static bool conclude(struct visit *visit, wick_check check) {
    char text[MESSAGE_BYTES];
    check.finished = true;
    if (!check.ok) {
        snprintf(text, sizeof text, "%s", wick_error());
        if (!*visit->complaint) memcpy(visit->complaint, text, sizeof text);
        char *split = strrchr(text, ';');
        if (split) *split = '\0';
        check.cause = text;
        check.remedy = split ? split + 1 + strspn(split + 1, " ") : FETCH_REMEDY;
    }
    visit->report(visit->user, &check);
    return check.ok;
}

static bool conclude_library(struct visit *visit, const char *name, const struct library *library, bool ok) {
    struct phrase version = version_phrase(library->version);
    return conclude(visit, (wick_check){.check = name,
                                        .ok = ok,
                                        .path = *library->path ? library->path : NULL,
                                        .version = library->version ? version.text : NULL});
}

static bool check_library(struct visit *visit, struct library *library) {
    announce(visit, library->name);
    return conclude_library(visit, library->name, library, !library_need(library));
}

static bool check_cudnn(struct visit *visit) {
    bool ok = check_library(visit, &cudnn_library);
    for (const struct library *part = cudnn_parts; part < cudnn_parts + CUDNN_PARTS && *part->path; part++)
        conclude_library(visit, part->name, part, part->ready);
    return ok;
}

static bool check_card(struct visit *visit, int number) {
    wick_device device = {.settings.card = number};
    char name[16], facts[sizeof device.description + 48];
    snprintf(name, sizeof name, "gpu:%d", number);
    announce(visit, name);
    if (card_open(&device)) return conclude(visit, (wick_check){.check = name});

    int capability = card_of(&device)->capability;
    snprintf(facts, sizeof facts, "%s, compute capability %d.%d", device.description, capability / 10, capability % 10);
    card_close(&device);
    return conclude(visit, (wick_check){.check = name, .ok = true, .version = facts});
}

wick_status wick_doctor(wick_check_callback *report, void *user) {
    struct visit visit = {.report = report, .user = user};
    if (!report) return fail(WICK_INVALID, "wick_doctor needs a callback");

    announce(&visit, "driver");
    bool has_driver = conclude_library(&visit, "driver", &driver_library, !driver_start());
    bool has_compiler = check_library(&visit, &nvrtc_library), has_card = false;
    int cards = 0;
    if (has_driver && has_compiler) {
        driver.cuDeviceGetCount(&cards);
        for (int number = 0; number < MAX(cards, 1); number++) has_card |= check_card(&visit, number);
    }
    bool has_cublas = check_library(&visit, &cublas_library), has_cudnn = check_cudnn(&visit);
    return has_card && has_cublas && has_cudnn ? WICK_OK : fail(WICK_DEVICE_ERROR, "%s", visit.complaint);
}
