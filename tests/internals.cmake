# The course in docs/internals: its programs, the commands of its chapters, and the answer to its exercise.
set(course ${PROJECT_SOURCE_DIR}/docs/internals)
set(course_build ${PROJECT_BINARY_DIR}/course)

foreach(name descend directions recall)
    add_executable(course_${name} ${course}/code/${name}.c)
    set_target_properties(course_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${course_build})
    target_include_directories(course_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tools)
    target_link_libraries(course_${name} PRIVATE wick m)
endforeach()

wick_test(docs_course COMMAND ${PROJECT_SOURCE_DIR}/scripts/draw-internals.sh ${PROJECT_BINARY_DIR} --check)

# The reader's test, which fails until the library has the layer.
wick_test_program(exercise exercise_test.c)
set_target_properties(exercise PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${course_build})

# The same test with the model answer, unless a reader has begun the exercise, whose names would clash with it.
set(headers ${PROJECT_SOURCE_DIR}/include/wick.h ${PROJECT_SOURCE_DIR}/lib/layers/layer.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
file(READ ${PROJECT_SOURCE_DIR}/include/wick.h api)
file(READ ${PROJECT_SOURCE_DIR}/lib/layers/layer.h layers)
if(api MATCHES wick_glu OR layers MATCHES "X\\(glu\\)")
    return()
endif()

# It gets a layer.h that lists the layer, and its own build of the library's files that depend on that list.
string(REPLACE "X(input)" "X(input) X(glu)" layers "${layers}")
file(GENERATE OUTPUT ${course_build}/answer/layers/layer.h CONTENT "${layers}")
set(answer ${course}/code/glu.c)
file(GLOB_RECURSE library ${PROJECT_SOURCE_DIR}/lib/*.c)
foreach(source ${library})
    file(STRINGS ${source} uses REGEX LAYER_TYPE)
    if(uses)
        list(APPEND answer ${source})
    endif()
endforeach()

wick_test(exercise_answer SOURCES exercise_test.c ${answer} ENVIRONMENT WICK_DEVICE=cpu)
target_include_directories(exercise_answer BEFORE PRIVATE ${course_build}/answer)
target_compile_options(exercise_answer PRIVATE -include ${course}/code/glu.h)
if(WICK_HAS_CARD)
    wick_test(exercise_answer_card CARD COMMAND $<TARGET_FILE:exercise_answer> ENVIRONMENT WICK_DEVICE=gpu)
endif()
