#include "sandbox/preparation.h"

#include "base/crypto.h"

namespace space::sandbox {
namespace {

constexpr Duration kWarmUpPatience = 2min;

constexpr std::string_view kBundle = "/etc/ssl/certs/ca-certificates.crt";
// From where update-ca-certificates puts it in the bundle again.
constexpr std::string_view kRoot = "/usr/local/share/ca-certificates/space-interception.crt";

Async<> RunToEnd(vmm::GuestChannel* guest, std::vector<std::string> argv) {
  const std::string id = NewUuid();
  CO_TRY(co_await guest->Call(wire::Spawn{.id = id, .argv = std::move(argv)}, kWarmUpPatience));
  wire::ReadOutput read{.id = id, .reader = 1, .wait_ms = 5000};
  for (const Deadline deadline = After(kWarmUpPatience); !Passed(deadline);) {
    CO_TRY_ASSIGN(const wire::Output output, co_await guest->Call(read, kWarmUpPatience));
    read.after += output.chunks.size();
    if (!output.exit) continue;
    CO_TRY(co_await guest->Call(wire::DetachReader{id, read.reader}, kWarmUpPatience));
    co_return Ok();
  }
  co_return MakeError(ErrorKind::kInternal, "a warm-up command did not end");
}

}  // namespace

Async<> InstallRoot(vmm::GuestChannel* guest, tls::Authority root) {
  const std::string hashed = "/etc/ssl/certs/" + root.HashedFileName();
  for (const std::string_view path : {kBundle, kRoot, std::string_view(hashed)}) {
    const wire::OpenToWrite open{
        .user = "root", .path = std::string(path), .parents = true, .append = true};
    CO_TRY_ASSIGN(const wire::OpenedFile file, co_await guest->Call(open, kWarmUpPatience));
    CO_TRY(co_await guest->Call(wire::WriteChunk{file.handle, 0, root.CertificatePem()},
                                kWarmUpPatience));
    CO_TRY(co_await guest->Call(wire::CloseFile{file.handle, true}, kWarmUpPatience));
  }
  co_return Ok();
}

Async<> WarmUp(vmm::GuestChannel* guest) {
  // A made-up identity, so that taking the real one is warm too.
  CO_TRY(co_await Identify(guest, SandboxId::New(), {}, false, kWarmUpPatience));
  CO_TRY(co_await RunToEnd(guest, {"python3", "-c", "pass"}));
  CO_TRY(co_await RunToEnd(guest, {"bash", "-l", "-c", "echo"}));
  CO_TRY(co_await RunToEnd(guest, {"sh", "-c", "echo"}));
  co_return co_await RunToEnd(guest, {"true"});
}

Async<> Identify(vmm::GuestChannel* guest, SandboxId id, Environment env, bool resumed,
                 Duration patience) {
  wire::Identify identity{.entropy = RandomBytes(64),
                          .hostname = StrCat("sbx-", id.uuid().substr(id.uuid().rfind('-') + 1)),
                          .machine_id = ToHex(Sha256(id.str()).substr(0, 16)),
                          .resumed = resumed};
  env["SPACE_SANDBOX_ID"] = id.str();
  // For clients that bring a bundle of their own.
  env.try_emplace("SSL_CERT_FILE", kBundle);
  env.try_emplace("REQUESTS_CA_BUNDLE", kBundle);
  env.try_emplace("NODE_EXTRA_CA_CERTS", kRoot);
  for (const auto& [name, value] : env) identity.env.push_back(StrCat(name, '=', value));
  // The guest's clock lags by as long as the request took to reach it. On a busy host, try again.
  constexpr Duration kTolerance = 250ms;
  constexpr int kTries = 3;
  for (int tries = 0; tries < kTries; ++tries) {
    const Deadline accurate_until = After(kTolerance);
    identity.time_micros = ToMicros(Now());
    CO_TRY(co_await guest->Call(identity, patience));
    if (!Passed(accurate_until)) break;
  }
  co_return Ok();
}

}  // namespace space::sandbox
