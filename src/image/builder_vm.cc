#include "image/builder_vm.h"

#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "guest_io/file_transfer.h"
#include "guest_io/process_io.h"
#include "image/uploads.h"

namespace space::image {
namespace {

constexpr std::string_view kFolder = "/var/lib/builder";
constexpr Duration kCapacityTimeout = 5min;
constexpr Duration kDeleteTimeout = 1min;
constexpr int kReadTries = 5;
constexpr uint64_t kMaxReportBytes = kMiB;

wire::OpenToWrite ToWrite(std::string_view path) {
  return {.user = "root", .path = JoinPath(kFolder, path)};
}

wire::OpenToRead ToRead(std::string_view path) {
  return {.user = "root", .path = JoinPath(kFolder, path)};
}

}  // namespace

Async<> BuilderVm::Complete(Operation operation) {
  while (operation.state == OperationState::kRunning) {
    CO_TRY(watcher_->CheckWanted());
    CO_TRY_ASSIGN(operation, co_await sandboxes_->GetOperation(org_, operation.id, After(1s)));
  }
  if (operation.state == OperationState::kSucceeded) co_return Ok();
  co_return MakeError(ErrorKind::kUnavailable,
                      operation.error.empty() ? "the builder has gone" : operation.error);
}

Async<> BuilderVm::Create(sandbox::Creation creation) {
  creation.spec.hidden = true;
  Result<Operation> created = co_await sandboxes_->Create(org_, RequestId::New(), creation);
  const auto lacks_capacity = [&] {
    return !created && created.error().kind == ErrorKind::kCapacity;
  };
  if (lacks_capacity())
    CO_TRY(co_await watcher_->Print(StrCat("Waiting for room: ", created.error().message, '\n')));
  for (const Deadline deadline = After(kCapacityTimeout); lacks_capacity() && !Passed(deadline);) {
    co_await Sleep(1s);
    CO_TRY(watcher_->CheckWanted());
    created = co_await sandboxes_->Create(org_, RequestId::New(), creation);
  }
  if (!created) co_return created.error();
  id_ = created->sandbox;
  CO_TRY(co_await Complete(*created));
  CO_TRY_ASSIGN(const Sandbox sandbox, sandboxes_->Get(org_, id_));
  for (const policy::Placeholder& each : sandbox.spec.network.placeholders)
    placeholders_.push_back(each.text);
  CO_TRY_ASSIGN(guest_, co_await sandboxes_->Open(org_, id_));
  co_return Ok();
}

Error BuilderVm::Explain(Error error) const {
  const Result<Sandbox> builder = sandboxes_->Get(org_, id_);
  if (!builder || builder->state != SandboxState::kFailed) return error;
  return MakeError(ErrorKind::kUnavailable, "the builder has stopped, because ", builder->failure);
}

Task<> BuilderVm::Delete() {
  guest_ = {};
  placeholders_.clear();
  if (id_.empty()) co_return;
  Result<Operation> deleted =
      co_await sandboxes_->Delete(org_, RequestId::New(), std::exchange(id_, {}));
  if (deleted)
    deleted = co_await sandboxes_->GetOperation(org_, deleted->id, After(kDeleteTimeout));
  LogIfFailed(deleted, "deleting a builder");
}

Task<bool> BuilderVm::Has(std::string path) {
  const wire::Stat request{.user = "root", .path = JoinPath(kFolder, path)};
  co_return (co_await guest_.Call(request)).has_value();
}

Async<> BuilderVm::Put(std::string path, int file) {
  CO_TRY_ASSIGN(const auto upload, co_await guest_io::Upload::Open(guest_, ToWrite(path)));
  std::string buffer(kMiB, '\0');
  for (off_t offset = 0;;) {
    CO_TRY(watcher_->CheckWanted());
    const auto read = [&]() -> Result<size_t> {
      const ssize_t count = pread(file, buffer.data(), buffer.size(), offset);
      TRY(CheckSystem(count, "reading ", path));
      return static_cast<size_t>(count);
    };
    CO_TRY_ASSIGN(const size_t count, co_await threads_->Run(read));
    if (count == 0) break;
    offset += static_cast<off_t>(count);
    CO_TRY(co_await upload->Write(std::string_view(buffer).substr(0, count)));
  }
  CO_TRY(co_await upload->Commit());
  co_return Ok();
}

Async<> BuilderVm::Take(std::string path, int file, uint64_t max_bytes) {
  CO_TRY_ASSIGN(const auto download, co_await guest_io::Download::Open(guest_, ToRead(path)));
  if (download->size() > max_bytes) {
    co_return MakeError(ErrorKind::kTooLarge,
                        "the image is larger than this server allows (builds.max_image_mib)");
  }
  download->Select(0, download->size());
  for (;;) {
    CO_TRY(watcher_->CheckWanted());
    CO_TRY_ASSIGN(const std::string chunk, co_await download->Next());
    if (chunk.empty()) co_return Ok();
    const auto write = [&] { return AppendIfSpace(file, chunk); };
    CO_TRY(co_await threads_->Run(write));
  }
}

Async<wire::Exit> BuilderVm::Follow(std::string process) {
  guest_io::OutputReader reader(guest_, std::move(process), 0);
  for (int failures = 0;;) {
    CO_TRY(watcher_->CheckWanted());
    // A busy guest may answer late, or be cut off. Asking again from the same place loses nothing.
    const Result<std::optional<wire::Output>> read = co_await reader.NextUntil(500ms, After(5s));
    if (!read && ++failures == kReadTries) co_return read.error();
    if (!read) co_await Sleep(1s);
    if (!read || !*read) continue;
    failures = 0;
    const std::optional<wire::Output>& output = *read;
    std::string text;
    for (const wire::OutputChunk& chunk : output->chunks) text += chunk.data;
    CO_TRY(co_await watcher_->Print(std::move(text)));
    if (output->exit) co_return *output->exit;
  }
}

Async<json::object> BuilderVm::ReadReport() {
  CO_TRY_ASSIGN(const auto download,
                co_await guest_io::Download::Open(guest_, ToRead("result.json")));
  if (download->size() > kMaxReportBytes)
    co_return MakeError(ErrorKind::kTooLarge, "the image's configuration is too large");
  download->Select(0, download->size());
  std::string text;
  while (text.size() < download->size()) {
    CO_TRY_ASSIGN(const std::string chunk, co_await download->Next());
    text += chunk;
  }
  co_return ParseJsonObject(text);
}

Async<json::object> BuilderVm::Run(std::string phase, json::object request) {
  const std::string text = ToJson(std::move(request));
  CO_TRY(co_await guest_io::Upload::WriteWhole(guest_, ToWrite("request.json"), text));
  const wire::Spawn spawn{.id = "proc_" + NewUuid(),
                          .argv = {"/usr/bin/python3", "-I", "-m", "space_builder", phase},
                          .cwd = "/",
                          .user = "root"};
  CO_TRY(co_await guest_.Call(spawn));
  CO_TRY_ASSIGN(const wire::Exit exit, co_await Follow(spawn.id));
  if (exit.code == 0) co_return co_await ReadReport();
  co_return MakeError(ErrorKind::kGuest,
                      exit.out_of_memory ? "the builder ran out of memory (builds.memory_mib)"
                                         : StrCat("the builder's program exited with ", exit.code));
}

Async<> BuilderVm::SaveAs(std::string template_name) {
  const OperationArguments arguments{.checkpoint = std::move(template_name), .as_template = true};
  CO_TRY_ASSIGN(const Operation operation,
                co_await sandboxes_->Submit(org_, RequestId::New(), id_, OperationKind::kCheckpoint,
                                            arguments));
  co_return co_await Complete(operation);
}

}  // namespace space::image
