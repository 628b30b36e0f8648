/* Compiles stb's image code into wick, hidden. The shared libstb has settings for the whole process, such as turning
 * every image over, and a program that set them for itself would change what wick reads and writes. */
#include <stdlib.h>
#include <zlib.h>

/* zlib's fastest level packs photos both faster and smaller than stb's own code does. */
static unsigned char *pack(const unsigned char *bytes, int count, int *packed_count) {
    uLongf room = compressBound((uLong)count);
    unsigned char *packed = malloc(room);
    if (packed && compress2(packed, &room, bytes, (uLong)count, Z_BEST_SPEED) == Z_OK) {
        *packed_count = (int)room;
        return packed;
    }
    free(packed);
    return NULL;
}

#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_FAILURE_USERMSG
#define STBI_MALLOC(bytes) calloc(bytes, 1) /* A damaged file can leave pixels unwritten. */
#define STBI_REALLOC(old, bytes) ((size_t)(bytes) <= stb_growth_limit ? realloc(old, bytes) : NULL)
#define STBI_FREE free
#define STBIW_ZLIB_COMPRESS(bytes, count, packed_count, level) pack(bytes, count, packed_count)

#define STBI_ASSERT(claim) ((void)0)
#define STBIR_ASSERT(claim) ((void)0)
#define STBIW_ASSERT(claim) ((void)0)

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include "io/stb.h"

_Thread_local size_t stb_growth_limit;
