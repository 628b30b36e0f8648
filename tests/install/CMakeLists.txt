# A user's project, which check.sh copies out of the checkout. With WICK_URL it fetches wick, and otherwise finds it.
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES C)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)

if(WICK_URL)
    include(FetchContent)
    FetchContent_Declare(wick GIT_REPOSITORY ${WICK_URL} GIT_TAG main)
    FetchContent_MakeAvailable(wick)
else()
    find_package(wick 0.1 REQUIRED)
endif()

add_executable(train_shared train.c)
target_link_libraries(train_shared PRIVATE wick::wick)
add_executable(train_static train.c)
target_link_libraries(train_static PRIVATE wick::static)
