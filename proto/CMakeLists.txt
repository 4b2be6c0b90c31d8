# Adds a library of the C++ code that protoc makes from the given files.
function(lsxpu_proto_library name)
  foreach(proto IN LISTS ARGN)
    string(REGEX REPLACE "\\.proto$" "" stem "${CMAKE_CURRENT_BINARY_DIR}/${proto}")
    list(APPEND generated ${stem}.pb.cc ${stem}.pb.h)
  endforeach()
  add_custom_command(
    OUTPUT ${generated}
    COMMAND protobuf::protoc -I . --cpp_out ${CMAKE_CURRENT_BINARY_DIR} ${ARGN}
    DEPENDS ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Generating ${name}")
  add_library(${name} STATIC ${generated})
  # Generated files repeat each other's internal names.
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  target_include_directories(${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf Threads::Threads)
endfunction()

lsxpu_proto_library(lsxpu_proto
  lsxpu/internal/instruction.proto
  lsxpu/internal/probe.proto
  lsxpu/v1/device.proto
  lsxpu/v1/inventory.proto
  lsxpu/v1/options.proto
  lsxpu/v1/reports.proto)

lsxpu_proto_library(lsxpu_upstream_proto
  determined/device/v1/device.proto
  tensorflow/core/framework/device_attributes.proto
  tensorflow/core/protobuf/device_filters.proto
  tensorflow/core/protobuf/device_properties.proto
  tensorflow/core/protobuf/eager_service.proto
  xla/autotune_results.proto
  xla/autotuning.proto
  xla/tsl/protobuf/dnn.proto)
