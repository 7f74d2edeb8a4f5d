# A toolchain file for Zig's clang, from PyPI's ziglang. It compiles for another processor or an
# older glibc with no sysroot, and for Windows, whose own compiler cannot build the kernels.
# SEQPORT_TARGET names the target, as in x86_64-linux-gnu.2.28 or x86_64-windows-gnu.
set(target "$ENV{SEQPORT_TARGET}")
if(NOT target)
  set(target x86_64-windows-gnu)
endif()
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${target})
if(target MATCHES windows)
  set(CMAKE_SYSTEM_NAME Windows)
else()
  set(CMAKE_SYSTEM_NAME Linux)
endif()

find_program(ZIG python-zig REQUIRED NO_CMAKE_FIND_ROOT_PATH)
set(CMAKE_C_COMPILER "${ZIG}" cc -target ${target} -g0)
set(CMAKE_CXX_COMPILER "${ZIG}" c++ -target ${target} -g0)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)  # Zig's linker writes no list of dependencies
