#include "cuda/cache.h"
#include "base/os.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

/* FNV-1a, with its offset folded in so that a hash can start at 0. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count) {
    const uint64_t offset = 0xcbf29ce484222325U, prime = 0x100000001b3U;
    hash ^= offset;
    for (size_t i = 0; i < count; i++) hash = (hash ^ ((const unsigned char *)bytes)[i]) * prime;
    return hash ^ offset;
}

uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text) + 1);
}

/* A file is a checksum and then the content. The checksum covers the key too. */
struct entry {
    uint64_t checksum;
    const void *content;
    size_t bytes;
};

static bool entry_path(const char *folder, uint64_t key, char path[PATH_MAX]) {
    return folder && snprintf(path, PATH_MAX, "%s/%016" PRIx64, folder, key) < PATH_MAX;
}

void *cache_read(const char *folder, uint64_t key, size_t *bytes) {
    char path[PATH_MAX];
    FILE *file = NULL;
    uint64_t checksum = 0;
    if (!entry_path(folder, key, path) || os_open_file(path, &file, bytes)) return NULL;
    void *content = NULL;
    if (*bytes > sizeof checksum && fread(&checksum, sizeof checksum, 1, file)) {
        *bytes -= sizeof checksum;
        content = host_alloc(*bytes, 1);
    }
    bool whole = content && fread(content, *bytes, 1, file) && hash_bytes(key, content, *bytes) == checksum;
    fclose(file);
    if (whole) return content;
    free(content);
    return NULL;
}

static void write_entry(FILE *file, const void *content) {
    const struct entry *entry = content;
    fwrite(&entry->checksum, sizeof entry->checksum, 1, file);
    fwrite(entry->content, entry->bytes, 1, file);
}

void cache_write(const char *folder, uint64_t key, const void *content, size_t bytes) {
    char path[PATH_MAX];
    if (!entry_path(folder, key, path)) return;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    os_replace_file(path, write_entry, &(struct entry){hash_bytes(key, content, bytes), content, bytes});
}
