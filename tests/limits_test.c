/* What is past a stated limit is refused from its header or its size. Each refusal here has only a few MiB of address
 * space to spare, and the files are holes of up to a TiB, which nothing could read to their ends. */
#include "support.h"

#include "base/host.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define TIB ((off_t)1 << 40)

static wick_device *device;
static struct rlimit usual;

static int cap_memory(void **state) {
    char pages[32] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    (void)state;
    if (!file) return -1;
    bool known = fgets(pages, sizeof pages, file) && !getrlimit(RLIMIT_AS, &usual);
    fclose(file);
    rlim_t cap = strtoul(pages, NULL, 10) * (rlim_t)getpagesize() + WICK_MIB(24);
    return known ? setrlimit(RLIMIT_AS, &(struct rlimit){cap, usual.rlim_max}) : -1;
}

static int lift_cap(void **state) {
    (void)state;
    return setrlimit(RLIMIT_AS, &usual);
}

/* The bytes, and then a hole. */
static const char *file_of(const void *bytes, size_t count, off_t hole) {
    const char *path = scratch_path("large");
    write_file(path, bytes, count);
    if (truncate(path, (off_t)count + hole) != 0) skip();
    return path;
}

#define FILE_OF(text, hole) file_of(text, sizeof(text) - 1, hole)

/* Each is 30,000 pixels wide and 10,000 high. */
static void images(void **state) {
    (void)state;
    static const char png[] = "\x89PNG\r\n\x1a\n\0\0\0\15IHDR\0\0\x75\x30\0\0\x27\x10\10\0\0\0\0sum.\0\0\0\1IDAT";
    static const char jpeg[] = "\xff\xd8\xff\xc0\0\13\10\x27\x10\x75\x30\1\1\x11\0";
    static const char gif[] = "GIF89a\x30\x75\x10\x27\0\0\0";
    static const char bmp[] = "BMsize\0\0\0\0\x36\0\0\0\x28\0\0\0\x30\x75\0\0\x10\x27\0\0\1\0\x18\0";
    assert_refused(!wick_read_image(FILE_OF(png, TIB)), "large", "250,000,000 pixels", "30000 wide");
    assert_refused(!wick_read_image(FILE_OF(jpeg, TIB)), "large", "250,000,000 pixels", "30000 wide");
    assert_refused(!wick_read_image(FILE_OF(gif, TIB)), "large", "250,000,000 pixels", "30000 wide");
    assert_refused(!wick_read_image(FILE_OF(bmp, TIB)), "large", "250,000,000 pixels", "30000 wide");
    assert_refused(!wick_read_image(FILE_OF("a film", TIB)), "large", "not a JPEG");

    const char *small = WICK_SOURCE "/tests/images/plain.png";
    wick_image_list endless = {.count = INT32_MAX, .paths = &small};
    assert_refused(!wick_read_image(small, .height = 10000, .width = 30000), "250,000,000 pixels");
    assert_refused(!wick_read_images(NULL, &endless, .height = 999, .width = 999), "this machine has", "smaller");
}

static void arrays(void **state) {
    (void)state;
    static const char npy[] = "\x93NUMPY\1\0\x44\0{'descr': '|u1', 'fortran_order': False, 'shape': (1048576,1048576)}";
    static const char idx[] = "\0\0\10\2\0\x10\0\0\0\x10\0\0";
    assert_refused(!wick_read_npy(FILE_OF(npy, TIB)), "large", "1 TiB", "this machine has");
    assert_refused(!wick_read_npy(FILE_OF("\x93NUMPY\2\0\xff\xff\xff\x7f", TIB)), "large", "header", "the limit is");
    assert_refused(!wick_read_idx(FILE_OF(idx, TIB)), "large", "1 TiB", "this machine has");
    assert_refused(!wick_read_idx(FILE_OF(idx, 100)), "large", "truncated");
}

/* No tensor is too large on its own. */
static const char *many_tensors(void) {
    enum { COUNT = 1024, BYTES = 1 << 30 };
    static char start[COUNT * 100];
    char *header = start + sizeof(uint64_t), *end = header;
    for (long long i = 0; i < COUNT; i++)
        end += sprintf(end, "%c\"%lld\":{\"dtype\":\"U8\",\"shape\":[%d],\"data_offsets\":[%lld,%lld]}", i ? ',' : '{',
                       i, BYTES, i * BYTES, (i + 1) * BYTES);
    *end++ = '}';
    memcpy(start, &(uint64_t){(uint64_t)(end - header)}, sizeof(uint64_t));
    return file_of(start, (size_t)(end - start), TIB);
}

static void model_files(void **state) {
    (void)state;
    assert_refused(!wick_read_safetensors(many_tensors()), "large", "1 TiB", "this machine has");
    assert_refused(!wick_load(device, many_tensors(), NULL), "large", "1 TiB", "this machine has");
    assert_refused(!wick_load(device, FILE_OF("\1\0\0\2\0\0\0\0", TIB), NULL), "large", "32 MiB");
    assert_refused(!wick_load(device, FILE_OF("{\"wick\": 1,", TIB), NULL), "large", "16 MiB");
}

static void assert_layers_refused(const char *layers, const char *words) {
    char *text = host_format("{'wick': 1, 'outputs': [{'name': 'y'}], 'layers': ["
                             "{'name': 'x', 'type': 'input', 'shape': [16384, 16384, 4]}, %s]}",
                             layers);
    assert_refused(!model_from(device, text, 0), words);
    free(text);
}

static void descriptions(void **state) {
    (void)state;
    assert_layers_refused("{'name': 'y', 'type': 'upsample2d'}", "2^31 - 1 elements");
    assert_layers_refused("{'name': 'y', 'type': 'zero_pad2d', 'padding': 16384}", "2^31 - 1 elements");
    assert_layers_refused("{'name': 'y', 'type': 'zero_pad2d', 'padding': 2147483647}", "16,384");
    assert_layers_refused("{'name': 'y', 'type': 'avg_pool2d', 'window': 16385}", "16,384");
    assert_layers_refused("{'name': 'y', 'type': 'parameter', 'shape': [65536, 65536]}", "2^31 - 1 elements");
    assert_layers_refused("{'name': 'y', 'type': 'reshape', 'shape': [-1, 2147483647, 2147483647, 2147483647]}",
                          "do not divide");
    assert_layers_refused("{'name': 'r', 'type': 'reshape', 'shape': [-1, 4]},"
                          "{'name': 'y', 'type': 'conv1d', 'filters': 1, 'kernel': 65536, 'dilation': 65536}",
                          "16,384");
    assert_layers_refused("{'name': 'f', 'type': 'flatten'}, {'name': 'y', 'type': 'batch_norm'}", "just under 2^31");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(images, cap_memory, lift_cap),
        cmocka_unit_test_setup_teardown(arrays, cap_memory, lift_cap),
        cmocka_unit_test_setup_teardown(model_files, cap_memory, lift_cap),
        cmocka_unit_test_setup_teardown(descriptions, cap_memory, lift_cap),
    };
    device = open_device((wick_device_opts){.name = "cpu"});
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    wick_close(device);
    return failed;
}
