// The confined server of one machine or one worker: wires its services together, and runs them.
#pragma once

#include "server/runtime_choice.h"
#include "tls/acceptor.h"
#include "worker/identity.h"

namespace space::server {

// What the server opens as root, and keeps after it gives root up.
struct StartupResources {
  config::Config config;
  Fd lock;  // The data directory's.
  std::string url;
  std::string api_key;
  RuntimeChoice choice;
  runtime::BuiltinTemplates templates;
  std::shared_ptr<tls::Acceptor> tls;  // For clients. A worker has none.
  std::string system_roots;
  Fd guest_program;
  Fd listener;
  Fd launcher;
  Fd signals;
  std::unique_ptr<worker::Identity> identity;  // Null on one machine.
};

// Returns only if the wiring fails. After that, it ends the process itself.
Async<> RunHost(Executor executor, StartupResources* from);

}  // namespace space::server
