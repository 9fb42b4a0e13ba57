# What the package's build shares with the tests' builds: flags and sources.
get_filename_component(BOXLOSS_CSRC ${CMAKE_CURRENT_LIST_DIR}/../csrc ABSOLUTE)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

set(BOXLOSS_AVX2_FLAGS -mavx2 -mfma -mf16c)
set(BOXLOSS_AVX512_FLAGS ${BOXLOSS_AVX2_FLAGS} -mavx512f -mavx512dq -mavx512vl -mavx512bw
    -Wno-uninitialized $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)  # GCC 12 warns in its own headers

file(GLOB BOXLOSS_CPU_SOURCES CONFIGURE_DEPENDS ${BOXLOSS_CSRC}/cpu/*.cpp)
file(GLOB BOXLOSS_CUDA_SOURCES CONFIGURE_DEPENDS ${BOXLOSS_CSRC}/cuda/*.cu)

# csrc/math/lanes.h says why contraction is off.
add_library(boxloss_options INTERFACE)
target_include_directories(boxloss_options INTERFACE ${BOXLOSS_CSRC})
target_compile_options(boxloss_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -fno-math-errno -fno-strict-aliasing -fno-trapping-math
                             -Wall -Wno-psabi>
  # Or GCC copies structs of registers through memory, at two thirds of the speed.
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=sra-max-scalarization-size-Ospeed=8192>)
