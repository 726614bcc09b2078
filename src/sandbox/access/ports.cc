#include "sandbox/access/ports.h"

#include "guest_io/port_stream.h"

namespace space::sandbox {
namespace {

Error NotOpen(const SandboxId& sandbox, uint16_t port) {
  return MakeError(ErrorKind::kNotFound, "port ", port, " of ", sandbox.str(), " is not open");
}

}  // namespace

Result<uint16_t> ParsePort(std::string_view text) {
  const auto port = ParseInt<uint16_t>(text);
  if (port && !text.starts_with('0')) return *port;
  return MakeError(ErrorKind::kInvalid, Quote(text), " is not a port from 1 to 65535")
      .With("field", "port");
}

Async<Exposure> Ports::Open(OrgId org, SandboxId sandbox, uint16_t port, Visibility visibility) {
  CO_TRY(co_await sandboxes_->Open(org, sandbox));
  Semaphore::Permit lock = co_await changing_.Acquire(kNever);
  CO_TRY_ASSIGN(const std::vector<Exposure> open, co_await table_.List(sandbox));
  const auto earlier = std::ranges::find(open, port, &Exposure::port);
  const bool is_new = earlier == open.end();
  if (!is_new && earlier->visibility == visibility) co_return *earlier;
  if (is_new && open.size() >= kMaxExposures) {
    co_return MakeError(ErrorKind::kExhausted, "the sandbox already has ", kMaxExposures,
                        " open ports; close one");
  }
  const Timestamp now = Now();
  const Exposure exposure{.sandbox = sandbox,
                          .port = port,
                          .org = org,
                          .visibility = visibility,
                          .grant = NewUuid(),
                          .created_at = is_new ? now : earlier->created_at,
                          .updated_at = now};
  CO_TRY(co_await table_.Save(exposure, sandboxes_->registry().Fence(sandbox)));
  if (!is_new) {
    Cut(*earlier);
    lock.reset();
    co_await sandboxes_->registry().Persist();
  }
  co_return exposure;
}

Async<Exposure> Ports::Close(OrgId org, SandboxId sandbox, uint16_t port) {
  CO_TRY(sandboxes_->Get(org, sandbox));
  Semaphore::Permit lock = co_await changing_.Acquire(kNever);
  CO_TRY_ASSIGN(Exposure exposure, co_await Find(sandbox, port));
  CO_TRY(co_await table_.Remove(sandbox, port, sandboxes_->registry().Fence(sandbox)));
  Cut(exposure);
  lock.reset();
  co_await sandboxes_->registry().Persist();  // A power cut must not open it again.
  exposure.updated_at = Now();
  co_return exposure;
}

Async<std::vector<Exposure>> Ports::List(OrgId org, SandboxId sandbox) {
  CO_TRY(sandboxes_->Get(org, sandbox));
  co_return co_await table_.List(std::move(sandbox));
}

Async<Exposure> Ports::Find(SandboxId sandbox, uint16_t port) {
  CO_TRY_ASSIGN(std::optional<Exposure> exposure, co_await table_.Find(sandbox, port));
  if (!exposure) co_return NotOpen(sandbox, port);
  co_return std::move(*exposure);
}

Async<std::shared_ptr<Stream>> Ports::Connect(OrgId org, SandboxId sandbox, uint16_t port) {
  return Dial({.sandbox = std::move(sandbox), .port = port, .org = std::move(org)});
}

Async<std::shared_ptr<Stream>> Ports::Connect(Exposure exposure) {
  CO_TRY_ASSIGN(std::shared_ptr<Stream> stream, co_await Dial(exposure));
  // The port may have been closed since the caller found it, before there was a stream to cut.
  CO_TRY_ASSIGN(const Exposure current, co_await Find(exposure.sandbox, exposure.port));
  if (current.grant != exposure.grant) co_return NotOpen(exposure.sandbox, exposure.port);
  co_return stream;
}

Async<std::shared_ptr<Stream>> Ports::Dial(Exposure target) {
  CO_TRY_ASSIGN(guest_io::Guest guest, co_await sandboxes_->Open(target.org, target.sandbox));
  const size_t others = connections_.count(target.sandbox);
  if (others >= kMaxConnections) {
    co_return MakeError(ErrorKind::kExhausted, "the sandbox already has ", kMaxConnections,
                        " connections to its ports");
  }
  const auto entry = connections_.emplace(target.sandbox, Connection{target.grant});
  const auto stream = std::make_shared<guest_io::PortStream>(
      std::move(guest), Guard<guest_io::PortStream>([this, entry] { connections_.erase(entry); }),
      others);
  CO_TRY(co_await stream->Connect(target.port));
  entry->second.stream = stream;
  co_return stream;
}

void Ports::Cut(const Exposure& exposure) {
  for (auto [next, end] = connections_.equal_range(exposure.sandbox); next != end;) {
    const Connection& connection = (next++)->second;  // Closing it erases it.
    const std::shared_ptr<Stream> stream = connection.stream.lock();
    if (stream && connection.grant == exposure.grant) stream->Close();
  }
}

}  // namespace space::sandbox
