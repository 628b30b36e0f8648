# The pages: their C blocks run, and their links and source paths exist. CONTRIBUTING.md has the rules.
file(GLOB top_pages CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/*.md)
file(GLOB_RECURSE pages CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/docs/*.md)

wick_test(docs_links COMMAND ${CMAKE_CURRENT_LIST_DIR}/docs/links.sh ${top_pages} ${pages})

set(compile ${CMAKE_C_COMPILER} -std=c11 -Wall -Wextra -Werror -I${PROJECT_SOURCE_DIR}/include)
if(WICK_SANITIZE)
    list(APPEND compile -fsanitize=${WICK_SANITIZE} -fno-sanitize-recover=all -g)
endif()
list(JOIN compile " " compile)
wick_test(docs_snippets COMMAND ${CMAKE_CURRENT_LIST_DIR}/docs/snippets.sh ${top_pages} ${pages} ENVIRONMENT
    "COMPILE=${compile}" "LINK=$<TARGET_FILE:wick> -Wl,-rpath,$<TARGET_FILE_DIR:wick> -lm" WICK_DEVICE=cpu)

wick_test(docs_checkers COMMAND ${CMAKE_CURRENT_LIST_DIR}/docs/checkers_test.sh ENVIRONMENT
    "COMPILE=${compile}" LINK=-lm)
