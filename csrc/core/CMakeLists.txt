# The kernels of both devices. They use some of torch's headers, and none of its libraries.
cmake_minimum_required(VERSION 4.4)
project(fastpool_core LANGUAGES CXX)
include(../common.cmake)

set(FASTPOOL_LEFT_OUT "" CACHE STRING "Instruction sets that a test build has no use for")

# A file that ends in .simd.cpp is compiled once for each instruction set.
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS *.simd.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${simd_sources})
add_library(fastpool_core SHARED ${sources})
target_link_libraries(fastpool_core PRIVATE headers)
# A symbol of torch's would tie this build to one release, so it must fail to link.
target_link_options(fastpool_core PRIVATE -Wl,--no-undefined)

# The linker keeps the first copy of an inline function that several objects hold, so the order
# here keeps wide instructions out of code that a narrower processor runs.
function(add_instruction_set name)
  if(name IN_LIST FASTPOOL_LEFT_OUT)
    return()
  endif()
  add_library(${name} OBJECT ${simd_sources})
  target_link_libraries(${name} PRIVATE headers)
  # The kernels say themselves what to inline and specialise; GCC's own copies only cost time.
  # Unaligned, a short loop's speed moves by a tenth with any change to the code before it.
  target_compile_options(${name} PRIVATE -DCPU_CAPABILITY=${name} ${ARGN}
    -falign-functions=64 -falign-loops=32
    $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-cp -fno-ipa-sra -fno-partial-inlining>)
  target_link_libraries(fastpool_core PRIVATE $<TARGET_OBJECTS:${name}>)
  add_dependencies(fastpool_core ${name})
endfunction()
add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # GCC would rebuild each constant vector from an integer register, inside the loops.
  add_instruction_set(avx2 -DCPU_CAPABILITY_AVX2 -mavx2 -mfma -mf16c
                      $<$<CXX_COMPILER_ID:GNU>:-mtune-ctrl=^inter_unit_moves_to_vec>)
  add_instruction_set(avx512 -DCPU_CAPABILITY_AVX512 -mavx512f -mavx512bw -mavx512vl -mavx512dq
                      -mfma -mf16c)
endif()

if(FASTPOOL_CUDA_FLAGS)
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS *.cu)
  add_library(cuda_kernels OBJECT ${cuda_sources})
  target_link_libraries(cuda_kernels PRIVATE headers)
  target_compile_options(cuda_kernels PRIVATE --expt-relaxed-constexpr ${FASTPOOL_CUDA_FLAGS})
  target_link_libraries(fastpool_core PRIVATE cuda_kernels ${cudart})
endif()
