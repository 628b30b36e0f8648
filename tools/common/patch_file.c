/* Patches cut from photos, in a temporary file. */
#include "common/patch_file.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/output.h"
#include "common/random.h"

/* Not /tmp, which is often in memory. */
static const char *temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

static bool file_failed(void) {
    return failure("cannot keep the patches in %s: %s; name another folder in $TMPDIR", temporary_folder(),
                   strerror(errno));
}

bool open_patches(struct patch_file *patches) {
    patches->stored.pixels = zeroed(image_bytes(&patches->stored), 1);
    char *path = formatted("%s/wick-patches-XXXXXX", temporary_folder());
    int descriptor = mkstemp(path);
    bool made = descriptor >= 0 || file_failed();
    if (made) unlink(path); /* so that it goes when the program does, however that ends */
    if (made) patches->file = or_exit(fdopen(descriptor, "w+"));
    free(path);
    return made;
}

/* How many patches fit along an axis if they overlap by half. */
static int64_t places_for(int side, int size) {
    return 1 + 2 * (int64_t)MAX(size - side, 0) / side;
}

bool cut_patches(struct patch_file *patches, const struct image *image, int most, uint64_t *random) {
    const struct image *patch = &patches->stored;
    int64_t places = places_for(patch->height, image->height) * places_for(patch->width, image->width);
    for (int i = 0; i < most && i < places; i++) {
        if (patches->count == INT_MAX) return failure("there are more than %d patches; use fewer photos", INT_MAX);
        int top = random_below(random, MAX(image->height - patch->height, 0) + 1);
        int left = random_below(random, MAX(image->width - patch->width, 0) + 1);
        copy_part(image, top, left, 0, patch);
        if (fwrite(patch->pixels, image_bytes(patch), 1, patches->file) != 1) return file_failed();
        patches->count++;
    }
    return fflush(patches->file) == 0 || file_failed();
}

bool read_patch(const struct patch_file *patches, int number, const struct image *patch) {
    const struct image *stored = patches->stored.channels == patch->channels ? patch : &patches->stored;
    off_t size = (off_t)image_bytes(stored);
    if (pread(fileno(patches->file), stored->pixels, size, number * size) != size) return file_failed();
    if (stored != patch) copy_part(stored, 0, 0, 0, patch);
    return true;
}

void close_patches(struct patch_file *patches) {
    if (patches->file) fclose(patches->file);
    free(patches->stored.pixels);
}
