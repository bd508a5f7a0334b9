file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
add_library(amdsim SHARED ${sources})
set_target_properties(amdsim PROPERTIES OUTPUT_NAME amdhip64 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                      C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# For device/hip/hip_api.h alone, which a test holds against HIP's own headers.
target_include_directories(amdsim PRIVATE ${PROJECT_SOURCE_DIR}/src)
# The loops over lanes must vectorise, and round just as they are written.
target_compile_options(amdsim PRIVATE $<$<COMPILE_LANGUAGE:C>:-O3 -ffp-contract=off -fno-math-errno -frounding-math>)
target_link_options(amdsim PRIVATE LINKER:--no-undefined,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
gpulink_link_llvm(amdsim amdgpudisassembler amdgpudesc amdgpuinfo mcdisassembler binaryformat)
