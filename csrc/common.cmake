# What the builds of core/ and of torch/ share. setup.py drives both. It passes where torch is rather
# than using torch's own CMake package, which demands a CUDA toolkit whenever torch has CUDA.
set(FASTPOOL_TORCH "" CACHE PATH "The folder of the torch package")
set(FASTPOOL_TORCH_INCLUDE "${FASTPOOL_TORCH}/include;${FASTPOOL_TORCH}/include/torch/csrc/api/include"
    CACHE STRING "torch's include folders, which conda keeps outside the package")
set(FASTPOOL_TORCH_LIB "${FASTPOOL_TORCH}/lib" CACHE STRING "torch's library folders")
set(FASTPOOL_CUDA_FLAGS "" CACHE STRING "nvcc's -gencode flags; empty builds for the CPU alone")

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "fastpool needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}. Set CXX to a newer one, such as g++-16.")
endif()

# The kernels are vectorised and unrolled by hand, so -O3 would only add build time.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/../torch/lib")

add_library(headers INTERFACE)
target_include_directories(headers INTERFACE "${CMAKE_CURRENT_LIST_DIR}")
target_include_directories(headers SYSTEM INTERFACE ${FASTPOOL_TORCH_INCLUDE})
# Contraction would make the bits of a sum depend on which loop of a kernel it ran in. A small call
# is mostly cache misses, and each call into another library would add one in the linkage table.
target_compile_options(headers INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-psabi -Wno-missing-field-initializers
                            -ffp-contract=off -fno-math-errno -fno-plt>)

if(FASTPOOL_CUDA_FLAGS)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  # The newest that nvcc takes, so the headers that .cu files include are C++20 too.
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  # The compiler from PyPI looks for its libraries in lib64, but has them in lib.
  get_filename_component(nvcc_folder "${CMAKE_CUDA_COMPILER}" DIRECTORY)
  set(CMAKE_CUDA_FLAGS_INIT "-L\"${nvcc_folder}/../lib\"")
  enable_language(CUDA)
  # The same runtime as torch's, so that both see one current device and one last error.
  string(REGEX MATCH "^[0-9]+" cuda_major "${CMAKE_CUDA_COMPILER_VERSION}")
  find_library(cudart libcudart.so.${cuda_major} REQUIRED HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  list(APPEND CMAKE_INSTALL_RPATH "$ORIGIN/../nvidia/cu13/lib" "$ORIGIN/../nvidia/cuda_runtime/lib")
endif()
