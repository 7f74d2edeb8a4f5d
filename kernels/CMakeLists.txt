cmake_minimum_required(VERSION 3.18)
project(seqport_kernels LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(ONNXRUNTIME_ROOT "$ENV{ONNXRUNTIME_ROOT}" CACHE PATH "Holds ONNX Runtime's include/")
set(SEQPORT_DEPENDENCIES "${CMAKE_BINARY_DIR}/dependencies" CACHE PATH "obtain.py's prefix")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Sets `variable` to the folder of a header, which obtain.py provides if the machine lacks it.
function(obtain_header variable header package)
  set(where HINTS "${ONNXRUNTIME_ROOT}/include" "${SEQPORT_DEPENDENCIES}/include"
    PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_CMAKE_FIND_ROOT_PATH)
  find_path(${variable} ${header} ${where})
  if(NOT ${variable})
    find_package(Python REQUIRED COMPONENTS Interpreter)
    execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/obtain.py"
      "${SEQPORT_DEPENDENCIES}" ${package})
    find_path(${variable} ${header} ${where})
  endif()
  if(NOT ${variable})
    message(FATAL_ERROR "${header} is missing: put ${package}'s headers on CMAKE_INCLUDE_PATH")
  endif()
endfunction()

obtain_header(ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h onnxruntime-cpp)
obtain_header(HIGHWAY_INCLUDE hwy/x86_cpuid.h libhwy)  # versions before 1.3 lack this file
find_package(Threads REQUIRED)

# The CUDA kernels are embedded as text, and NVRTC compiles them where they run.
foreach(part arguments.h ptx.cu common.cu attention.cu linear.cu norm.cu rank.cu)
  file(READ src/cuda/${part} text)
  string(APPEND DEVICE_CODE "${text}")
endforeach()
configure_file(src/cuda/source.h.in cuda_source.h @ONLY)

# A bundle that another build verified is tested again when it opens.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
set(build "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS}")
foreach(source ${sources})
  file(SHA256 ${source} hash)
  string(SHA256 build "${build}${hash}")
endforeach()
string(SUBSTRING ${build} 0 12 build)
set_source_files_properties(src/library.cpp PROPERTIES COMPILE_DEFINITIONS SEQPORT_BUILD="${build}")

add_library(seqport_operators OBJECT
  src/attention.cpp src/library.cpp src/linear.cpp src/memory.cpp src/processor.cpp
  src/rank.cpp src/screen.cpp src/simd.cpp src/team.cpp src/cuda/module.cpp src/cuda/operators.cpp)
set_target_properties(seqport_operators PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(seqport_operators PUBLIC include PRIVATE src ${PROJECT_BINARY_DIR})
target_include_directories(seqport_operators SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE} ${HIGHWAY_INCLUDE})
# Fusing a product with a sum in some copies of a loop would make a row depend on its batch.
set(options -Wall -Wextra -ffp-contract=off -fno-math-errno)
target_compile_options(seqport_operators PRIVATE ${options})
target_link_libraries(seqport_operators PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The tests need no ONNX Runtime, so they link the inner loops alone.
add_library(inner_loops OBJECT EXCLUDE_FROM_ALL src/simd.cpp)
set_target_properties(inner_loops PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(inner_loops PUBLIC src)
target_include_directories(inner_loops SYSTEM PRIVATE ${HIGHWAY_INCLUDE})
target_compile_options(inner_loops PUBLIC ${options})
add_executable(simd_test EXCLUDE_FROM_ALL tests/simd_test.cpp src/processor.cpp)
add_executable(dispatch_test EXCLUDE_FROM_ALL tests/dispatch_test.cpp)
target_link_libraries(simd_test PRIVATE inner_loops)
target_link_libraries(dispatch_test PRIVATE inner_loops)

add_library(seqport_kernels MODULE)
target_link_libraries(seqport_kernels PRIVATE seqport_operators)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # It is never unloaded, since its threads may outlive a session.
  target_link_options(seqport_kernels PRIVATE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/exports.map,-z,nodelete")
endif()
if(SKBUILD)
  install(TARGETS seqport_kernels DESTINATION seqport_kernels)
  # Their headers are compiled in.
  install(DIRECTORY "${SEQPORT_DEPENDENCIES}/licences/libhwy"
    "${SEQPORT_DEPENDENCIES}/licences/onnxruntime-cpp"
    DESTINATION "${SKBUILD_METADATA_DIR}/licenses" OPTIONAL
    REGEX "build-ci|ThirdPartyNotices" EXCLUDE)
endif()
