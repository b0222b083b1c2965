# setup.py drives this. It passes where torch is rather than using torch's own CMake package, which
# demands a CUDA toolkit whenever torch has CUDA.
cmake_minimum_required(VERSION 3.25)
project(fastpool LANGUAGES CXX)

set(FASTPOOL_TORCH "" CACHE PATH "The folder of the torch package")
set(FASTPOOL_PYTHON_INCLUDE "" CACHE PATH "Python's headers; empty builds the op library alone")
set(FASTPOOL_CUDA_FLAGS "" CACHE STRING "nvcc's -gencode flags; empty builds for the CPU alone")
set(FASTPOOL_CUDA_ARCHITECTURES "" CACHE STRING "The same architectures, for messages")
set(FASTPOOL_LEFT_OUT "" CACHE STRING "Instruction sets that a test build has no use for")

# The kernels are vectorised and unrolled by hand, so -O3 would only add build time.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/../torch/lib")

add_library(torch_headers INTERFACE)
target_include_directories(torch_headers INTERFACE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/torch")
target_include_directories(torch_headers SYSTEM INTERFACE
  "${FASTPOOL_TORCH}/include" "${FASTPOOL_TORCH}/include/torch/csrc/api/include")
# Without OpenMP, at::parallel_for is silently serial. Its runtime is the one that torch loads.
# Contraction would make the bits of a sum depend on which loop of a kernel it ran in.
target_compile_options(torch_headers INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-psabi -Wno-missing-field-initializers
                            -fopenmp -ffp-contract=off -fno-math-errno>)
target_link_directories(torch_headers INTERFACE "${FASTPOOL_TORCH}/lib")

file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS core/*.cpp torch/ops/*.cpp)
list(FILTER host_sources EXCLUDE REGEX "\\.simd\\.cpp$")
add_library(fastpool SHARED ${host_sources})
target_link_libraries(fastpool PUBLIC torch_headers c10 torch_cpu)
target_link_options(fastpool PRIVATE -fopenmp)
# A small call is mostly cache misses, and each call into torch would add one in the linkage table.
target_compile_options(fastpool PRIVATE -fno-plt)
# Parsing torch's headers is most of the time that the op layer takes to build, so it goes in two
# parts: the primitives' kernels, and what calls those.
set_target_properties(fastpool PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(torch/ops/ahead_of_time.cpp torch/ops/arguments.cpp torch/ops/aten_backward.cpp
  torch/ops/autograd.cpp torch/ops/backward_node.cpp torch/ops/catalogue.cpp torch/ops/fallback.cpp torch/ops/frozen.cpp
  torch/ops/override.cpp torch/ops/pooling.cpp torch/ops/public_ops.cpp
  PROPERTIES UNITY_GROUP callers)
set_source_files_properties(torch/ops/axes.cpp torch/ops/launch.cpp torch/ops/layout.cpp torch/ops/primitives.cpp
  PROPERTIES UNITY_GROUP primitives)

# The linker keeps the first copy of an inline function that several objects hold, so the order
# here keeps wide instructions out of code that a narrower processor runs.
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS core/*.simd.cpp)
function(add_instruction_set name)
  if(name IN_LIST FASTPOOL_LEFT_OUT)
    return()
  endif()
  add_library(${name} OBJECT ${simd_sources})
  target_link_libraries(${name} PRIVATE torch_headers)
  # The kernels say themselves what to inline and specialise; GCC's own copies only cost time.
  target_compile_options(${name} PRIVATE -DCPU_CAPABILITY=${name} ${ARGN}
    $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-cp -fno-ipa-sra -fno-partial-inlining>)
  target_link_libraries(fastpool PRIVATE $<TARGET_OBJECTS:${name}>)
  add_dependencies(fastpool ${name})
endfunction()
add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # GCC 12 would rebuild each constant vector from an integer register, inside the loops.
  add_instruction_set(avx2 -DCPU_CAPABILITY_AVX2 -mavx2 -mfma -mf16c
                      $<$<CXX_COMPILER_ID:GNU>:-mtune-ctrl=^inter_unit_moves_to_vec>)
  # GCC 12 takes the undefined lanes in its own intrinsics for a mistake.
  add_instruction_set(avx512 -DCPU_CAPABILITY_AVX512 -mavx512f -mavx512bw -mavx512vl -mavx512dq
                      -mfma -mf16c -Wno-uninitialized $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()

if(FASTPOOL_CUDA_FLAGS)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS core/*.cu)
  add_library(cuda_kernels OBJECT ${cuda_sources})
  target_link_libraries(cuda_kernels PRIVATE torch_headers)
  target_compile_options(cuda_kernels PRIVATE --expt-relaxed-constexpr ${FASTPOOL_CUDA_FLAGS})
  set_source_files_properties(torch/ops/backend.cpp PROPERTIES
    COMPILE_DEFINITIONS FASTPOOL_CUDA_ARCHITECTURES="${FASTPOOL_CUDA_ARCHITECTURES}"
    INCLUDE_DIRECTORIES "${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}")
  # The same runtime as torch's, so that both see one current device and one last error.
  find_library(cudart cudart REQUIRED HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  target_link_libraries(fastpool PRIVATE cuda_kernels c10_cuda ${cudart})
  set_property(TARGET fastpool APPEND PROPERTY INSTALL_RPATH
    "$ORIGIN/../nvidia/cu13/lib" "$ORIGIN/../nvidia/cuda_runtime/lib")
endif()

if(FASTPOOL_PYTHON_INCLUDE)
  add_library(_C MODULE torch/python/entry.cpp torch/python/module.cpp)
  set_target_properties(_C PROPERTIES PREFIX "" UNITY_BUILD ON)
  target_include_directories(_C SYSTEM PRIVATE "${FASTPOOL_PYTHON_INCLUDE}")
  target_link_libraries(_C PRIVATE fastpool torch_python)
endif()
