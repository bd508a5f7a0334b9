# All state lives in libgpulink.so, which is named first; gpulink_core adds helpers such as buffers and file formats.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gpulink_cuda SHARED ${sources})
target_link_libraries(gpulink_cuda PRIVATE gpulink gpulink_core)
target_link_options(gpulink_cuda PRIVATE LINKER:--gc-sections,--exclude-libs=ALL,-Bsymbolic,-z,defs,-z,nodelete)
set_target_properties(gpulink_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${GPULINK_PRIVATE_DIR})
