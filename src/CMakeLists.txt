# The build tree has the shape of an installed one, since the library finds its plugin relative to itself.
set(GPULINK_PRIVATE_DIR ${PROJECT_BINARY_DIR}/lib/gpulink)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

function(gpulink_sources variable)
  set(patterns)
  foreach(folder ${ARGN})
    list(APPEND patterns ${folder}/*.c ${folder}/*.cpp ${folder}/*.S)
  endforeach()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

set(GPULINK_HOST_FOLDER host/${CMAKE_SYSTEM_PROCESSOR})

# Buffers, maps and the like, which hold no state of gpulink's.
gpulink_sources(sources base)
add_library(gpulink_base STATIC ${sources})
target_include_directories(gpulink_base PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gpulink_base PUBLIC pthread ${CMAKE_DL_LIBS} m)

# Everything else but LLVM. The library takes all of it; the plugin and the unit tests take what they call.
gpulink_sources(sources container ptx link cache target jobs pipeline offload api ${GPULINK_HOST_FOLDER} device)
list(FILTER sources EXCLUDE REGEX "/(api/version\\.c|jobs/worker_main\\.c|${GPULINK_HOST_FOLDER}/codegen/.*)$")
list(FILTER sources EXCLUDE REGEX "/device/cpu/interpreter/handlers/")
add_library(gpulink_core STATIC ${sources})
target_compile_definitions(gpulink_core PUBLIC GPULINK_LLVM_MAJOR=${GPULINK_LLVM_MAJOR})
target_link_libraries(gpulink_core PUBLIC gpulink_base zstd lz4 z)

# The checker's hooks would stall on vectors that the compiler reads from fields which were just written one by one.
gpulink_sources(sources device/cpu/check)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)

# The interpreter's handlers become vector code for each kind of processor; handlers/clones.h says how.
set(clones 0)
include(${GPULINK_HOST_FOLDER}/clones.cmake OPTIONAL)
gpulink_sources(sources device/cpu/interpreter/handlers)
foreach(clone ${clones})
  add_library(gpulink_handlers_${clone} OBJECT ${sources})
  target_link_libraries(gpulink_handlers_${clone} PRIVATE gpulink_base)
  target_compile_definitions(gpulink_handlers_${clone} PRIVATE CLONE=${clone})
  target_compile_options(gpulink_handlers_${clone} PRIVATE -O3 -fno-sanitize=all -fno-stack-protector -fno-strict-aliasing
                         -fwrapv -ffp-contract=off -fno-math-errno -fno-trapping-math ${clone_flags_${clone}})
  # Zen predicts which handler comes next from the low bits of the last ones' addresses, which alignment would clear.
  target_compile_options(gpulink_handlers_${clone} PRIVATE -falign-functions=4)
  # GCC would make a call of memcpy out of a row's move.
  target_compile_options(gpulink_handlers_${clone} PRIVATE $<$<C_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)
  target_sources(gpulink_core PRIVATE $<TARGET_OBJECTS:gpulink_handlers_${clone}>)
endforeach()

add_library(gpulink SHARED api/version.c)
add_library(gpulink::gpulink ALIAS gpulink)
target_include_directories(gpulink PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(gpulink PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,gpulink_core>)
target_link_options(gpulink PRIVATE LINKER:--gc-sections,--build-id,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/gpulink.map)
set_target_properties(gpulink PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

gpulink_sources(sources cli)
add_executable(gpulink_cli ${sources})
target_link_libraries(gpulink_cli PRIVATE gpulink m)
set_target_properties(gpulink_cli PROPERTIES OUTPUT_NAME gpulink)

add_subdirectory(codegen)
add_subdirectory(cuda)
