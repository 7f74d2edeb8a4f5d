cmake_minimum_required(VERSION 3.18)
project(seqport VERSION 0.1.0 LANGUAGES CXX)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

option(SEQPORT_WERROR "Treat warnings as errors" OFF)
set(SEQPORT_SANITIZE "" CACHE STRING "address (with UBSan) or thread; either builds tests too")
set(ONNXRUNTIME_ROOT "$ENV{ONNXRUNTIME_ROOT}" CACHE PATH "Holds ONNX Runtime's include/ and lib/")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Threads REQUIRED)
find_path(JSON_INCLUDE nlohmann/json.hpp REQUIRED)
find_path(SENTENCEPIECE_INCLUDE sentencepiece_processor.h REQUIRED)
find_library(SENTENCEPIECE_LIBRARY sentencepiece REQUIRED)
find_path(PCRE2_INCLUDE pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(UTFCPP_INCLUDE utf8/checked.h REQUIRED PATH_SUFFIXES utf8cpp)
find_path(CXXOPTS_INCLUDE cxxopts.hpp REQUIRED)
find_path(CRYPTO_INCLUDE openssl/sha.h REQUIRED)
find_library(CRYPTO_LIBRARY crypto REQUIRED)
find_path(ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h REQUIRED HINTS "${ONNXRUNTIME_ROOT}/include"
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY NAMES libonnxruntime.so.1 onnxruntime REQUIRED
  HINTS "${ONNXRUNTIME_ROOT}/lib")

add_compile_options(-Wall -Wextra -Wpedantic $<$<BOOL:${SEQPORT_WERROR}>:-Werror>)
if(SEQPORT_SANITIZE STREQUAL thread)
  add_compile_options(-O1 -fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(SEQPORT_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
else()
  add_link_options(-static-libstdc++ -static-libgcc)
endif()

add_subdirectory(../kernels kernels EXCLUDE_FROM_ALL)
if(SEQPORT_SANITIZE STREQUAL thread)  # the inner loops know nothing of threads, and would crawl
  set_source_files_properties(../kernels/src/simd.cpp DIRECTORY ../kernels
    PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=thread")
endif()

# What reads a bundle and its text. It needs no ONNX Runtime, so test programs link it alone.
add_library(seqport_codec STATIC src/attempt.cpp src/bpe.cpp src/checks.cpp src/codec.cpp
  src/document.cpp src/draft.cpp src/numbers.cpp
  src/languages.cpp src/manifest.cpp src/masking.cpp src/pattern.cpp src/records.cpp src/rules.cpp
  src/sha256.cpp src/snapshot.cpp src/spelling.cpp src/splitting.cpp src/text.cpp src/tokenizer.cpp)
# The text layer's rules are compiled in, as a list of bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS js/src/rules.json)
file(READ js/src/rules.json rules HEX)
string(REGEX REPLACE "(..)" "0x\\1," rules "${rules}")
file(CONFIGURE OUTPUT generated/rules.inc CONTENT "${rules}")
target_include_directories(seqport_codec PRIVATE "${PROJECT_BINARY_DIR}/generated")
set_target_properties(seqport_codec PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(seqport_codec PUBLIC include INTERFACE src)
target_include_directories(seqport_codec SYSTEM PUBLIC ${SENTENCEPIECE_INCLUDE} ${PCRE2_INCLUDE}
  ${CRYPTO_INCLUDE} ${JSON_INCLUDE} ${UTFCPP_INCLUDE})
target_link_libraries(seqport_codec PUBLIC ${SENTENCEPIECE_LIBRARY} ${PCRE2_LIBRARY}
  ${CRYPTO_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

add_library(seqport SHARED src/api.cpp src/batch.cpp src/constraints.cpp src/cores.cpp src/cuda.cpp
  src/decoding.cpp src/dispatcher.cpp src/graphs.cpp src/job.cpp src/platform.cpp src/scheduler.cpp
  src/search.cpp src/selftest.cpp src/translator.cpp)
add_library(seqport::seqport ALIAS seqport)
set_target_properties(seqport PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 PUBLIC_HEADER include/seqport.h)
target_include_directories(seqport PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(seqport SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE})
# ONNX Runtime is loaded at the first use, and not linked: see src/graphs.cpp.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/seqport")
file(CREATE_LINK "${ONNXRUNTIME_LIBRARY}" "${PROJECT_BINARY_DIR}/seqport/libonnxruntime.so.1" SYMBOLIC)
target_compile_definitions(seqport PRIVATE SEQPORT_VERSION="${PROJECT_VERSION}")
target_link_libraries(seqport PRIVATE seqport_operators seqport_codec)
target_link_options(seqport PRIVATE
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map,-z,nodelete")

add_executable(seqport-translate tools/translate.cpp tools/input.cpp)
target_include_directories(seqport-translate SYSTEM PRIVATE ${CXXOPTS_INCLUDE})
target_link_libraries(seqport-translate PRIVATE seqport)
if(SEQPORT_SANITIZE)
  foreach(test mixed_calls submitting)
    add_executable(${test} tests/${test}.cpp)
    target_link_libraries(${test} PRIVATE seqport Threads::Threads ${CMAKE_DL_LIBS})
  endforeach()
endif()
if(SEQPORT_SANITIZE STREQUAL address)
  foreach(test misuse service)
    add_executable(${test} tests/${test}.cpp)
    target_link_libraries(${test} PRIVATE seqport Threads::Threads)
  endforeach()
  add_executable(languages tests/languages.cpp)
  target_link_libraries(languages PRIVATE seqport_codec)
  add_executable(cores tests/cores.cpp src/cores.cpp)
  target_include_directories(cores PRIVATE src)
  add_executable(scripted tests/scripted.cpp)
  target_link_libraries(scripted PRIVATE seqport_codec)
endif()

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/seqport")
file(RELATIVE_PATH up "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
configure_file(cmake/seqport.pc.in seqport.pc @ONLY)
write_basic_package_version_file(seqport-config-version.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS seqport EXPORT seqport)
install(TARGETS seqport-translate)
install(DIRECTORY "${PROJECT_BINARY_DIR}/seqport" DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT seqport FILE seqport-config.cmake NAMESPACE seqport:: DESTINATION ${package})
install(FILES "${PROJECT_BINARY_DIR}/seqport-config-version.cmake" DESTINATION ${package})
install(FILES "${PROJECT_BINARY_DIR}/seqport.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
