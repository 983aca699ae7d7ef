# cmake -S examples/c -B build/c && cmake --build build/c && build/c/app
cmake_minimum_required(VERSION 3.18)
project(eltc_example C)

# A project may as well keep the generated files, and then builds without eltc.
find_program(ELTC eltc REQUIRED)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(targets -t x86-64-v2 -t x86-64-v3 -t x86-64-v4)
elseif(ANDROID)
    set(targets -t android-arm64 -t android-arm64-dotprod)
else()
    set(targets -t aarch64 -t aarch64-dotprod)
endif()
execute_process(
    COMMAND "${ELTC}" build kernels.py --emit c ${targets} -o "${CMAKE_BINARY_DIR}/kernels"
    WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}"
)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels.py)
include("${CMAKE_BINARY_DIR}/kernels/kernels.cmake")

add_executable(app main.c)
target_link_libraries(app PRIVATE kernels)
