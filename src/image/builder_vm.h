// One hidden sandbox of the builder template, and the phases of the program in it. A build's own
// steps can take the VM over, so all that comes from it is bounded and checked.
#pragma once

#include "base/json.h"
#include "io/thread_pool.h"
#include "sandbox/sandboxes.h"

namespace space::image {

// The build that a builder works for. Every wait in BuilderVm calls CheckWanted within seconds.
class BuildWatcher {
 public:
  virtual ~BuildWatcher() = default;

  // Fails once the build is cancelled or out of time.
  virtual Result<> CheckWanted() const = 0;
  virtual Async<> Print(std::string output) = 0;
};

class BuilderVm {
 public:
  BuilderVm(sandbox::Sandboxes* sandboxes, ThreadPool* threads, OrgId org, BuildWatcher* watcher)
      : sandboxes_(sandboxes), threads_(threads), org_(std::move(org)), watcher_(watcher) {}

  // Waits some minutes for capacity on the host. Call Delete afterwards, even if this fails.
  Async<> Create(sandbox::Creation creation);
  // If the builder has ended by itself, the reason for that takes the place of `error`.
  Error Explain(Error error) const;
  Task<> Delete();
  // The texts that stand for the creation's secrets.
  const std::vector<std::string>& placeholders() const { return placeholders_; }

  // Paths are relative to the program's folder.
  Task<bool> Has(std::string path);
  Async<> Put(std::string path, int file);
  // Copies a file of the guest into the empty `file`.
  Async<> Take(std::string path, int file, uint64_t max_bytes);
  // Returns what the phase reports, which may be its own failure.
  Async<json::object> Run(std::string phase, json::object request);
  Async<> SaveAs(std::string template_name);

 private:
  Async<> Complete(Operation operation);
  Async<wire::Exit> Follow(std::string process);
  Async<json::object> ReadReport();

  sandbox::Sandboxes* sandboxes_;
  ThreadPool* threads_;
  OrgId org_;
  BuildWatcher* watcher_;
  SandboxId id_;
  guest_io::Guest guest_;
  std::vector<std::string> placeholders_;
};

}  // namespace space::image
