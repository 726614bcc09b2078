# space_library(NAME [ASYNC] [EXCLUDE files...] [LINK libraries...])
# Makes the current folder one library, and adds its *_test.cc files to the unit tests.
# ASYNC libraries share a precompiled header that has Asio, and the others one that does not.
# Their files are compiled in batches, because each would instantiate the same templates. So a
# name in an unnamed namespace must be unique in its library.
function(space_library name)
  cmake_parse_arguments(arg "ASYNC" "" "EXCLUDE;LINK" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  foreach(excluded ${arg_EXCLUDE})
    list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/${excluded})
  endforeach()
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER sources EXCLUDE REGEX "_test\\.cc$")
  set_property(GLOBAL APPEND PROPERTY SPACE_TEST_SOURCES ${tests})

  add_library(space_${name} STATIC ${sources})
  set_target_properties(space_${name} PROPERTIES UNITY_BUILD ${arg_ASYNC})
  target_link_libraries(space_${name} PUBLIC ${arg_LINK})
  if(arg_ASYNC)
    target_precompile_headers(space_${name} REUSE_FROM space_pch)
  else()
    target_precompile_headers(space_${name} REUSE_FROM space_plain_pch)
  endif()
endfunction()

# space_static_program(NAME SOURCE libraries...)
# A program that runs in a guest or a jail. It can use only those parts of the libraries that need
# no shared library, and cannot be linked with sanitizers.
function(space_static_program name source)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  foreach(library ${ARGN})
    target_link_libraries(${name} PRIVATE $<TARGET_FILE:${library}>)
    add_dependencies(${name} ${library})
  endforeach()
  target_link_options(${name} PRIVATE -static -s)
endfunction()

# space_embed(FILE SYMBOL) makes FILE's text a constant in the header "embedded/FILE.h".
function(space_embed file symbol)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/generated/embedded/${file}.h @ONLY CONTENT
    "#pragma once\ninline constexpr char @symbol@[] = R\"embedded(@text@)embedded\";\n")
endfunction()

# space_embed_files(NAME SYMBOL files...) does the same for an array of paths and texts.
function(space_embed_files name symbol)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  foreach(file ${ARGN})
    file(READ ${file} text)
    # Without sv, measuring a long text takes more steps than a constant expression may.
    string(APPEND rows "{\"${file}\", R\"embedded(${text})embedded\"sv},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/generated/embedded/${name}.h @ONLY CONTENT
    "#pragma once\n#include <string_view>\n#include <utility>
using std::string_view_literals::operator\"\"sv;
inline constexpr std::pair<std::string_view, std::string_view> @symbol@[] = {\n@rows@};\n")
endfunction()

file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/generated/pch.cc CONTENT "")
add_library(space_pch OBJECT ${CMAKE_BINARY_DIR}/generated/pch.cc)
set(SPACE_COMMON_HEADERS
  <algorithm> <chrono> <deque> <filesystem> <functional> <map> <memory> <optional> <set> <string>
  <vector> <tl/expected.hpp> <boost/asio/awaitable.hpp> <boost/asio/use_awaitable.hpp>
  <boost/asio/steady_timer.hpp> <boost/asio/posix/stream_descriptor.hpp> <boost/json/value.hpp>
  <boost/pfr/core.hpp>)
target_precompile_headers(space_pch PRIVATE ${SPACE_COMMON_HEADERS})

set(plain_headers ${SPACE_COMMON_HEADERS})
list(FILTER plain_headers EXCLUDE REGEX asio)
add_library(space_plain_pch OBJECT ${CMAKE_BINARY_DIR}/generated/pch.cc)
target_precompile_headers(space_plain_pch PRIVATE ${plain_headers})
