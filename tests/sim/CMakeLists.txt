# The simulated card: stand-ins for NVIDIA's libraries, in <build>/sim. See docs/simulated-card.md.
set(WICK_SIM_DIR ${CMAKE_BINARY_DIR}/sim CACHE INTERNAL "The folder to put on LD_LIBRARY_PATH for the simulated card")
find_program(WICK_SIM_COMPILER NAMES g++ c++ clang++ REQUIRED DOC "Compiles kernels for the simulated card")

file(STRINGS ${WICK_CUDA_INCLUDE}/cuda.h version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" version "${version}")
math(EXPR cuda_major "${version} / 1000")

# Compiled kernels are cached, and depend on these files too.
set(tools_hash "")
foreach(file abi.h prelude.cuh translate.c)
    file(MD5 ${CMAKE_CURRENT_SOURCE_DIR}/${file} hash)
    string(APPEND tools_hash ${hash})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()

add_custom_target(sim)

# Like the real libraries, the stand-ins are optimised and have no sanitizer, whatever the build.
function(add_stand_in name soversion)
    add_library(sim_${name} SHARED ${ARGN})
    set_target_properties(sim_${name} PROPERTIES
        OUTPUT_NAME ${name} SOVERSION ${soversion} LIBRARY_OUTPUT_DIRECTORY ${WICK_SIM_DIR}
        C_VISIBILITY_PRESET default C_STANDARD 11 C_EXTENSIONS ON BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
    target_include_directories(sim_${name} SYSTEM PRIVATE ${WICK_CUDA_INCLUDE} ${WICK_CUDA_INCLUDES})
    target_compile_definitions(sim_${name} PRIVATE _GNU_SOURCE)
    target_compile_options(sim_${name} PRIVATE -O3 -fno-sanitize=all -fno-semantic-interposition)
    target_link_options(sim_${name} PRIVATE -fno-sanitize=all LINKER:-Bsymbolic)
    target_link_libraries(sim_${name} PRIVATE m ${CMAKE_DL_LIBS})
    if(NOT name STREQUAL "cuda")
        target_link_libraries(sim_${name} PRIVATE sim_cuda)
    endif()
    add_dependencies(sim sim_${name})
endfunction()

add_stand_in(cuda 1 sim.c context.c memory.c copy.c stream.c graph.c fault.c threads.c module.c)
target_compile_definitions(sim_cuda PRIVATE SIM_CACHE="${WICK_SIM_DIR}/cache")
# Fibers jump between stacks, and back into frames that must still be there.
target_compile_options(sim_cuda PRIVATE -fcf-protection=none -fno-optimize-sibling-calls)
# The counters outlive dlclose.
target_link_options(sim_cuda PRIVATE LINKER:-z,nodelete)

add_stand_in(nvrtc ${cuda_major} nvrtc.c translate.c)
target_compile_definitions(sim_nvrtc PRIVATE
    SIM_COMPILER="${WICK_SIM_COMPILER}" SIM_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}" SIM_TOOLS_HASH="${tools_hash}")

add_stand_in(nvidia-ml 1 nvml.c)
find_path(nccl_include nccl.h HINTS ${WICK_CUDA_INCLUDES} NO_CACHE)
if(nccl_include)
    add_stand_in(nccl 2 nccl.c)
    target_include_directories(sim_nccl SYSTEM PRIVATE ${nccl_include})
endif()
add_stand_in(cublasLt ${cuda_major} cublaslt.c)
add_stand_in(cudnn 9 cudnn.c cudnn_graph.c cudnn_conv.c cudnn_rnn.c cudnn_lstm.c)
foreach(part graph ops adv cnn heuristic engines_precompiled engines_runtime_compiled)
    add_stand_in(cudnn_${part} 9 cudnn_part.c)
    target_compile_definitions(sim_cudnn_${part} PRIVATE PART="${part}")
endforeach()
target_compile_definitions(sim_cudnn_graph PRIVATE VERSION_SYMBOL=cudnn_graph_version)
target_compile_definitions(sim_cudnn_ops PRIVATE VERSION_SYMBOL=cudnn_ops_infer_version)
target_compile_definitions(sim_cudnn_adv PRIVATE VERSION_SYMBOL=cudnn_adv_infer_version)

# The card's own tests, which link to it.
foreach(part driver kernel vendor)
    add_executable(sim_${part}_test ${part}_test.c)
    target_include_directories(sim_${part}_test SYSTEM PRIVATE ${WICK_CUDA_INCLUDE} ${WICK_CUDA_INCLUDES})
    target_link_libraries(sim_${part}_test PRIVATE sim_cuda sim_nvrtc sim_cudnn sim_cublasLt PkgConfig::CMOCKA m)
    add_dependencies(sim_${part}_test sim)
    add_test(NAME sim_${part} COMMAND sim_${part}_test)
    set_tests_properties(sim_${part} PROPERTIES ENVIRONMENT "LD_LIBRARY_PATH=${WICK_SIM_DIR};CUDA_VISIBLE_DEVICES=0")
endforeach()
