add_library(space_simulation STATIC dice.cc fake_runtime.cc fake_storage.cc
  simulated_database.cc simulation.cc user.cc virtual_time.cc world.cc)
set_target_properties(space_simulation PROPERTIES UNITY_BUILD ON)
target_link_libraries(space_simulation PUBLIC space_sandbox space_stopped_clock)
target_link_options(space_simulation INTERFACE
  LINKER:--wrap=_ZNSt6chrono3_V212system_clock3nowEv,--wrap=timerfd_create,--wrap=epoll_wait
  LINKER:--wrap=RAND_bytes)
target_precompile_headers(space_simulation REUSE_FROM space_pch)

add_executable(simulate main.cc)
target_link_libraries(simulate PRIVATE space_simulation)
