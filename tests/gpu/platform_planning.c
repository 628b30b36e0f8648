/* The real cuDNN plans every convolution of the conformance cases and the benchmark models for an H100 that is not
 * there, from its saved properties. That checks wick's descriptors against the library that will read them. */
#include "support.h"

#include "cuda/compiler.h"
#include "cuda/vendor/engines.h"

#include <dlfcn.h>
#include <glob.h>

static cudnnBackendDescriptor_t h100;
static int planned, unplanned;

/* cuDNN wants a driver to be there, and the toolkit's stub will do. It would load NVRTC anew for each plan. */
static const char *describe_h100(void) {
#if CUDNN_VERSION >= 90800
    static char json[1 << 16];
    if (!dlopen(STUB_DRIVER, RTLD_NOW)) return dlerror();
    if (library_need(&nvrtc_library) || library_need(&cudnn_library)) return wick_error();
    FILE *file = fopen(WICK_SOURCE "/tests/gpu/h100-cudnn-properties.json", "re");
    assert_non_null(file);
    int64_t length = (int64_t)fread(json, 1, sizeof json - 1, file);
    fclose(file);
    assert_ok(CUDNN(cudnnBackendCreateDescriptor, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &h100));
    assert_ok(CUDNN(cudnnBackendSetAttribute, h100, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, length,
                    json));
    return cudnn.cudnnBackendFinalize(h100) ? "this cuDNN cannot read the properties that an earlier one saved" : NULL;
#else
    return "cuDNN plans without a card only from version 9.8";
#endif
}

static bool has_plan(const struct op *op, int rows, bool tf32) {
    struct engines engines = {.properties = h100};
    struct engine_plan built = {0};
    if (!engines_list(&engines, op->kind, op->conv, rows, tf32))
        for (int config = 0; config < engines.count && !built.plan; config++) engine_build(&engines, config, &built);
    bool found = built.plan;
    if (!found) print_error("no plan for %s of layer %s: %s\n", op_name(op), op->layer, wick_error());
    engine_release(&built);
    engines_free(&engines);
    return found;
}

static wick_status plan_and_prepare(struct queue *queue, struct program *program) {
    for (const struct op *op = program->ops; op < program->ops + program->op_count; op++) {
        if (!is_conv(op) || conv_is_product(op->conv)) continue;
        planned++;
        unplanned += !has_plan(op, program->rows, true) || !has_plan(op, program->rows, false);
    }
    return cpu_backend.prepare(queue, program);
}

static void plan_models(wick_device *device, const char *pattern) {
    static const int batches[] = {1, 64};
    glob_t found;
    int before = planned;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        wick_model *model = wick_load(device, found.gl_pathv[i], NULL);
        if (!model) print_message("left out: %s\n", wick_error());
        for (int b = 0; model && b < COUNT_OF(batches); b++) assert_ok(wick_explain(model, .batch_size = batches[b]));
        wick_model_free(model);
    }
    globfree(&found);
    assert_true(planned > before);
}

static void every_convolution_has_a_deterministic_plan(void **state) {
    (void)state;
    const char *why_not = describe_h100();
    if (why_not) {
        print_message("%s\n", why_not);
        skip();
    }
    struct backend planner = cpu_backend;
    planner.prepare = plan_and_prepare;
    wick_device *device = open_device((wick_device_opts){.name = "cpu"});
    device->backend = &planner;
    plan_models(device, WICK_SOURCE "/tests/conformance/*/*/model.safetensors");
    plan_models(device, WICK_SOURCE "/bench/models/*.json");
    wick_close(device);
    cudnn.cudnnBackendDestroyDescriptor(h100);
    print_message("%d convolutions were planned\n", planned);
    assert_int_equal(unplanned, 0);
}

/* A card that is newer than NVRTC gets PTX. */
static void the_repacking_kernels_compile_for_old_and_future_cards(void **state) {
    (void)state;
    static const int capabilities[] = {CUDA_MAJOR == 12 ? 61 : 75, 90, 990};
    if (library_need(&nvrtc_library)) {
        print_message("%s\n", wick_error());
        skip();
    }
    for (int i = 0; i < COUNT_OF(capabilities); i++) {
        char *image = NULL;
        size_t bytes = 0;
        if (compile_image("#include \"cuda/kernels/vendor.cuh\"\n", capabilities[i], &image, &bytes))
            print_error("%s\n", wick_error());
        assert_true(bytes > 4);
        assert_memory_equal(image, capabilities[i] == 990 ? "//" : "\177E", 2);
        free(image);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_convolution_has_a_deterministic_plan),
        cmocka_unit_test(the_repacking_kernels_compile_for_old_and_future_cards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
