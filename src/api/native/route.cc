#include "api/native/route.h"

#include <algorithm>

#include "api/native/requests.h"

namespace space::api::native {

Result<bool> Call::QueryFlag(std::string_view name, bool absent) const {
  const std::optional<std::string> value = Query(name);
  if (!value) return absent;
  if (const std::string lower = ToLower(*value); lower == "true" || lower == "false")
    return lower == "true";
  return FieldError(ErrorKind::kInvalid, name, "must be true or false");
}

Result<std::string> Call::QueryPath() const {
  std::string path = Query("path").value_or("");
  if (!path.empty() && path.size() <= kMaxPathBytes) return path;
  return FieldError(ErrorKind::kInvalid, "path", "must be 1 to ", kMaxPathBytes, " bytes");
}

Result<std::optional<uint32_t>> Call::QueryMode() const {
  const std::optional<std::string> text = Query("mode");
  if (!text) return std::optional<uint32_t>();
  const std::optional<uint32_t> mode = ParseInt<uint32_t>(*text, 8);
  if (mode && *mode <= 07777U) return mode;
  return FieldError(ErrorKind::kInvalid, "mode", "must be octal, such as 644");
}

Result<> Call::CheckWholeBody() const {
  if (!exchange->Header("Content-Range") && !exchange->Header("Content-Encoding")) return Ok();
  return MakeError(ErrorKind::kInvalid,
                   "a PUT takes the whole file, with no Content-Range or Content-Encoding");
}

Result<SandboxId> Call::Sandbox() const {
  const std::optional<SandboxId> id = SandboxId::Parse(parameters.front());
  if (id && !services->sandboxes->IsHidden(*id)) return *id;
  return MakeError(ErrorKind::kNotFound, "no sandbox ", Quote(parameters.front()));
}

Result<space::Sandbox> Call::Find() const {
  TRY_ASSIGN(const SandboxId id, Sandbox());
  return services->sandboxes->Get(org, id);
}

Task<> Call::AddNotice() const {
  if (route->owner != kSandbox || route->needs == kViewer) co_return;
  const Result<SandboxId> id = Sandbox();
  if (!id) co_return;
  // A client that does not say that it shows notices must not use one up.
  const bool told = exchange->Header("X-Space-Notices") == "take";
  std::string notice = co_await services->sandboxes->NoticeOf(org, *id, told);
  if (!notice.empty()) exchange->AddHeader("X-Space-Notice", std::move(notice));
}

Async<guest_io::Guest> Call::OpenFiles() const {
  CO_TRY_ASSIGN(const SandboxId id, Sandbox());
  co_return co_await exchange->UnlessCut(services->sandboxes->OpenFiles(org, id));
}

Async<guest_io::Guest> Call::OpenGuest() const {
  CO_TRY_ASSIGN(const SandboxId id, Sandbox());
  co_return co_await exchange->UnlessCut(services->sandboxes->Open(org, id));
}

Async<sandbox::VolumeFiles> Call::OpenVolume(std::string path, bool to_write) const {
  CO_TRY(sandbox::NormalizePath(path));
  co_return co_await exchange->UnlessCut(
      services->sandboxes->volumes().OpenFiles(org, parameters.front(), to_write));
}

Deadline Call::PreferredDeadline() const {
  constexpr uint64_t kLongestSeconds = 300;
  constexpr std::string_view kWait = "wait=";
  const std::string preferences = ToLower(exchange->Header("Prefer").value_or(""));
  for (std::string_view preference : Split(preferences, ',')) {
    preference = Trim(preference.substr(0, preference.find(';')));
    if (!preference.starts_with(kWait)) continue;
    const uint64_t seconds = ParseInt<uint64_t>(preference.substr(kWait.size())).value_or(0);
    return After(std::chrono::seconds(std::min(seconds, kLongestSeconds)));
  }
  return {};
}

Result<Page> Page::From(const Call& call, std::string_view listing) {
  constexpr size_t kLargest = 1000;
  Page page{{.scope = StrCat(call.org.str(), ' ', listing, ' ', Join(call.parameters, " "))}};
  const auto limit = ParseInt<size_t>(call.Query("limit").value_or("0"));
  if (!limit) return FieldError(ErrorKind::kInvalid, "limit", "must be a whole number");
  if (*limit > 0) page.limit = std::min(*limit, kLargest);
  TRY(page.Resume(*call.services->signer, call.Query("cursor").value_or("")));
  return page;
}

Reply Page::Respond(const Call& call, json::array items,
                    const std::optional<std::string>& last) const {
  Reply reply{.body = {{"data", std::move(items)}, {"next_cursor", nullptr}}};
  if (last) reply.body["next_cursor"] = call.services->signer->MakeCursor(scope, *last);
  return reply;
}

}  // namespace space::api::native
