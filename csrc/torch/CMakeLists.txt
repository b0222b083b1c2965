# All that is compiled for each torch: the op library and the Python module.
cmake_minimum_required(VERSION 4.4)
project(fastpool LANGUAGES CXX)
include(../common.cmake)

set(FASTPOOL_CORE "" CACHE FILEPATH "libfastpool_core.so")
set(FASTPOOL_PYTHON_INCLUDE "" CACHE PATH "Python's headers")
set(FASTPOOL_CUDA_ARCHITECTURES "" CACHE STRING "Those of the core, for messages")

file(GLOB sources CONFIGURE_DEPENDS ops/*.cpp)
add_library(fastpool SHARED ${sources})
target_include_directories(fastpool PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_directories(fastpool PUBLIC ${FASTPOOL_TORCH_LIB})
target_link_libraries(fastpool PUBLIC headers "${FASTPOOL_CORE}" c10 torch_cpu)

# Parsing torch's headers is most of the time that this takes to build, so it goes in two parts: the
# primitives' kernels, and what calls those.
set_target_properties(fastpool PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP callers)
set_source_files_properties(ops/axes.cpp ops/backend.cpp ops/fused_primitives.cpp ops/launch.cpp ops/layout.cpp
  ops/primitives.cpp ops/threads.cpp PROPERTIES UNITY_GROUP primitives)

if(FASTPOOL_CUDA_FLAGS)
  target_compile_definitions(fastpool PRIVATE
    FASTPOOL_CUDA_ARCHITECTURES="${FASTPOOL_CUDA_ARCHITECTURES}")
  target_include_directories(fastpool SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(fastpool PRIVATE c10_cuda ${cudart})
endif()

add_library(_C MODULE python/entry.cpp python/module.cpp)
set_target_properties(_C PROPERTIES PREFIX "" UNITY_BUILD ON)
target_include_directories(_C SYSTEM PRIVATE "${FASTPOOL_PYTHON_INCLUDE}")
target_link_libraries(_C PRIVATE fastpool torch_python)

add_library(older_libstdcxx OBJECT ../core/base/older_libstdcxx.cpp)
target_link_libraries(fastpool PRIVATE older_libstdcxx)
target_link_libraries(_C PRIVATE older_libstdcxx)
