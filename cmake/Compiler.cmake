set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# -O3 builds slower and makes a larger binary, which starts later.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options(-ffunction-sections -fdata-sections)

if(LSXPU_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
  # GCC pads and registers each of UBSan's million records as a global, at every start of lsxpu.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=asan-globals=0>)
endif()
if(LSXPU_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Linked by our own code, and not by what protoc generates.
add_library(lsxpu_warnings INTERFACE)
target_compile_options(lsxpu_warnings INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers
  # GCC 12 sees overlapping copies in plain std::string concatenation (its bug 105329).
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
  # Clang blames the caller for a deprecated call inside libstdc++ 12's stable_sort.
  $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>
  $<$<BOOL:${LSXPU_WERROR}>:-Werror>)
