# Adds the library of one folder. Its other arguments are the libraries that it may use.
function(lsxpu_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/static/[^/]*$")
  add_library(lsxpu_${name} STATIC ${sources})
  # Most of a file's compile time goes to protobuf's headers, so few large batches build fastest.
  set_target_properties(lsxpu_${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
  target_include_directories(lsxpu_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(lsxpu_${name} PUBLIC ${ARGN} PRIVATE lsxpu_warnings)
endfunction()

add_executable(lsxpu_generator
  generator/catalogue.cc generator/json_limits.cc generator/main.cc generator/schemas.cc model/strings.cc)
target_include_directories(lsxpu_generator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# Everything else waits for it to be built, and it runs for a millisecond.
target_compile_options(lsxpu_generator PRIVATE -O0)
target_link_libraries(lsxpu_generator PRIVATE lsxpu_proto lsxpu_upstream_proto lsxpu_fmt lsxpu_warnings)
set(catalogue ${CMAKE_CURRENT_BINARY_DIR}/model/fields.h ${CMAKE_CURRENT_BINARY_DIR}/model/fields.gen.cc)
set(schemas ${CMAKE_CURRENT_BINARY_DIR}/model/schemas.gen.cc)
add_custom_command(OUTPUT ${catalogue} ${schemas} COMMAND lsxpu_generator ${catalogue} ${schemas}
  DEPENDS lsxpu_generator COMMENT "Generating the field catalogue and the schemas")

lsxpu_layer(model lsxpu_proto lsxpu_fmt nlohmann_json::nlohmann_json)
target_sources(lsxpu_model PRIVATE ${catalogue})
set_source_files_properties(${catalogue} ${schemas} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(lsxpu_model PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
lsxpu_layer(probe lsxpu_model)
target_link_libraries(lsxpu_probe PRIVATE lsxpu_hwloc ${CMAKE_DL_LIBS})
# It defines openat, which a fortified header would define too.
set_source_files_properties(probe/cpu/hwloc_guard.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -U_FORTIFY_SOURCE)
if(LSXPU_STATIC)
  add_library(lsxpu_no_udev STATIC probe/cpu/static/no_udev.cc)
  target_link_libraries(lsxpu_hwloc INTERFACE lsxpu_no_udev)
endif()
lsxpu_layer(query lsxpu_model lsxpu_upstream_proto)
lsxpu_layer(analysis lsxpu_query)
lsxpu_layer(convert lsxpu_analysis)
lsxpu_layer(launch lsxpu_probe lsxpu_convert)
lsxpu_layer(exercise lsxpu_launch)
# The host must round as the GPU does.
target_compile_options(lsxpu_exercise PRIVATE -ffp-contract=off)
file(READ exercise/kernels.ptx ptx)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS exercise/kernels.ptx)
configure_file(exercise/ptx.cc.in exercise/ptx.gen.cc @ONLY)
target_sources(lsxpu_exercise PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/exercise/ptx.gen.cc)
lsxpu_layer(software lsxpu_query lsxpu_unpackers)
target_include_directories(lsxpu_software SYSTEM PRIVATE ${LSXPU_RAPIDJSON_INCLUDE_DIR})
lsxpu_layer(io lsxpu_model lsxpu_upstream_proto)
target_sources(lsxpu_io PRIVATE ${schemas})
target_include_directories(lsxpu_io SYSTEM PRIVATE ${LSXPU_RAPIDJSON_INCLUDE_DIR})
