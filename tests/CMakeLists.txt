find_package(GTest REQUIRED)
include(GoogleTest)

# Under the real sonames, for --driver-dir.
function(lsxpu_fake_driver name source)
  add_library(fake_${name} SHARED fake_driver/${source})
  set_target_properties(fake_${name} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY fake_driver)
  target_include_directories(fake_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(fake_${name} PRIVATE lsxpu_warnings)
endfunction()
lsxpu_fake_driver(cuda cuda.cc)
lsxpu_fake_driver(nvidia-ml nvml.cc)

# The tests spend their time in other processes, and would take minutes to optimise.
add_compile_options(-O0)

add_library(lsxpu_exercise STATIC support/exercise.cc)
target_include_directories(lsxpu_exercise PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lsxpu_exercise PUBLIC lsxpu_analysis lsxpu_io lsxpu_probe lsxpu_warnings)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cc e2e/*.cc)
add_executable(lsxpu_tests support/machine.cc support/random.cc support/sandbox.cc ${sources})
add_dependencies(lsxpu_tests lsxpu fake_cuda fake_nvidia-ml)
set_target_properties(lsxpu_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 10)
target_compile_definitions(lsxpu_tests PRIVATE
  LSXPU_SOURCE_DIR="${PROJECT_SOURCE_DIR}" LSXPU_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(lsxpu_tests PRIVATE lsxpu_exercise GTest::gmock_main)
gtest_discover_tests(lsxpu_tests DISCOVERY_MODE PRE_TEST)

add_subdirectory(abi)
add_subdirectory(fuzz)
