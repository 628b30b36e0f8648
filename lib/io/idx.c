/* The IDX format: two zero bytes, a type, a rank, that many big-endian sizes, and the values. */
#include "base/arrays.h"
#include "base/os.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <zlib.h>

enum { TYPE_UNSIGNED_BYTE = 8, BEST_DEFLATE_RATIO = 1032 };

static wick_status read_bytes(gzFile file, void *to, size_t bytes, size_t *got) {
    int code;
    *got = gzfread(to, 1, bytes, file);
    gzerror(file, &code);
    if (code == Z_MEM_ERROR) return fail(WICK_NO_MEMORY, "the host is out of memory");
    if (code == Z_ERRNO) return fail(WICK_BAD_FILE, "reading failed: %s", strerror(errno));
    if (code == Z_BUF_ERROR) return fail(WICK_BAD_FILE, "it is truncated: its gzip stream ends early");
    return code == Z_OK ? WICK_OK : fail(WICK_BAD_FILE, "it is damaged: its gzip stream does not unpack");
}

static wick_status read_shape(gzFile file, wick_shape *shape) {
    unsigned char magic[4];
    uint32_t sizes[WICK_MAX_RANK];
    size_t got;
    TRY(read_bytes(file, magic, sizeof magic, &got));
    if (got < sizeof magic || magic[0] || magic[1]) return fail(WICK_BAD_FILE, "it is not an IDX file");
    if (magic[2] != TYPE_UNSIGNED_BYTE)
        return fail(WICK_BAD_FILE, "its values are of IDX type %d, and wick reads only bytes, type 8", magic[2]);
    if (magic[3] < 1 || magic[3] > WICK_MAX_RANK)
        return fail(WICK_BAD_FILE, "it has %d axes, and must have 1 to %d", magic[3], WICK_MAX_RANK);
    TRY(read_bytes(file, sizes, magic[3] * sizeof *sizes, &got));
    if (got < magic[3] * sizeof *sizes) return fail(WICK_BAD_FILE, "it is truncated, within its header");
    for (int i = 0; i < magic[3]; i++) {
        if (ntohl(sizes[i]) > INT_MAX) return fail(WICK_BAD_FILE, "one of its sizes is over the limit of 2^31 - 1");
        *shape = with_last(*shape, (int)ntohl(sizes[i]));
    }
    return WICK_OK;
}

static wick_status read_values(gzFile file, size_t file_bytes, wick_arrays *arrays) {
    wick_shape shape = {0};
    TRY(read_shape(file, &shape));
    size_t wanted = wick_elements(shape), got, more;
    if (wanted / (gzdirect(file) ? 1 : BEST_DEFLATE_RATIO) > file_bytes)
        return fail(WICK_BAD_FILE, "it is truncated: its header promises %s, which %zu bytes cannot hold",
                    shape_phrase(shape).text, file_bytes);
    TRY(need_memory_for(wanted));
    void *values = arrays_add(arrays, "idx", WICK_U8, shape);
    TRY(values ? read_bytes(file, values, wanted, &got) : failure());
    if (got < wanted)
        return fail(WICK_BAD_FILE, "it is truncated: its header promises %s, which is %zu bytes, and there are %zu",
                    shape_phrase(shape).text, wanted, got);
    TRY(read_bytes(file, &(char){0}, 1, &more)); /* Reaching the end also checks a gzip stream's CRC. */
    return more ? fail(WICK_BAD_FILE, "it is longer than the %s that its header promises", shape_phrase(shape).text)
                : WICK_OK;
}

wick_arrays *wick_read_idx(const char *path) {
    FILE *plain;
    size_t bytes;
    if (os_open_file(path, &plain, &bytes)) return NULL;
    fclose(plain);

    gzFile file = gzopen(path, "rbe"); /* It passes a plain file through. */
    wick_arrays *arrays = arrays_new();
    wick_status status =
        file && arrays ? read_values(file, bytes, arrays) : fail(WICK_NO_MEMORY, "the host is out of memory");
    if (status) prefix_error("%s", path);
    if (file) gzclose(file);
    return arrays_unless(status, arrays);
}
