# Makes the console's files, and xterm.js, the constant kConsoleFiles in "embedded/console.h".
set(SPACE_XTERM_DIR "" CACHE PATH "A folder with xterm.js 5, laid out as in Debian's libjs-xterm")
set(xterm ${SPACE_XTERM_DIR})
if(NOT xterm)
  set(xterm ${PROJECT_SOURCE_DIR}/build/xterm/usr/share/javascript/xterm)
  if(NOT EXISTS ${xterm}/xterm.js)
    execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/fetch-xterm COMMAND_ERROR_IS_FATAL ANY)
  endif()
endif()

# Its licence asks to go with every copy.
install(FILES ${xterm}/../../doc/libjs-xterm/copyright DESTINATION share/doc/space
  RENAME xterm.js.copyright OPTIONAL)

# Relative, so that the program holds no path of the machine that built it.
file(GLOB console RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/console/src/*)
file(RELATIVE_PATH xterm ${CMAKE_CURRENT_SOURCE_DIR} ${xterm})
space_embed_files(console kConsoleFiles ${console}
  ${xterm}/xterm.js ${xterm}/xterm.css ${xterm}/addons/fit/fit.js)
