# What `cmake --install` copies. Every path between the files is relative, so the installed tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

add_custom_target(wick_installable) # builds what is installed, and not the tests
add_dependencies(wick_installable wick wick_static)

install(TARGETS wick wick_static EXPORT wick INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# For find_package(wick).
install(EXPORT wick NAMESPACE wick:: FILE wick-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/wick)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/wick-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/wick-version.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/wick
        RENAME wick-config-version.cmake)

# For pkg-config.
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_target_property(static_flags wick_static INTERFACE_LINK_LIBRARIES)
list(JOIN static_flags " " static_flags)
configure_file(cmake/wick.pc.in wick.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/wick.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Installs each program that is built in or under a folder.
function(install_programs folder)
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    foreach(target ${targets})
        get_target_property(type ${target} TYPE)
        if(type STREQUAL EXECUTABLE)
            set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
            install(TARGETS ${target})
            add_dependencies(wick_installable ${target})
        endif()
    endforeach()
    get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
    foreach(inner ${folders})
        install_programs(${inner})
    endforeach()
endfunction()

if(WICK_PROGRAMS)
    install_programs(tools)
    install_programs(examples)

    # tools/some_job.py becomes the command wick-some-job.
    file(GLOB scripts CONFIGURE_DEPENDS tools/*.py)
    foreach(script ${scripts})
        cmake_path(GET script STEM name)
        string(REPLACE _ - name ${name})
        install(PROGRAMS ${script} TYPE BIN RENAME wick-${name})
    endforeach()
endif()
