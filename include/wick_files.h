/* The part of wick.h on files of data. */

/* ---- Files of data --------------------------------------------------------------------------------------------- */

/* Whatever reads a file fails with a message that names it, and returns arrays that the caller frees. */

/* Reads every tensor of a safetensors file. 64-bit types are narrowed to 32 bits. */
wick_arrays *wick_read_safetensors(const char *path);

/* Writes a safetensors file. If that fails, an earlier file at `path` is left whole. */
wick_status wick_write_safetensors(const char *path, const wick_array *arrays, int count);

/* Reads an IDX file of bytes, as MNIST's are, plain or gzipped, as one array named "idx". */
wick_arrays *wick_read_idx(const char *path);

/* Reads a file from numpy.save(), in either byte order and in C or Fortran order, as one array named "npy". uint8 stays
 * bytes, other integers become WICK_I32 and must fit it, and floats and booleans become WICK_F32. */
wick_arrays *wick_read_npy(const char *path);

enum { WICK_MAX_PIXELS = 250000000 }; /* of one image */

typedef struct {
    size_t size_;
    const char *path;
    int channels;      /* 1 for grey or 3 for colour [whichever the file is] */
    int height, width; /* both or neither; the image is stretched to that size [its own] */
} wick_read_image_opts;

/* Reads a JPEG, PNG, BMP or GIF file as a viewer shows it: upright, and with white behind what is transparent. The
 * result is one array of bytes named "image", of the shape [1, height, width, channels]. */
wick_arrays *wick_read_image_with(const wick_read_image_opts *opts);
#define wick_read_image(...) wick_read_image_with(WICK_OPTS_(wick_read_image, .path = __VA_ARGS__))

/* Writes a PNG file from bytes, or from floats clipped to 0..1. The shape is [height, width, 1 or 3], with or without
 * a 1 in front. If that fails, an earlier file at `path` is left whole. */
wick_status wick_write_png(const char *path, const wick_array *image);

typedef struct {
    int count;
    const char *const *paths; /* each starts with the folder */

    /* Only where classes were asked for. */
    const int32_t *labels; /* the class of each image */
    int class_count;
    const char *const *classes;
} wick_image_list;

typedef struct {
    size_t size_;
    const char *folder;
    bool classes; /* each sub-folder that has images is a class, and every image must be in one */
} wick_list_images_opts;

/* Finds the images in a folder and below it, by content or by an extension in any letter case, in the order of their
 * names' bytes. Names that start with a dot are passed over. Finding none is an error. The caller frees the list. */
wick_image_list *wick_list_images_with(const wick_list_images_opts *opts);
#define wick_list_images(...) wick_list_images_with(WICK_OPTS_(wick_list_images, .folder = __VA_ARGS__))
void wick_image_list_free(wick_image_list *list);

typedef struct {
    size_t size_;
    const wick_image_list *list;
    int channels;      /* 1 for grey or 3 for colour [3] */
    int height, width; /* both or neither; the images are stretched to that size [they must all have one size] */
} wick_read_images_opts;

/* Reads a list's images as wick_read_image() does, into one array named "image" with a row for each. It stops at the
 * first that is damaged. Progress goes to the log of `device`, which may be NULL. A NULL list passes its error on. */
wick_arrays *wick_read_images_with(wick_device *device, const wick_read_images_opts *opts);
#define wick_read_images(device, ...) wick_read_images_with(device, WICK_OPTS_(wick_read_images, .list = __VA_ARGS__))
