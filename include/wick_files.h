/* The part of wick.h on files of data. */

/* Reads every tensor of a safetensors file. 64-bit types are narrowed to 32 bits. */
wick_arrays *wick_read_safetensors(const char *path);

/* Writes a safetensors file. If that fails, an earlier file at `path` is left whole. */
wick_status wick_write_safetensors(const char *path, const wick_array *arrays, int count);

/* Reads an IDX file of bytes, as MNIST's are, plain or gzipped, as one array named "idx". */
wick_arrays *wick_read_idx(const char *path);
