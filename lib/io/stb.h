/* wick's own copy of stb's image code. */
#pragma once

#include <stddef.h>

/* The most that this thread's decoder may grow a buffer to. A PNG's data can unpack to far more than its pixels. */
extern _Thread_local size_t stb_growth_limit;

#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_WRITE_NO_STDIO

#include <stb_image.h>
#include <stb_image_resize.h>
#include <stb_image_write.h>
