# A toolchain file that builds for AArch64 Linux with clang. Set CMAKE_SYSROOT to a tree of arm64 libraries, and
# GPULINK_LLVM_CONFIG to a program that names the LLVM in there; tests/aarch64/run does both.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
foreach(language C CXX ASM)
  set(CMAKE_${language}_COMPILER clang-22)
  set(CMAKE_${language}_COMPILER_TARGET aarch64-linux-gnu)
endforeach()
set(CMAKE_CXX_COMPILER clang++-22)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
endforeach()
