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

lsxpu_layer(model lsxpu_proto lsxpu_fmt nlohmann_json::nlohmann_json)
lsxpu_layer(probe lsxpu_model)
target_link_libraries(lsxpu_probe PRIVATE lsxpu_hwloc ${CMAKE_DL_LIBS})
if(LSXPU_STATIC)
  add_library(lsxpu_no_udev STATIC probe/static/no_udev.cc)
  # libc also has hwloc's one maths function. Named ahead of libm, it makes that unnecessary.
  target_link_libraries(lsxpu_hwloc INTERFACE lsxpu_no_udev c)
endif()
lsxpu_layer(query lsxpu_model lsxpu_upstream_proto)
lsxpu_layer(analysis lsxpu_query)
lsxpu_layer(convert lsxpu_query)
lsxpu_layer(io lsxpu_model lsxpu_upstream_proto)
