# `space` finds the other programs beside itself, so all are in one folder and bin/ has a link.
install(TARGETS space space-guest space-net space-disk space-preload DESTINATION libexec/space)
install(PROGRAMS deploy/stop-servers DESTINATION libexec/space)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/link)
file(CREATE_LINK ../libexec/space/space ${CMAKE_BINARY_DIR}/link/space SYMBOLIC)
install(FILES ${CMAKE_BINARY_DIR}/link/space DESTINATION bin)

install(FILES deploy/space.service DESTINATION lib/systemd/system)
install(FILES deploy/completions/space.bash DESTINATION share/bash-completion/completions
  RENAME space)
install(FILES deploy/completions/space.zsh DESTINATION share/zsh/site-functions RENAME _space)
install(FILES deploy/completions/space.fish DESTINATION share/fish/vendor_completions.d)

add_custom_command(OUTPUT space.1 COMMAND space __man > space.1 DEPENDS space)
add_custom_target(man_page ALL DEPENDS space.1)
install(FILES ${CMAKE_BINARY_DIR}/space.1 DESTINATION share/man/man1)
install(FILES LICENSE README.md DESTINATION share/doc/space)
install(DIRECTORY docs examples DESTINATION share/doc/space PATTERN __pycache__ EXCLUDE)
