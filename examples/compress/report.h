/* Codes whole photos, prints their rate and PSNR, and writes them as they are decoded. */
#ifndef COMPRESS_REPORT_H
#define COMPRESS_REPORT_H

#include "coding.h"
#include "common/training.h"

/* Prints a line for each photo, and one for their means. A photo that fails is named, and the others are still coded.
 */
bool report(const struct training *training, const struct codec *codec, const char *const *paths, int count);

#endif
