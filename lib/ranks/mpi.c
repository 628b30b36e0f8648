#include "ranks/mpi.h"
#include "base/os.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct mpi mpi;

/* Slurm's are those of a step, which a batch script on its own does not have. */
struct launch mpi_launch(void) {
    static const char *const variables[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                               {"PMI_RANK", "PMI_SIZE"},
                                               {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
    for (int i = 0; i < COUNT_OF(variables); i++) {
        const char *rank = os_variable(variables[i][0]), *count = os_variable(variables[i][1]);
        if (rank && count) return (struct launch){(int)strtol(rank, NULL, 10), (int)strtol(count, NULL, 10)};
    }
    return (struct launch){0, 0};
}

/* Open MPI's plug-ins expect to find its symbols globally. */
static void *open_library(const char *file) {
    static const char *const open_mpi_first[] = {"libmpi.so.40", "libmpich.so.12", "libmpi.so.12"};
    void *library = NULL;
    if (dlsym(RTLD_DEFAULT, "MPI_Init_thread")) return dlopen(NULL, RTLD_NOW);
    if (file) return dlopen(file, RTLD_NOW | RTLD_GLOBAL);
    int first = os_variable("PMI_SIZE") && !os_variable("OMPI_COMM_WORLD_SIZE"), count = COUNT_OF(open_mpi_first);
    for (int i = 0; i < count && !library; i++)
        library = dlopen(open_mpi_first[(first + i) % count], RTLD_NOW | RTLD_GLOBAL);
    return library;
}

/* Globally first: a program that links Open MPI has its own copy of each object that it names. */
static mpi_handle object(void *library, const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    return (mpi_handle)(found ? found : dlsym(library, name));
}

static wick_status find_handles(void *library) {
    if (object(library, "ompi_mpi_comm_world")) {
        mpi.handles = (__typeof__(mpi.handles)){object(library, "ompi_mpi_comm_world"),
                                                object(library, "ompi_mpi_byte"),
                                                object(library, "ompi_mpi_float"),
                                                object(library, "ompi_mpi_double"),
                                                object(library, "ompi_mpi_op_sum"),
                                                object(library, "ompi_mpi_errors_return"),
                                                .in_place = 1};
        mpi.handle_bytes = sizeof(void *);
    } else if (dlsym(library, "MPIR_Dup_fn")) { /* MPICH's header names it, so all of that family have it */
        mpi.handles = (__typeof__(mpi.handles)){
            0x44000000, 0x4c00010d, 0x4c00040a, 0x4c00080b, 0x58000003, 0x54000001, .in_place = UINTPTR_MAX};
        mpi.handle_bytes = sizeof(int);
    }
    return mpi.handle_bytes ? WICK_OK : fail(WICK_DEVICE_ERROR, "this MPI is neither Open MPI nor of MPICH's family");
}

wick_status mpi_load(const char *file) {
    static const char *const names[] = {"MPI_Initialized",  "MPI_Finalized",  "MPI_Finalize",
                                        "MPI_Init_thread",  "MPI_Comm_dup",   "MPI_Comm_free",
                                        "MPI_Comm_rank",    "MPI_Comm_size",  "MPI_Comm_set_errhandler",
                                        "MPI_Error_string", "MPI_Iallgather", "MPI_Test",
                                        "MPI_Bcast",        "MPI_Allreduce"};
    if (mpi.handle_bytes) return WICK_OK;
    void *library = open_library(file);
    if (!library)
        return fail(WICK_DEVICE_ERROR,
                    "MPI cannot be loaded (%s); install Open MPI, set WICK_MPI to the library's file, or set "
                    "WICK_MPI=off to let each process work alone",
                    dlerror());
    for (int i = 0; i < COUNT_OF(names); i++) {
        void *function = dlsym(library, names[i]);
        if (!function) return fail(WICK_DEVICE_ERROR, "the MPI library has no %s; wick needs MPI 3 or later", names[i]);
        memcpy((char *)&mpi + i * sizeof function, &function, sizeof function);
    }
    return find_handles(library);
}

bool mpi_has_started(void) {
    int flag = 0;
    return !mpi.Initialized(&flag) && flag;
}

bool mpi_has_ended(void) {
    int flag = 0;
    return !mpi.Finalized(&flag) && flag;
}

wick_status mpi_result(int code, const char *function) {
    char text[MESSAGE_BYTES] = "";
    int length = 0;
    if (!code) return WICK_OK;
    mpi.Error_string(code, text, &length);
    return fail(WICK_DEVICE_ERROR, "MPI_%s failed: %s", function, text);
}
