# Compiles each file of the AMD device runtime to bitcode that suits every GPU, as a list of bytes for runtime.c.
set(amdgpu_runtime_dir ${CMAKE_CURRENT_BINARY_DIR}/amdgpu_runtime)
file(MAKE_DIRECTORY ${amdgpu_runtime_dir})
foreach(part barrier grid heap log schedule)
  set(stem ${amdgpu_runtime_dir}/${part})
  add_custom_command(OUTPUT ${stem}.inc DEPFILE ${stem}.d DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${part}.c VERBATIM
    COMMAND ${GPULINK_CLANG} --target=amdgcn-amd-amdhsa -std=c11 -O2 -ffreestanding -nogpulib -fconvergent-functions
            -fno-unroll-loops -Wall -Wextra -Xclang -mcode-object-version=none -I${PROJECT_SOURCE_DIR}/src
            -MD -MF ${stem}.d -MT ${stem}.inc -emit-llvm -c ${CMAKE_CURRENT_LIST_DIR}/${part}.c -o ${stem}.bc
    COMMAND od -An -v -tu1 ${stem}.bc | sed "s/[0-9]\\+/&,/g" > ${stem}.inc)
  target_sources(gpulink_plugin PRIVATE ${stem}.inc)
endforeach()
set_property(SOURCE amdgpu/runtime.c PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
