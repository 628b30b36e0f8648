# Makes the two libraries that programs link, wick::wick and wick::static, out of wick_parts.

# Everything as one object, in which only the API's names stay global. An archive of the parts themselves would put
# each internal name into the user's program, since hidden visibility counts only in a shared library.
add_library(wick_version OBJECT version.c)
target_include_directories(wick_version PRIVATE ${PROJECT_SOURCE_DIR}/include)
set(whole ${CMAKE_CURRENT_BINARY_DIR}/wick.o)
add_custom_command(
    OUTPUT ${whole}
    COMMAND ${CMAKE_LINKER} -r -o parts.o $<TARGET_OBJECTS:wick_version> --whole-archive $<TARGET_FILE:wick_parts>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --keep-global-symbol=wick_* parts.o ${whole}
    BYPRODUCTS parts.o
    DEPENDS wick_parts wick_version $<TARGET_OBJECTS:wick_version>
    VERBATIM)
add_custom_target(wick_whole DEPENDS ${whole}) # or parallel makes would write it twice at once

# Appends to `flags` the -L and -l flags for each item, which may be an imported target, a file, a flag or a name.
function(append_link_flags)
    foreach(item ${ARGN})
        if(TARGET ${item})
            get_target_property(file ${item} LOCATION)
            get_target_property(others ${item} INTERFACE_LINK_LIBRARIES)
            append_link_flags(${file} ${others})
        elseif(item MATCHES "^(/.*)/lib([^/]+)\\.(so|a)$")
            if(NOT CMAKE_MATCH_1 IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
                list(APPEND flags -L${CMAKE_MATCH_1})
            endif()
            list(APPEND flags -l${CMAKE_MATCH_2})
        elseif(item MATCHES "^[-/]")
            list(APPEND flags ${item})
        elseif(item)
            list(APPEND flags -l${item})
        endif()
    endforeach()
    set(flags ${flags} PARENT_SCOPE)
endfunction()

# The static library names its needs as plain flags, so that find_package(wick) and wick.pc ask for no other package's
# development files from those who link the shared one.
get_target_property(dependencies wick_parts LINK_LIBRARIES)
set(flags "")
append_link_flags(${dependencies})

add_library(wick SHARED ${whole})
target_link_libraries(wick PRIVATE ${dependencies})
set_target_properties(wick PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
add_library(wick::wick ALIAS wick)

add_library(wick_static STATIC ${whole})
target_link_libraries(wick_static INTERFACE ${flags})
set_target_properties(wick_static PROPERTIES OUTPUT_NAME wick EXPORT_NAME static)
add_library(wick::static ALIAS wick_static)

foreach(library wick wick_static)
    add_dependencies(${library} wick_whole)
    set_target_properties(${library} PROPERTIES LINKER_LANGUAGE C)
    target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
