/* The little of MPI that wick uses. The library is opened at run time, so wick neither links it nor needs its header.
 *
 * There are two binary interfaces. In Open MPI's, a handle is the address of an object. In MPICH's, which Intel MPI and
 * MVAPICH share, it is an int. Either is passed as a word, and a zeroed word can receive either. */
#pragma once

#include "base/error.h"

typedef uintptr_t mpi_handle;

struct mpi_status {
    uint64_t room[8];
};

/* The first few are filled in by mpi_load(), in the order of their names there. */
extern struct mpi {
    int (*Initialized)(int *flag), (*Finalized)(int *flag), (*Finalize)(void);
    int (*Init_thread)(int *argc, char ***argv, int wanted, int *provided);
    int (*Comm_dup)(mpi_handle comm, mpi_handle *copy), (*Comm_free)(mpi_handle *comm);
    int (*Comm_rank)(mpi_handle comm, int *rank), (*Comm_size)(mpi_handle comm, int *size);
    int (*Comm_set_errhandler)(mpi_handle comm, mpi_handle handler);
    int (*Error_string)(int code, char *text, int *length);
    int (*Iallgather)(const void *from, int count, mpi_handle type, void *to, int each, mpi_handle to_type,
                      mpi_handle comm, mpi_handle *request);
    int (*Test)(mpi_handle *request, int *is_done, struct mpi_status *status);
    int (*Bcast)(void *values, int count, mpi_handle type, int root, mpi_handle comm);
    int (*Allreduce)(const void *from, void *to, int count, mpi_handle type, mpi_handle op, mpi_handle comm);

    struct {
        mpi_handle world, bytes, floats, doubles, sum, return_errors, in_place;
    } handles;
    size_t handle_bytes;
} mpi;

enum { MPI_ONE_THREAD_AT_A_TIME = 2 };

/* What a launcher's variables say. Without a launcher, the count is 0. */
struct launch {
    int rank, count;
};

struct launch mpi_launch(void);

/* Takes the MPI that the process has already, or else that file, or with NULL the library of the launcher's kind. */
wick_status mpi_load(const char *file);

/* Whether somebody in this process has started MPI, and whether they have ended it. Both need mpi_load(). */
bool mpi_has_started(void);
bool mpi_has_ended(void);

/* Calls MPI and yields a status:  TRY(MPI(Comm_rank, comm, &rank)). */
#define MPI(function, ...) mpi_result(mpi.function(__VA_ARGS__), #function)
wick_status mpi_result(int code, const char *function);
