# Several processes, under the real Open MPI.
find_program(WICK_MPIRUN NAMES mpirun.openmpi orterun DOC "Open MPI's launcher, for the tests of several processes")
if(NOT WICK_MPIRUN)
    wick_test(ranks COMMAND sh -c "echo 'skipped: Open MPI is not installed' && exit 77")
    return()
endif()

# Open MPI does not free all that it allocates.
set(launching OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none
    OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_odls_base_sigkill_timeout=0 ASAN_OPTIONS=detect_leaks=0)

# The time limit makes a hang a failure. Launchers that run at once can remove each other's temporary folder.
function(ranks_test name)
    wick_test(${name} ${ARGN} ENVIRONMENT ${launching})
    set_tests_properties(${name} PROPERTIES TIMEOUT 900 PROCESSORS 2 RESOURCE_LOCK launcher)
endfunction()

wick_test_program(ranks_test ranks/ranks_test.c)
foreach(count 2 3 4)
    ranks_test(ranks_cpu_${count} COMMAND ${WICK_MPIRUN} -n ${count} $<TARGET_FILE:ranks_test> cpu ${WICK_CASES})
endforeach()

add_executable(ranks_programs ranks/programs_test.c)
set_target_properties(ranks_programs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(ranks_programs PRIVATE program_harness)
target_compile_definitions(ranks_programs PRIVATE MPIRUN="${WICK_MPIRUN}")
add_dependencies(ranks_programs wick_installable)
ranks_test(ranks_programs COMMAND $<TARGET_FILE:ranks_programs> cpu_*)
ranks_test(ranks_two_hosts COMMAND $<TARGET_FILE:ranks_programs> two_hosts_*)
set_tests_properties(ranks_two_hosts PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED")

pkg_check_modules(OPEN_MPI QUIET IMPORTED_TARGET ompi-c)
if(OPEN_MPI_FOUND)
    wick_test_program(ranks_communicator ranks/communicator_test.c)
    target_link_libraries(ranks_communicator PRIVATE PkgConfig::OPEN_MPI)
    ranks_test(ranks_communicator COMMAND ${WICK_MPIRUN} -n 4 $<TARGET_FILE:ranks_communicator>)
endif()

find_program(WICK_MPICH_RUN mpiexec.mpich DOC "MPICH's launcher, for a test of the other binary interface")
if(WICK_MPICH_RUN)
    ranks_test(ranks_mpich COMMAND ${WICK_MPICH_RUN} -n 2 $<TARGET_FILE:wick_command> check --device cpu
        ${CMAKE_CURRENT_SOURCE_DIR}/conformance/wide/batch_norm_masked)
endif()

if(TARGET sim_nccl)
    set(on_cards ${CMAKE_COMMAND} -E env WICK_SIM_CARDS=4 ${WICK_MPIRUN})
    set(before conformance_gpu_auto) # Each finds most kernels compiled, which all its processes would otherwise do.
    set(counts 2 3 4)
    if(WICK_SANITIZE)
        set(counts 2) # The others run the same code, and would take minutes.
    endif()
    foreach(count ${counts})
        ranks_test(ranks_nccl_${count} SIMULATED
            COMMAND ${on_cards} -n ${count} $<TARGET_FILE:ranks_test> gpu ${WICK_CASES})
        set_tests_properties(ranks_nccl_${count} PROPERTIES DEPENDS ${before})
        set(before ranks_nccl_${count})
    endforeach()

    # As the tests in gpu/kernels.cmake do, this one leaves its kernels for the real NVRTC.
    set(kept ${PROJECT_BINARY_DIR}/tests/kernels)
    ranks_test(ranks_shared_card SIMULATED COMMAND ${WICK_MPIRUN} -n 3 $<TARGET_FILE:ranks_test> gpu
        ENVIRONMENT WICK_SIM_SOURCES=${kept}/sources WICK_CACHE=${kept}/cache)
    set_tests_properties(ranks_shared_card PROPERTIES FIXTURES_REQUIRED kernels_cold FIXTURES_SETUP kernels_sources)

    ranks_test(ranks_buckets CARD SOURCES ranks/buckets_test.c
        COMMAND ${WICK_MPIRUN} -n 1 $<TARGET_FILE:ranks_buckets> ENVIRONMENT WICK_MPI=always)
    ranks_test(ranks_programs_card SIMULATED COMMAND $<TARGET_FILE:ranks_programs> cards_*)
    set_tests_properties(ranks_shared_card ranks_programs_card PROPERTIES DEPENDS ${before})
endif()
