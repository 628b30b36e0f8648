/* wick trains small neural networks from C, on an NVIDIA GPU or the CPU. This header is the whole API.
 *
 * Options. Functions that end in `_with` take a struct of options, in which zero means the default. The macro of the
 * same name without `_with` fills that struct from keywords:  wick_dense(m, x, .units = 10).  C++ and other languages
 * call the function, with `size_` set to the size of the struct; they cannot use WICK_SHAPE or WICK_ARRAY.
 *
 * Errors. A call that fails returns a status other than WICK_OK, or NULL, and wick_error() says why. wick never exits
 * or aborts. Building a model is the exception to checking each call: the first error is kept for wick_compile().
 *
 * Ownership. wick copies what it keeps of its arguments, except a device's `log_user`. The caller frees each
 * wick_device, wick_model, wick_arrays and wick_image_list that a call returns. Other pointers are wick's.
 *
 * Threads. A model belongs to one thread at a time. Any number of models and threads may share a device.
 *
 * Shapes put channels last, and every layer, loss and optimizer means what it means in Keras 3.
 */
#ifndef WICK_H
#define WICK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define WICK_VERSION "0.1.0"

#define WICK_OPTS_(f, ...) (&(f##_opts){.size_ = sizeof(f##_opts), __VA_ARGS__})

/* The version of the library that is running, which may be newer than WICK_VERSION. */
const char *wick_version(void);

/* Where zero is a useful value of a float option, say it as `.weight = wick_exactly(w)`: a plain 0 is the default. */
float wick_exactly(float value);

/* ---- Errors ---------------------------------------------------------------------------------------------------- */

typedef enum {
    WICK_OK,
    WICK_INVALID,      /* a wrong option, shape, name or value */
    WICK_BAD_FILE,     /* a file that cannot be read or written, or is damaged */
    WICK_NO_MEMORY,    /* on the host or the device; the model stays usable */
    WICK_DEVICE_ERROR, /* the GPU or its libraries are missing or failed */
    WICK_DIVERGED,     /* training reached a NaN or an infinity; the weights are those before that step */
} wick_status;

/* The message and the status of this thread's latest failure, or "" and WICK_OK. Success does not clear them, so test
 * what a call returns. The text lasts until the next failure. */
const char *wick_error(void);
wick_status wick_error_status(void);

/* ---- Devices --------------------------------------------------------------------------------------------------- */

typedef struct wick_device wick_device;

#define WICK_MIB(n) ((size_t)(n) << 20)

typedef enum {
    WICK_KERNELS_DEFAULT,
    WICK_KERNELS_AUTO,   /* the fastest for each layer */
    WICK_KERNELS_VENDOR, /* cuDNN and cuBLASLt, or CBLAS, for every convolution, LSTM and dense layer */
    WICK_KERNELS_PLAIN,  /* the simplest ones */
} wick_kernels;

typedef enum {
    WICK_PRECISION_DEFAULT,
    WICK_PRECISION_TF32, /* a GPU may round the factors of a product to 10 bits */
    WICK_PRECISION_F32,
} wick_precision;

typedef enum {
    WICK_LOG_NOTE,     /* a line worth keeping: the device chosen, a changed plan, an epoch's results */
    WICK_LOG_PROGRESS, /* a progress bar, which the next line of either kind replaces */
} wick_log_kind;

/* Gets each line that wick prints, without a newline, on the thread that called wick. It must not use a model. */
typedef void wick_log(void *user, wick_log_kind kind, const char *line);

/* An option left at zero comes from the environment variable beside it, or else has the default in brackets. */
typedef struct {
    const char *name;         /* WICK_DEVICE: "cpu", "gpu", "gpu:N" or ["auto"], the GPU if one is usable */
    size_t memory_limit;      /* WICK_MEMORY_LIMIT: the most that all models on the device may hold [no limit] */
    double memory_share;      /* the same limit, as a fraction of the device's memory */
    size_t memory_headroom;   /* WICK_MEMORY_HEADROOM: left free on a card [2% of what is free, at least 128 MiB] */
    wick_kernels kernels;     /* WICK_KERNELS: ["auto"], "vendor" or "plain" */
    wick_precision precision; /* WICK_PRECISION: ["tf32"] or "f32" */
    int threads;              /* WICK_THREADS: CPU threads [as OpenMP decides] */
    int tune;                 /* WICK_TUNE: 1 chooses cuDNN's engines by timing them, -1 does not [not] */
    const char *cache;        /* WICK_CACHE: the folder for compiled kernels [wick, in the XDG cache folder] */
    wick_log *log;            /* [standard error; progress only if that is a terminal] */
    void *log_user;
    const void *communicator; /* the address of an MPI_Comm whose processes train together [the launcher's] */
} wick_device_opts;

/* Opens a device, for wick_close(), and logs which and why. `opts` may be NULL. It takes no memory for models until
 * they run. It returns NULL if an option or a variable is wrong, or if a GPU that was asked for cannot be used. */
wick_device *wick_open_with(const wick_device_opts *opts, size_t opts_size);
#define wick_open(...) wick_open_with(__VA_ARGS__, sizeof(wick_device_opts))

/* Closes the device, once the last of its models is freed too. NULL is allowed. */
void wick_close(wick_device *device);

/* "cpu" or "gpu:N", which lasts as long as the device; "" for NULL. */
const char *wick_device_name(const wick_device *device);

/* Reads "512M", "1.5G" or "4096" into `bytes` (binary units), or "25%" into `share`; the other becomes 0. Any other
 * text is WICK_INVALID. */
wick_status wick_parse_size(const char *text, size_t *bytes, double *share);

typedef struct {
    size_t in_use;            /* bytes that models are using now */
    size_t held;              /* bytes taken from the device, in use or kept for reuse */
    size_t peak;              /* the most ever held */
    size_t peak_without_data; /* the most ever in use, in whole pages, not counting copies of the caller's data */
} wick_memory_use;

/* What all models on the device use together; zeros for NULL. */
wick_memory_use wick_memory(wick_device *device);

/* Gives back every page that is not in use. Freeing a model does this too. */
void wick_trim(wick_device *device);

/* One piece of the GPU stack. Text that does not apply is NULL, and the rest lasts until the callback returns. */
typedef struct {
    const char *check; /* "driver", "NVRTC", "gpu:0", "cuBLASLt", "cuDNN", or the file name of a cuDNN sub-library */
    bool finished;     /* false in a call just before a piece is loaded, so that a crash can be traced to it */
    bool ok;
    const char *path, *version;
    const char *cause, *remedy;
} wick_check;

typedef void wick_check_callback(void *user, const wick_check *check);

/* Loads and checks the driver, each card and each library. It fails unless the libraries and some card are usable. */
wick_status wick_doctor(wick_check_callback *report, void *user);

/* ---- Arrays and data ------------------------------------------------------------------------------------------- */

enum {
    WICK_ANY = -1,       /* the size of an input's axis that may differ from call to call */
    WICK_MAX_RANK = 8,   /* axes of an array, its rows included */
    WICK_MAX_PORTS = 64, /* inputs of a model; outputs of a model; inputs of one layer */
};

typedef struct {
    int rank;
    int size[WICK_MAX_RANK];
} wick_shape;

/* A shape from its sizes:  WICK_SHAPE(28, 28, 1). */
#define WICK_SHAPE(...) ((wick_shape){(int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), {__VA_ARGS__}})

/* Bytes given where floats are wanted are pixels, and are scaled to 0..1 on the device. As ids they keep their value.
 */
typedef enum { WICK_F32, WICK_I32, WICK_U8 } wick_dtype;

/* A named view of memory that wick only reads. The first axis of the shape is the rows. */
typedef struct {
    const char *name;
    const void *values;
    wick_dtype type;
    wick_shape shape;
    size_t row_stride; /* elements from one row's start to the next; rows may overlap [one whole row] */
} wick_array;

/* An array whose type follows from the pointer, which must be to float, int32_t or uint8_t:
 * WICK_ARRAY("image", pixels, rows, 28, 28, 1). Of `float x[rows][4]`, give x[0]. Nothing is copied. */
#define WICK_ARRAY(name, values, ...) ((wick_array){name, values, WICK_DTYPE_(values), WICK_SHAPE(__VA_ARGS__), 0})
#define WICK_DTYPE_(p) _Generic(*(p), float : WICK_F32, int32_t : WICK_I32, uint8_t : WICK_U8)

/* Arrays that wick made, and that the caller frees with wick_arrays_free(). Their rows are contiguous. */
typedef struct {
    int count;
    const wick_array *items;
} wick_arrays;

/* The array of that name, which `arrays` owns, or NULL with an error. NULL arrays pass their error on. */
const wick_array *wick_arrays_find(const wick_arrays *arrays, const char *name);

/* Frees the arrays, with their names and values. NULL is allowed. */
void wick_arrays_free(wick_arrays *arrays);

/* The product of the sizes, none of which may be WICK_ANY; SIZE_MAX if it overflows. */
size_t wick_elements(wick_shape shape);

/* ---- Files of data --------------------------------------------------------------------------------------------- */

/* Whatever reads a file returns arrays for wick_arrays_free(), or NULL with a message that names the file. */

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
    const int32_t *labels; /* the class of each image, as an index into `classes` */
    int class_count;
    const char *const *classes; /* the sub-folders' names, sorted */
} wick_image_list;

typedef struct {
    size_t size_;
    const char *folder;
    bool classes; /* each sub-folder that has images is a class, and every image must be in one */
    bool shuffle; /* a mixed order, the same on every run, so that a `validation_split` gets all classes */
} wick_list_images_opts;

/* Finds the images in a folder and below it, by content or by an extension in any letter case, in the order of their
 * names' bytes. Names that start with a dot are passed over. Finding none is an error. The caller frees the list. */
wick_image_list *wick_list_images_with(const wick_list_images_opts *opts);
#define wick_list_images(...) wick_list_images_with(WICK_OPTS_(wick_list_images, .folder = __VA_ARGS__))

/* Frees a list, with its paths, labels and classes. NULL is allowed. */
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

/* ---- Building a model ------------------------------------------------------------------------------------------ */

typedef struct wick_model wick_model;

/* A layer's output. After an error it is NULL, which later calls pass along. */
typedef struct wick_layer *wick_node;

typedef struct wick_function wick_function;

typedef struct {
    uint64_t seed;                         /* of the initial weights, the shuffling and all other random numbers */
    const wick_function *const *functions; /* in loading: those that the file may name, up to a NULL */
} wick_model_opts;

/* An empty model for wick_model_free(), or NULL if `device` is NULL or memory is short. Every call below passes a NULL
 * model's error along, so one check at wick_compile() is enough. `opts` may be NULL. */
wick_model *wick_model_new_with(wick_device *device, const wick_model_opts *opts, size_t opts_size);
#define wick_model_new(device, ...) wick_model_new_with(device, __VA_ARGS__, sizeof(wick_model_opts))

/* Frees the model and gives its memory back to the device. NULL is allowed. */
void wick_model_free(wick_model *model);

typedef enum {
    WICK_LINEAR,
    WICK_RELU,
    WICK_LEAKY_RELU, /* slope 0.2 */
    WICK_SIGMOID,
    WICK_TANH,
    WICK_GELU,
    WICK_SILU,
    WICK_SOFTMAX, /* over the last axis */
} wick_activation_kind;

typedef enum {
    WICK_VALID,  /* none */
    WICK_SAME,   /* zeros on both sides, so that only a stride changes the size */
    WICK_CAUSAL, /* conv1d: zeros at the start, so that no step sees a later one */
} wick_padding;

/* An input of WICK_F32 values or WICK_I32 ids; WICK_U8 means WICK_F32, which takes pixels too. The shape leaves out the
 * rows, and may hold WICK_ANY. Data finds the input by its name, which is required. It fails as a layer does. */
wick_node wick_input(wick_model *model, const char *name, wick_dtype type, wick_shape shape);

/* Every layer takes an optional `name`, which is copied; without one it is named after its type and its place in the
 * graph. After an error, or given a NULL model or node, a layer returns NULL. The model owns its nodes.
 *
 * A layer with weights takes `frozen`, which keeps them as they are in training, and `weights_of`, an earlier layer of
 * the same type whose weights it uses in place of its own. Their gradients add up, and that layer says whether they are
 * frozen. `non_negative` raises a kernel's negative elements to zero after each step. */

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    int units; /* required */
    wick_activation_kind activation;
    bool no_bias, non_negative, frozen;
    wick_node weights_of;
} wick_dense_opts;

/* activation(x kernel + bias), on the last axis. */
wick_node wick_dense_with(wick_model *model, const wick_dense_opts *opts);
#define wick_dense(model, ...) wick_dense_with(model, WICK_OPTS_(wick_dense, .input = __VA_ARGS__))

/* Pairs are {height, width}, and {n} means {n, n}. */
typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    int filters;     /* required */
    int kernel[2];   /* required */
    int stride[2];   /* [1] */
    int dilation[2]; /* [1]; not together with a stride */
    wick_padding padding;
    int groups; /* each share of the filters sees only its share of the channels [1]; not in a transpose */
    wick_activation_kind activation;
    bool no_bias, non_negative, frozen;
    wick_node weights_of;
} wick_conv2d_opts;

/* A convolution over [height, width, channels], and its transpose, which a stride makes larger instead of smaller. */
wick_node wick_conv2d_with(wick_model *model, const wick_conv2d_opts *opts);
wick_node wick_conv2d_transpose_with(wick_model *model, const wick_conv2d_opts *opts);
#define wick_conv2d(model, ...) wick_conv2d_with(model, WICK_OPTS_(wick_conv2d, .input = __VA_ARGS__))
#define wick_conv2d_transpose(model, ...) \
    wick_conv2d_transpose_with(model, WICK_OPTS_(wick_conv2d, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    int filters;  /* required */
    int kernel;   /* required */
    int stride;   /* [1] */
    int dilation; /* [1]; not together with a stride */
    wick_padding padding;
    int groups; /* [1] */
    wick_activation_kind activation;
    bool no_bias, non_negative, frozen;
    wick_node weights_of;
} wick_conv1d_opts;

/* A convolution over [steps, channels]. */
wick_node wick_conv1d_with(wick_model *model, const wick_conv1d_opts *opts);
#define wick_conv1d(model, ...) wick_conv1d_with(model, WICK_OPTS_(wick_conv1d, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    int window[2]; /* required */
    int stride[2]; /* [the window] */
    wick_padding padding;
} wick_pool2d_opts;

/* The largest value, and the mean, of each window of [height, width, channels]. Padding counts in neither. */
wick_node wick_max_pool2d_with(wick_model *model, const wick_pool2d_opts *opts);
wick_node wick_avg_pool2d_with(wick_model *model, const wick_pool2d_opts *opts);
#define wick_max_pool2d(model, ...) wick_max_pool2d_with(model, WICK_OPTS_(wick_pool2d, .input = __VA_ARGS__))
#define wick_avg_pool2d(model, ...) wick_avg_pool2d_with(model, WICK_OPTS_(wick_pool2d, .input = __VA_ARGS__))

/* For the layers of one input that have no other options. */
typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
} wick_layer_opts;

/* The mean of each channel over a whole image. */
wick_node wick_global_avg_pool2d_with(wick_model *model, const wick_layer_opts *opts);
#define wick_global_avg_pool2d(model, ...) \
    wick_global_avg_pool2d_with(model, WICK_OPTS_(wick_layer, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    int factor[2]; /* [2] */
} wick_upsample2d_opts;

/* Enlarges an image by repeating each pixel. */
wick_node wick_upsample2d_with(wick_model *model, const wick_upsample2d_opts *opts);
#define wick_upsample2d(model, ...) wick_upsample2d_with(model, WICK_OPTS_(wick_upsample2d, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    int padding[2][2]; /* {{top, bottom}, {left, right}} */
} wick_zero_pad2d_opts;

/* Puts a border of zeros around an image. */
wick_node wick_zero_pad2d_with(wick_model *model, const wick_zero_pad2d_opts *opts);
#define wick_zero_pad2d(model, ...) wick_zero_pad2d_with(model, WICK_OPTS_(wick_zero_pad2d, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    float momentum;           /* batch norm's, for its moving mean and variance [0.99] */
    float epsilon;            /* is added to the variance [0.001] */
    bool no_scale, no_center; /* leave out gamma; leave out beta */
    bool frozen;
    wick_node weights_of;
} wick_norm_opts;

/* gamma (x - mean) / sqrt(variance + epsilon) + beta. Batch norm has a mean and a variance for each channel: those of
 * the batch in training, unless it is frozen, and otherwise the moving ones. Layer norm has them for each position. */
wick_node wick_batch_norm_with(wick_model *model, const wick_norm_opts *opts);
wick_node wick_layer_norm_with(wick_model *model, const wick_norm_opts *opts);
#define wick_batch_norm(model, ...) wick_batch_norm_with(model, WICK_OPTS_(wick_norm, .input = __VA_ARGS__))
#define wick_layer_norm(model, ...) wick_layer_norm_with(model, WICK_OPTS_(wick_norm, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    float rate; /* below 1 */
} wick_dropout_opts;

/* In training, sets that share of the elements to zero, and scales up the others. */
wick_node wick_dropout_with(wick_model *model, const wick_dropout_opts *opts);
#define wick_dropout(model, ...) wick_dropout_with(model, WICK_OPTS_(wick_dropout, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    float stddev;
} wick_gaussian_noise_opts;

/* In training, adds normal noise. */
wick_node wick_gaussian_noise_with(wick_model *model, const wick_gaussian_noise_opts *opts);
#define wick_gaussian_noise(model, ...) \
    wick_gaussian_noise_with(model, WICK_OPTS_(wick_gaussian_noise, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    int vocabulary; /* required; ids run from 0 to vocabulary - 1 */
    int units;      /* required */
    bool mask_zero; /* id 0 is padding, which later LSTMs and losses skip */
    bool frozen;
    wick_node weights_of;
} wick_embedding_opts;

/* Replaces each id with a learned vector. */
wick_node wick_embedding_with(wick_model *model, const wick_embedding_opts *opts);
#define wick_embedding(model, ...) wick_embedding_with(model, WICK_OPTS_(wick_embedding, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    int units;             /* required */
    bool return_sequences; /* every step's output, not only the last */
    bool bidirectional;    /* a second LSTM reads backwards, and its output follows the first's */
    bool frozen;
    wick_node weights_of;
} wick_lstm_opts;

/* An LSTM over [steps, features]. */
wick_node wick_lstm_with(wick_model *model, const wick_lstm_opts *opts);
#define wick_lstm(model, ...) wick_lstm_with(model, WICK_OPTS_(wick_lstm, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node inputs[WICK_MAX_PORTS];
    const char *name;
} wick_merge_opts;

/* These take two or more nodes:  wick_concat(m, a, b, c, .name = "all"). The first joins them along the last axis, and
 * the others need them all to have one shape. */
wick_node wick_concat_with(wick_model *model, const wick_merge_opts *opts);
wick_node wick_add_with(wick_model *model, const wick_merge_opts *opts);
wick_node wick_multiply_with(wick_model *model, const wick_merge_opts *opts);
#define wick_concat(model, ...) wick_concat_with(model, WICK_OPTS_(wick_merge, .inputs[0] = __VA_ARGS__))
#define wick_add(model, ...) wick_add_with(model, WICK_OPTS_(wick_merge, .inputs[0] = __VA_ARGS__))
#define wick_multiply(model, ...) wick_multiply_with(model, WICK_OPTS_(wick_merge, .inputs[0] = __VA_ARGS__))

/* Makes each row one axis. */
wick_node wick_flatten_with(wick_model *model, const wick_layer_opts *opts);
#define wick_flatten(model, ...) wick_flatten_with(model, WICK_OPTS_(wick_layer, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    wick_shape shape; /* required; one size may be -1, for whatever the others leave */
} wick_reshape_opts;

/* Gives each row another shape with the same number of elements. */
wick_node wick_reshape_with(wick_model *model, const wick_reshape_opts *opts);
#define wick_reshape(model, ...) wick_reshape_with(model, WICK_OPTS_(wick_reshape, .input = __VA_ARGS__))

typedef struct {
    size_t size_;
    wick_node input;
    const char *name;
    wick_activation_kind activation;
} wick_activation_opts;

/* An activation on its own. */
wick_node wick_activation_with(wick_model *model, const wick_activation_opts *opts);
#define wick_activation(model, ...) wick_activation_with(model, WICK_OPTS_(wick_activation, .input = __VA_ARGS__))

/* ---- Layers of your own ---------------------------------------------------------------------------------------- */

/* Defines `id`, an element-wise function of up to WICK_MAX_OPERANDS inputs, at file scope:
 *
 *     WICK_FUNCTION(softplus, 1, {
 *         slope[0] = 1 / (1 + expf(-x[0]));
 *         return log1pf(expf(x[0]));
 *     });
 *
 * The body returns the value for the inputs x[0], x[1], ..., and sets each slope[i] to its derivative by x[i]; one that
 * it leaves alone is 0. It can also read `training`, the layer's `constant`, and two random numbers of the element's
 * own: `uniform`, from 0 to below 1, and `normal`. It is compiled here for the CPU, and kept as text to be compiled for
 * a GPU. So it must be valid C and C++, and may use macros and the float functions of <math.h>, but nothing else. */
#define WICK_FUNCTION(id, inputs, ...) WICK_FUNCTION_(id, inputs, __VA_ARGS__)

enum { WICK_MAX_OPERANDS = 6 };

/* The rest of that macro. A block is some elements, of which `run` gives the values, or with `slope_of` from 0, the
 * gradients times the slopes by that input. */
typedef struct {
    int count, slope_of;
    const float *x[WICK_MAX_OPERANDS], *gradient, *uniform, *normal;
    bool training;
    float constant;
} wick_block_;

/* What WICK_FUNCTION defines. Do not fill one in yourself. */
struct wick_function {
    const char *name, *body;
    int input_count;
    void (*run)(const wick_block_ *block, float *out);
};

#if defined(__OPTIMIZE__) || defined(__clang__)
#define WICK_OPTIMIZED_
#else
#define WICK_OPTIMIZED_ __attribute__((optimize("O3")))
#endif

#define WICK_FUNCTION_(id, inputs, ...)                                                                               \
    static inline __attribute__((always_inline)) float id##_at_(const float *x, float *slope, bool training,          \
                                                                float constant, float uniform, float normal) {        \
        (void)x, (void)training, (void)constant, (void)uniform, (void)normal, *slope = 0;                             \
        __VA_ARGS__                                                                                                   \
    }                                                                                                                 \
    static inline __attribute__((always_inline)) void id##_all_(wick_block_ b, int of, float *__restrict out) {       \
        for (int i = 0; i < b.count; i++) {                                                                           \
            float x[inputs], slope[inputs] = {0};                                                                     \
            _Pragma("GCC unroll 8") for (int j = 0; j < (inputs); j++) x[j] = b.x[j][i];                              \
            float y = id##_at_(x, slope, b.training, b.constant, b.uniform[i], b.normal[i]);                          \
            out[i] = of < 0 ? y : b.gradient[i] * slope[of];                                                          \
        }                                                                                                             \
    }                                                                                                                 \
    WICK_OPTIMIZED_ static void id##_run_(const wick_block_ *b, float *__restrict out) {                              \
        _Pragma("GCC unroll 8") for (int of = -1; of < (inputs); of++) if (of == b->slope_of) id##_all_(*b, of, out); \
    }                                                                                                                 \
    static const wick_function id = {#id, #__VA_ARGS__, inputs, id##_run_}

typedef struct {
    size_t size_;
    wick_node inputs[WICK_MAX_PORTS];
    const char *name;
    const wick_function *function;
    float constant;
} wick_apply_opts;

/* Applies such a function:  wick_apply(m, softplus, x). The inputs have one shape, or its last few axes, and are then
 * repeated along the others. A saved model holds only the function's name, so give wick_load() the function. */
wick_node wick_apply_with(wick_model *model, const wick_apply_opts *opts);
#define wick_apply(model, id, ...) \
    wick_apply_with(model, WICK_OPTS_(wick_apply, .function = &(id), .inputs[0] = __VA_ARGS__))

typedef struct {
    size_t size_;
    const char *name;
    wick_shape shape; /* [one number] */
    float value;      /* that each element starts at */
    float spread;     /* the most that chance adds to that or takes from it */
    bool non_negative, frozen;
} wick_parameter_opts;

/* A weight on its own, named "NAME/value", as a node that is the same in every row. */
wick_node wick_parameter_with(wick_model *model, const wick_parameter_opts *opts);
#define wick_parameter(model, ...) wick_parameter_with(model, WICK_OPTS_(wick_parameter, __VA_ARGS__))

/* ---- Outputs, and compiling ------------------------------------------------------------------------------------ */

typedef enum {
    WICK_NO_LOSS, /* the output is only predicted, and takes no target */
    WICK_MEAN,    /* the mean of the output itself, which takes no target either: for a loss of your own */
    WICK_MSE,
    WICK_MAE,
    WICK_BINARY_CROSSENTROPY, /* This and the next two take probabilities, so end with a sigmoid or a softmax. */
    WICK_CATEGORICAL_CROSSENTROPY,
    WICK_SPARSE_CATEGORICAL_CROSSENTROPY, /* targets are class numbers, without the class axis */
} wick_loss;

typedef struct {
    size_t size_;
    wick_node node;
    wick_loss loss;
    float weight; /* of this loss in the total [1] */
} wick_output_opts;

/* Makes a node an output of the model, under its layer's name. An error is kept for wick_compile(). */
void wick_output_with(wick_model *model, const wick_output_opts *opts);
#define wick_output(model, ...) wick_output_with(model, WICK_OPTS_(wick_output, .node = __VA_ARGS__))

typedef enum { WICK_RMSPROP, WICK_SGD, WICK_ADAM } wick_optimizer;

typedef struct {
    size_t size_;
    wick_model *model;
    wick_optimizer optimizer;
    float learning_rate; /* [SGD 0.01, the others 0.001] */
    float momentum;      /* SGD [0] */
    float rho;           /* RMSprop [0.9] */
    float beta1, beta2;  /* Adam [0.9, 0.999] */
    float epsilon;       /* RMSprop and Adam [1e-7] */
    float weight_decay;  /* decoupled from the gradient [0] */
    float clip_norm;     /* the most that the norm of all gradients together may be [no limit] */
} wick_compile_opts;

/* Ends building, and reports the first error that building met, after which the model can only be freed. Layers that
 * lead to no output are left out, and their nodes freed. A model is compiled once, and a loaded one already is. */
wick_status wick_compile_with(const wick_compile_opts *opts);
#define wick_compile(...) wick_compile_with(WICK_OPTS_(wick_compile, .model = __VA_ARGS__))

/* ---- Looking at a compiled model ------------------------------------------------------------------------------- */

/* An input or an output. */
typedef struct {
    const char *name;
    wick_dtype type;
    wick_shape shape;  /* without the rows */
    int id_limit;      /* an input of ids: they must be below this */
    wick_loss loss;    /* an output */
    bool takes_target; /* likewise */
} wick_port;

typedef struct {
    int input_count, output_count;
    const wick_port *inputs, *outputs; /* in the order of the calls of wick_input() and wick_output() */
    size_t parameters, trainable_parameters;
    int epochs;    /* trained so far, counting those before the model was saved */
    int64_t steps; /* likewise */
} wick_model_info;

/* Facts about the model, which it owns and keeps up to date; NULL unless it is compiled. */
const wick_model_info *wick_info(const wick_model *model);

/* Prints the table of layers, with their shapes, parameters and connections. It fails if the model is not compiled, or
 * the stream cannot be written. */
wick_status wick_summary(const wick_model *model, FILE *to);

/* Prints the graph of layers in Graphviz's DOT language. It fails as wick_summary() does. */
wick_status wick_plot(const wick_model *model, FILE *to);

typedef struct {
    size_t size_;
    wick_model *model;
    const char *outputs[WICK_MAX_PORTS]; /* names of layers [the model's outputs] */
    const char *inputs[WICK_MAX_PORTS];  /* names of layers that become inputs, whose values the caller then gives */
} wick_part_opts;

/* A compiled model, or NULL, that predicts any layers' outputs:  wick_part(m, .outputs = {"code"}). It has only the
 * inputs that those need. It uses the very weights of the whole, and so follows its training; the two belong to one
 * thread at a time. Free both with wick_model_free(), in any order. A part cannot be trained. */
wick_model *wick_part_with(const wick_part_opts *opts);
#define wick_part(...) wick_part_with(WICK_OPTS_(wick_part, .model = __VA_ARGS__))

/* A copy of every weight, named "LAYER/WEIGHT", in Keras's layouts, for wick_arrays_free(); or NULL. */
wick_arrays *wick_get_weights(wick_model *model);

/* Copies the arrays into the weights that they name. Each must be finite floats of exactly its weight's shape. If any
 * is wrong, none changes. The optimizer's state stays. */
wick_status wick_set_weights(wick_model *model, const wick_array *weights, int count);

typedef struct {
    size_t size_;
    wick_model *model;
    int batch_size;     /* [32] */
    int length;         /* of every WICK_ANY axis [32] */
    FILE *text;         /* gets the ops of a training step with their kernels, and the memory by kind [nothing] */
    FILE *svg;          /* gets a picture of the arena: each tensor by lifetime and offset [nothing] */
    size_t *pool_bytes; /* gets what the pool will hold in training, beside the data */

    /* A layer's name, an op's, or the number of a GPU's stage. `text` then gets the CUDA source of its kernels, and
     * nothing else is done. On the CPU they are those for an H100. */
    const char *source;
} wick_explain_opts;

/* Plans a training step without running it or taking its memory. It fails if the model is not compiled, an option is
 * wrong, or a stream cannot be written. */
wick_status wick_explain_with(const wick_explain_opts *opts);
#define wick_explain(...) wick_explain_with(WICK_OPTS_(wick_explain, .model = __VA_ARGS__))

/* ---- Training -------------------------------------------------------------------------------------------------- */

typedef struct wick_data wick_data;

/* The rows that a batch callback is asked for. They follow from the seed, the epoch and the index alone. */
typedef struct {
    int epoch; /* from 1 in wick_fit(); 0 in its validation, and in other calls */
    int index; /* of the batch, from 0 */
    int count;
    const int *rows;       /* the number of each in the whole data */
    const uint64_t *seeds; /* random bits for each, new in every epoch, for choosing a crop or adding noise */
} wick_batch;

/* Points the empty `data` at arrays of exactly those rows, which must last until the next call of the callback. Sizes
 * on WICK_ANY axes may differ from batch to batch. It runs on the caller's thread, while a GPU works on the batches
 * before, and must not use the model or a part of it. A failure ends wick's call with that status, and with the message
 * of any call of wick that failed inside. */
typedef wick_status wick_batch_callback(void *user, const wick_batch *batch, wick_data *data);

/* The inputs `x` and targets `y` of a call, in any order, each list ending at the first entry with neither a name nor
 * values. An array is named after its input or output; it may go unnamed where the model has only one. A last axis of
 * size 1 may be left out. Ids, labels and floats are checked before they change any weight. wick keeps no pointer after
 * the call. */
struct wick_data {
    wick_array x[WICK_MAX_PORTS];
    wick_array y[WICK_MAX_PORTS];

    /* Optional: a float for each row, which multiplies its loss in the output of that name, or without a name, in every
     * output. Accuracies are not weighted. */
    wick_array sample_weights[WICK_MAX_PORTS];

    /* In place of the arrays, for data that is larger than memory or made as it is needed. Not for predicting. */
    wick_batch_callback *fill;
    void *user;
    int rows; /* in all */
};

typedef struct {
    double loss; /* the outputs' losses, weighted and added */
    struct {
        double loss;
        double accuracy;       /* NaN unless the loss is a cross-entropy */
    } outputs[WICK_MAX_PORTS]; /* in the order of wick_info() */
} wick_metrics;

typedef struct {
    int epoch;                      /* from 1, counting those of earlier calls */
    double seconds;                 /* with several processes, the slowest one's */
    const wick_metrics *train;      /* averaged while the weights changed */
    const wick_metrics *validation; /* NULL without validation data */
    float learning_rate;            /* of its last step */
} wick_epoch;

/* Called after each epoch; `epoch` lasts until it returns. It may save, evaluate or predict with the model, or set its
 * weights or learning rate, but must not fit or free it, or change the data. Returning false ends training. */
typedef bool wick_epoch_callback(void *user, const wick_epoch *epoch);

/* What becomes of the model's learning rate in the course of a run. */
typedef enum {
    WICK_CONSTANT,
    WICK_COSINE,      /* it falls with each step, along half a cosine, to reach zero at the end of the last epoch */
    WICK_EXPONENTIAL, /* it is multiplied by `decay` after every `decay_epochs` epochs */
    WICK_PLATEAU,     /* likewise, whenever that many epochs have not improved the loss */
} wick_schedule;

/* "The loss" that can improve is that of the validation, or without any, that of training. */
typedef struct {
    size_t size_;
    const wick_data *data;
    int epochs;     /* [1] */
    int batch_size; /* [32] */
    bool no_shuffle;

    const wick_data *validation;
    float validation_split; /* or else this share of the data, from its end, is held out as the validation */

    wick_schedule schedule;
    float decay;      /* [0.5] */
    int decay_epochs; /* [1] */
    int warmup_steps; /* the rate first rises evenly, over this many */

    /* With `patience`, the run ends once that many epochs in a row have not improved the loss. However it ends, the
     * model gets back the weights of its best epoch, unless the run fails or is paused. */
    int patience;
    float min_delta; /* a smaller gain is no improvement */

    const char *checkpoint;    /* the model is saved here after each epoch, and when the run ends or is paused */
    const volatile int *pause; /* once a signal handler makes this non-zero, the call returns WICK_OK in a few steps */

    /* Goes on with the model's latest run, from wherever it was saved or paused, until the model has had `epochs` in
     * all. With the same data and options, the result has the bits of an unbroken run. It does not read `checkpoint`:
     * give it the model from wick_load(). */
    bool resume;

    bool quiet;  /* log neither a progress bar nor a line for each epoch */
    bool no_bar; /* log only the lines */
    wick_epoch_callback *on_epoch;
    void *user;
    FILE *profile; /* gets the time of each op, over the first steps of each epoch, which it slows down */
    FILE *trace;   /* gets a timeline of the first steps, as JSON that Perfetto opens */
} wick_fit_opts;

/* A run of training, from the weights and the optimizer's state that the model has. The same seed and the same device
 * options give the same bits. Wrong options or arrays, and a checkpoint that cannot be written, are refused before the
 * first step. After a later failure, such as WICK_DIVERGED, the model keeps the steps that it finished. */
wick_status wick_fit_with(wick_model *model, const wick_fit_opts *opts);
#define wick_fit(model, ...) wick_fit_with(model, WICK_OPTS_(wick_fit, .data = __VA_ARGS__))

typedef struct {
    size_t size_;
    const wick_data *data;
    int batch_size; /* [32] */
} wick_run_opts;

/* Measures the losses and accuracies on the data, into `metrics`, and changes no weight. It fails if the data does not
 * fit the model, or no output has a loss. */
wick_status wick_evaluate_with(wick_model *model, wick_metrics *metrics, const wick_run_opts *opts);
#define wick_evaluate(model, metrics, ...) wick_evaluate_with(model, metrics, WICK_OPTS_(wick_run, .data = __VA_ARGS__))

/* ---- A loop of your own ---------------------------------------------------------------------------------------- */

/* In these two, all the data is one batch, and `metrics` may be NULL. The first takes one step of the optimizer, and
 * fails as wick_fit() does. The second changes no weight. It gives the gradient of the loss for each trainable weight,
 * named after it, for wick_arrays_free(); or NULL. */
wick_status wick_train_batch(wick_model *model, wick_metrics *metrics, const wick_data *data);
wick_arrays *wick_gradients(wick_model *model, wick_metrics *metrics, const wick_data *data);

/* Takes one step of the optimizer with these gradients, each named after its weight. One that is left out is zero.
 * Batch norm's moving statistics follow the batch of the latest wick_gradients(). If it fails, nothing changes. */
wick_status wick_apply_gradients(wick_model *model, const wick_array *gradients, int count);

/* The rate that a schedule starts from, and that is saved with the model; NaN unless it is compiled. It may be 0. */
float wick_learning_rate(const wick_model *model);
wick_status wick_set_learning_rate(wick_model *model, float rate);

/* ---- Predicting ------------------------------------------------------------------------------------------------ */

/* The outputs for the data's `x`, as float arrays named and ordered as the model's outputs are, for wick_arrays_free();
 * or NULL if the data does not fit the model, or memory is short. */
wick_arrays *wick_predict_with(wick_model *model, const wick_run_opts *opts);
#define wick_predict(model, ...) wick_predict_with(model, WICK_OPTS_(wick_run, .data = __VA_ARGS__))

/* The lists are in the order of wick_info(). */
typedef struct {
    size_t size_;
    wick_model *model;
    const void *x[WICK_MAX_PORTS]; /* each input's floats or int32_t ids */
    float *y[WICK_MAX_PORTS];      /* room for each output */
    const wick_shape *shapes;      /* of each input, without the rows; needed only where the model has WICK_ANY */
    bool pixels;                   /* the inputs of floats are given as bytes */
    bool keep_state;               /* LSTMs and causal convolutions go on from the last such call, and not from zeros */
} wick_predict_one_opts;

/* Predicts one sample:  wick_predict_one(m, .x = {image}, .y = {classes}). Called again with the same shapes, it
 * allocates nothing, as the model keeps the memory for it until it runs in another way or is freed. It fails on a NULL
 * pointer, a wrong shape, a bad id or a NaN, and cannot keep the state of a bidirectional LSTM. */
wick_status wick_predict_one_with(const wick_predict_one_opts *opts);
#define wick_predict_one(...) wick_predict_one_with(WICK_OPTS_(wick_predict_one, .model = __VA_ARGS__))

/* Makes the next call with `keep_state` start a new sequence. */
void wick_reset_state(wick_model *model);

/* Gives each output's shape, for inputs of those shapes. None has the rows. `inputs` may be NULL, as `shapes` may. It
 * fails if they do not fit the model. */
wick_status wick_output_shapes(const wick_model *model, const wick_shape *inputs, wick_shape *outputs);

/* ---- Several processes ----------------------------------------------------------------------------------------- */

/* Started by mpirun or srun, or given a `communicator`, processes train one model together. Each builds the same model
 * and has all the data, and takes its share of every batch. All must make these calls, in the same order and from one
 * thread at a time: wick_open, wick_fit, wick_evaluate, wick_train_batch, wick_gradients, wick_save and wick_agree.
 * Each then fails on all or on none. Only the first process logs, and writes the file of wick_save(). A program that
 * starts MPI itself must give a communicator, or each process works alone; it closes the device before MPI_Finalize. */

/* This process's number from 0, and how many there are. A NULL device stands for the launcher's processes. */
int wick_rank(const wick_device *device);
int wick_ranks(const wick_device *device);

/* Shares a failure of the caller's own, or with a NULL `problem`, waits to hear of any. With a problem, it fails with
 * that text, and so does the call that each other process is in, or comes to next. `device` may be NULL likewise. */
wick_status wick_agree(wick_device *device, const char *problem);

/* ---- Model files ----------------------------------------------------------------------------------------------- */

/* Writes the description, the weights, the state of training and the caller's text as one safetensors file. If that
 * fails or is killed, an earlier file at `path` is left whole. */
wick_status wick_save(wick_model *model, const char *path);

/* Says whether wick_save() could write there, so that a program can find out before it trains. Changes nothing. */
wick_status wick_check_writable(const char *path);

/* Opens a model file, or a bare JSON description with new weights, as a compiled model for wick_model_free(). It
 * returns NULL if the file is missing or damaged, and passes on a NULL device's error. A file that was saved in
 * training keeps its own seed, so that training goes on as if unbroken. `opts` may be NULL. */
wick_model *wick_load_with(wick_device *device, const char *path, const wick_model_opts *opts, size_t opts_size);
#define wick_load(device, path, ...) wick_load_with(device, path, __VA_ARGS__, sizeof(wick_model_opts))

/* The same from a file's bytes, which are not needed after the call. */
wick_model *wick_load_memory_with(wick_device *device, const void *bytes, size_t count, const wick_model_opts *opts,
                                  size_t opts_size);
#define wick_load_memory(device, bytes, count, ...) \
    wick_load_memory_with(device, bytes, count, __VA_ARGS__, sizeof(wick_model_opts))

/* Keeps a copy of the caller's text, such as class names, with the model and in its file, in place of any under that
 * key. It fails unless both are UTF-8. */
wick_status wick_set_text(wick_model *model, const char *key, const char *text);

/* That text, which lasts until its key is set again or the model is freed; or NULL, with no error, if there is none. */
const char *wick_get_text(const wick_model *model, const char *key);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
