cmake_minimum_required(VERSION 3.25)
project(space VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 19)
  message(FATAL_ERROR
    "space needs clang 19 or newer: g++ 12 destroys temporaries twice inside co_await. "
    "Configure with `cmake --preset release`.")
endif()

option(SPACE_TESTS "Build the unit tests" OFF)
option(SPACE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SPACE_FUZZ "Build the fuzzers, and instrument everything for libFuzzer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Werror -Wshadow -Wimplicit-fallthrough
  -Wno-missing-field-initializers -Wno-missing-designated-field-initializers
  -fstack-protector-strong -fstack-clash-protection "SHELL:-Xclang -fno-pch-timestamp"
  -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
# Beast 1.81 asserts on valid input: an empty chunked body that arrives in pieces.
add_compile_definitions(_GLIBCXX_ASSERTIONS BOOST_DISABLE_ASSERTS BOOST_ASIO_SEPARATE_COMPILATION
  SPACE_VERSION="${PROJECT_VERSION}")
add_link_options(-fuse-ld=lld -Wl,-z,relro,-z,now,--as-needed,--gc-sections)
if(SPACE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()
if(SPACE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  # Asio would reuse a coroutine's frame, and so hide a use after its end from ASan.
  add_compile_definitions(BOOST_ASIO_DISABLE_AWAITABLE_FRAME_RECYCLING
    BOOST_ASIO_DISABLE_SMALL_BLOCK_RECYCLING)
endif()
include_directories(src ${CMAKE_BINARY_DIR}/generated)

find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS json url)
find_package(OpenSSL 3 REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(LibArchive REQUIRED)
find_library(STATIC_LIBARCHIVE libarchive.a REQUIRED)
find_package(spdlog REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(library libpq libcurl libseccomp libnftables libmnl libnghttp2 ldns libcares libzstd zlib
    libbrotlidec prometheus-cpp-core)
  pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()
if(SPACE_TESTS)
  find_package(GTest REQUIRED)
  find_library(RAPIDCHECK rapidcheck REQUIRED)
endif()

include(cmake/space.cmake)

file(GLOB libraries CONFIGURE_DEPENDS src/*/CMakeLists.txt)
foreach(library ${libraries})
  cmake_path(GET library PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(tests)
include(cmake/install.cmake)
