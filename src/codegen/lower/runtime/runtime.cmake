# Compiles the routines to bitcode, as a list of bytes for routine.c. AMDGPU has the lowering's address spaces, and the
# bitcode holds nothing else of that target.
set(stem ${CMAKE_CURRENT_BINARY_DIR}/routines_bitcode)
add_custom_command(OUTPUT ${stem}.inc DEPFILE ${stem}.d DEPENDS ${CMAKE_CURRENT_LIST_DIR}/routines.c VERBATIM
  COMMAND ${GPULINK_CLANG} --target=amdgcn-amd-amdhsa -std=c11 -O2 -ffreestanding -nogpulib -fno-unroll-loops
          -fno-vectorize -fno-slp-vectorize -fno-jump-tables -fno-strict-aliasing -fno-delete-null-pointer-checks
          -ffp-contract=off -Wall -Wextra -Xclang -mcode-object-version=none -I${PROJECT_SOURCE_DIR}/src
          -MD -MF ${stem}.d -MT ${stem}.inc -emit-llvm -c ${CMAKE_CURRENT_LIST_DIR}/routines.c -o ${stem}.bc
  COMMAND od -An -v -tu1 ${stem}.bc | sed "s/[0-9]\\+/&,/g" > ${stem}.inc)
target_sources(gpulink_plugin PRIVATE ${stem}.inc)
set_property(SOURCE lower/routine.c PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
