cmake_minimum_required(VERSION 4.4)
project(run_model LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_executable(run_model run_model.cpp)
target_include_directories(run_model SYSTEM PRIVATE "${TORCH}/include")
target_link_directories(run_model PRIVATE "${TORCH}/lib")
# The program names no symbol of the op library, so the linker must be told to keep it.
target_link_libraries(run_model PRIVATE -Wl,--no-as-needed torch torch_cpu c10 "${FASTPOOL_LIBRARY}")
