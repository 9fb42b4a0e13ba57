# Builds boxloss._C. setup.py drives this; it links nothing of torch.
cmake_minimum_required(VERSION 3.24)
project(boxloss LANGUAGES CXX)

set(BOXLOSS_NVCC "" CACHE FILEPATH "The CUDA compiler; empty for a CPU-only build")
set(BOXLOSS_WHY_NO_CUDA "no nvcc was given" CACHE STRING "What a CPU-only build tells its user")
set(BOXLOSS_GPUS "" CACHE STRING "This machine's GPUs, such as 86;90")
set(BOXLOSS_CUDA_ARCHITECTURES "$ENV{TORCH_CUDA_ARCH_LIST}" CACHE STRING "As TORCH_CUDA_ARCH_LIST")

include(cmake/options.cmake)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_C NO_EXTRAS csrc/module.cpp)
target_compile_definitions(_C PRIVATE BOXLOSS_TARGET=binding BOXLOSS_ONE_LANE BOXLOSS_WITH_CPU)
target_link_libraries(_C PRIVATE boxloss_options ${CMAKE_DL_LIBS})

# CUDA comes first because ninja goes in this order, and these files take the longest.
if(BOXLOSS_NVCC)
  set(CMAKE_CUDA_COMPILER ${BOXLOSS_NVCC})
  set(CMAKE_CUDA_ARCHITECTURES OFF)  # cmake/architectures.cmake writes the flags
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  # Through the environment, so that CMake's own test of the compiler has it too.
  set(ENV{CUDAFLAGS} "-I\"${PROJECT_SOURCE_DIR}/cmake/glibc\" $ENV{CUDAFLAGS}")
  enable_language(CUDA)
  # nvcc's host compiler may be another than the one that links, with C and C++ libraries of its own.
  set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES ${CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES})
  add_library(link_probe MODULE EXCLUDE_FROM_ALL building/probe.cu)  # links as _C does, for CI
  set_target_properties(link_probe PROPERTIES LINKER_LANGUAGE CXX)

  include(cmake/architectures.cmake)
  boxloss_cuda_architectures("${BOXLOSS_CUDA_ARCHITECTURES}" "${BOXLOSS_GPUS}" gencode built_for)

  add_library(cuda_kernels OBJECT ${BOXLOSS_CUDA_SOURCES})
  target_compile_definitions(cuda_kernels PRIVATE BOXLOSS_TARGET=cuda BOXLOSS_ONE_LANE)
  target_compile_options(cuda_kernels PRIVATE ${gencode} --fmad=false --expt-relaxed-constexpr
                                              -Xfatbin=-compress-all --threads=4
                                              -Wno-deprecated-gpu-targets)
  target_link_libraries(cuda_kernels PRIVATE boxloss_options)
  target_link_libraries(_C PRIVATE cuda_kernels)
  target_compile_definitions(_C PRIVATE BOXLOSS_WITH_CUDA
                             BOXLOSS_CUDA_BUILD="CUDA ${CMAKE_CUDA_COMPILER_VERSION} for ${built_for}")
else()
  target_compile_definitions(_C PRIVATE BOXLOSS_CUDA_BUILD="")
  # In a header, since a compiler's message may hold any character.
  file(CONFIGURE OUTPUT why_no_cuda.h
       CONTENT "#define BOXLOSS_WHY_NO_CUDA R\"why(@BOXLOSS_WHY_NO_CUDA@)why\"\n" @ONLY)
  target_compile_options(_C PRIVATE -include ${PROJECT_BINARY_DIR}/why_no_cuda.h)
endif()

function(add_cpu_backend name)
  add_library(${name} OBJECT ${BOXLOSS_CPU_SOURCES})
  target_compile_definitions(${name} PRIVATE BOXLOSS_TARGET=${name})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE boxloss_options)
  target_link_libraries(_C PRIVATE ${name})
endfunction()

add_cpu_backend(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_backend(avx2 ${BOXLOSS_AVX2_FLAGS})
  add_cpu_backend(avx512 ${BOXLOSS_AVX512_FLAGS})
endif()
