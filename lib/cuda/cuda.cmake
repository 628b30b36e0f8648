# The GPU back end needs only headers to build: it opens NVIDIA's libraries at run time. This sets WICK_CUDA_INCLUDE to
# the folder of cuda.h, and WICK_CUDA_INCLUDES to the folders of all the headers; both are false in a CPU-only build.
set(WICK_CUDA_ROOT "$ENV{WICK_CUDA_ROOT}" CACHE PATH "A set of CUDA headers and libraries to use ahead of any other")

set(chosen_set "${WICK_CUDA_ROOT}")
if(NOT chosen_set AND EXISTS ${PROJECT_SOURCE_DIR}/.cuda/include/cuda.h)
    set(chosen_set ${PROJECT_SOURCE_DIR}/.cuda)
endif()

# The search is made anew each time, so that a set that was fetched or removed since the last one counts.
set(includes "")
set(missing "")
foreach(header cuda.h nvrtc.h cublasLt.h cudnn.h nvtx3)
    set(folder folder-NOTFOUND)
    if(chosen_set)
        find_file(folder ${header} PATHS ${chosen_set}/include NO_DEFAULT_PATH NO_CACHE)
    else()
        find_file(folder ${header} HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda /opt/cuda PATH_SUFFIXES include
                  NO_CACHE)
    endif()
    if(folder)
        get_filename_component(folder ${folder} DIRECTORY)
        list(APPEND includes ${folder})
    else()
        list(APPEND missing ${header})
    endif()
endforeach()

set(absent "")
if(NOT WICK_CUDA)
    set(absent "WICK_CUDA is off")
elseif(missing)
    list(JOIN missing ", " missing)
    set(absent "${missing} not found; `./run cuda` fetches them")
else()
    list(GET includes 0 cuda_include)
    list(GET includes 3 cudnn_include)
    list(REMOVE_DUPLICATES includes)
    file(STRINGS ${cuda_include}/cuda.h new_cuda REGEX "^#define CUDA_VERSION 1[2-9][0-9][0-9][0-9]")
    if(NOT new_cuda OR NOT EXISTS ${cudnn_include}/cudnn_graph.h)
        set(absent "the headers in ${includes} are older than CUDA 12 and cuDNN 9; `./run cuda` fetches newer ones")
    endif()
endif()

if(absent)
    message(STATUS "wick is built for the CPU alone: ${absent}")
    set(WICK_CUDA_INCLUDE "" CACHE INTERNAL "")
    set(WICK_CUDA_INCLUDES "" CACHE INTERNAL "")
    target_sources(wick_parts PRIVATE cuda/absent.c)
    return()
endif()

message(STATUS "wick's GPU back end is built against ${includes}")
set(WICK_CUDA_INCLUDE ${cuda_include} CACHE INTERNAL "")
set(WICK_CUDA_INCLUDES "${includes}" CACHE INTERNAL "")

file(GLOB embedded CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} math/*.h cuda/kernels/*.h cuda/kernels/*.cuh)
add_custom_command(
    OUTPUT embedded.c
    COMMAND ${CMAKE_COMMAND} "-DFILES=${embedded}" -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/embedded.c -P cuda/embed.cmake
    DEPENDS ${embedded} cuda/embed.cmake
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    VERBATIM)

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS cuda/*.c)
list(FILTER cuda_sources EXCLUDE REGEX "/absent\\.c$")
target_sources(wick_parts PRIVATE ${cuda_sources} ${CMAKE_CURRENT_BINARY_DIR}/embedded.c)
target_include_directories(wick_parts SYSTEM PUBLIC ${includes})

get_filename_component(toolkit ${cuda_include} DIRECTORY)
set_source_files_properties(cuda/library.c PROPERTIES
                            COMPILE_DEFINITIONS "CHOSEN_SET=\"${chosen_set}\";TOOLKIT=\"${toolkit}\"")
