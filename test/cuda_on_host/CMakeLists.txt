# The CUDA kernels as ordinary C++, whose launches loop over their threads on the host.
cmake_minimum_required(VERSION 4.4)
project(cuda_on_host LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(csrc "${PROJECT_SOURCE_DIR}/../../csrc")
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS "${csrc}/core/*.cu")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
add_library(cuda_on_host MODULE switch.cpp ${kernels})
target_include_directories(cuda_on_host PRIVATE "${csrc}")
target_include_directories(cuda_on_host SYSTEM PRIVATE "${TORCH}/include")
# A tiny GPU, so that small tensors reach the plans that only large ones otherwise would.
target_compile_definitions(cuda_on_host PRIVATE FASTPOOL_RESIDENT_THREADS=128)
# -Og compiles as quickly as -O0, and runs several times faster.
target_compile_options(cuda_on_host PRIVATE -Og -Wall -Wextra -Wno-missing-field-initializers)
# Alignment matters on a GPU, so a misaligned pack must stop the test here too.
target_compile_options(cuda_on_host PRIVATE -fsanitize=alignment -fsanitize-trap=alignment)
cmake_path(REPLACE_FILENAME FASTPOOL_LIBRARY libfastpool_core.so OUTPUT_VARIABLE core)
target_link_libraries(cuda_on_host PRIVATE "${core}")
