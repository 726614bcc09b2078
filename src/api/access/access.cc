#include "api/access/access.h"

#include "api/errors/native.h"

namespace space::api {

namespace {

Error Revoked() { return MakeError(ErrorKind::kUnauthorized, "the API key has been revoked"); }

Error Disabled(const Org& org) {
  return MakeError(ErrorKind::kForbidden, "the organisation ", org.name,
                   " has been disabled; ask the operator");
}

Result<> CheckStanding(const Principal& principal) {
  if (const std::optional<Timestamp> end = principal.key.expires_at; end && *end <= Now())
    return MakeError(ErrorKind::kUnauthorized, "the API key expired at ", FormatTimestamp(*end));
  return principal.org.disabled || principal.org.deleting ? Disabled(principal.org) : Ok();
}

}  // namespace

Async<Principal> Access::Admit(http::Exchange* exchange, std::vector<std::string> keys,
                               Role needed) {
  std::optional<Principal> found;
  for (std::string& key : keys) {
    CO_TRY_ASSIGN(found, co_await keys_->Find(std::move(key)));
    if (found) break;
  }
  if (!found) co_return MakeError(ErrorKind::kUnauthorized, "the API key is not valid");
  const ApiKey& key = found->key;
  http::Trace& trace = exchange->trace();
  trace.org = found->org.id;
  trace.key = key.name;

  // A key that no longer works can neither use up the rate limit nor fill the audit log.
  CO_TRY(Enter(exchange, *found));

  // An operator can always lift a limit.
  const bool exempt = needed == Role::kOperator && key.role == Role::kOperator;
  if (found->requests_per_minute && !exempt)
    CO_TRY(co_await rates_.Admit(found->org.id, *found->requests_per_minute, Now()));
  trace.audited = needed != Role::kViewer && !trace.route.empty();
  if (key.role < needed) {
    co_return MakeError(ErrorKind::kForbidden, "this needs the role ", kRoles(needed),
                        ", and the API key ", Quote(key.name), " has the role ", kRoles(key.role));
  }
  co_return std::move(*found);
}

Async<> Access::AdmitHolder(http::Exchange* exchange, KeyId holder) {
  CO_TRY_ASSIGN(const std::optional<Principal> found, co_await keys_->FindById(std::move(holder)));
  const Result<> entered = found ? Enter(exchange, *found) : Revoked();
  co_return entered ? entered : entered.error().In("the token has ended with its API key");
}

Result<> Access::Enter(http::Exchange* exchange, const Principal& principal) {
  TRY(CheckStanding(principal));
  exchange->set_anonymous(false);
  std::shared_ptr<Watch>& watch = watches_[principal.key_id()];
  if (!watch) watch = std::make_shared<Watch>(Watch{principal});
  if (principal.read_at > watch->principal.read_at) watch->principal = principal;
  watch->exchanges.insert(exchange);
  exchange->Keep(Guard<http::Exchange>([watch, exchange] { watch->exchanges.erase(exchange); }));
  if (!std::exchange(watching_, true)) tasks_.Spawn(KeepWatch());
  return Ok();
}

void Access::Cut(Watch* watch, const Error& why) {
  while (!watch->exchanges.empty()) {
    http::Exchange* exchange = *watch->exchanges.begin();
    Spare(exchange);  // It may have come with the tokens of two keys.
    const int status = native::Classify(why).status;
    // The logs must show the status that the client gets, and not the handler's later failure.
    if (auto& note = exchange->trace().on_response; note && !exchange->responded())
      note = [status, inner = note](int, bool open_ended) { inner(status, open_ended); };
    tasks_.Spawn(exchange->Cut(status, ToJson(native::FlatError(why, exchange->trace().id))));
  }
}

void Access::End(const OrgId& org, const std::optional<KeyId>& key) {
  keys_->Forget(org);
  for (const auto& [id, watch] : watches_) {
    if (watch->principal.org.id == org && key.value_or(id) == id)
      Cut(watch.get(), key ? Revoked() : Disabled(watch->principal.org));
  }
}

void Access::Spare(http::Exchange* exchange) {
  for (const auto& [id, watch] : watches_) watch->exchanges.erase(exchange);
}

// It never waits for the database, so a key expires on time whatever that does.
Task<> Access::KeepWatch() {
  while (!watches_.empty()) {
    co_await Sleep(kReviewPause);
    for (const auto& [id, watch] : watches_) {
      Result<> standing = CheckStanding(watch->principal);
      // Only in a cluster can a key be revoked without this process knowing.
      if (in_cluster_ && Passed(watch->principal.read_at + keys_->outage_memory())) {
        standing = MakeError(ErrorKind::kUnavailable,
                             "the database is away, so the API key cannot be checked; try again");
      }
      if (!standing) Cut(watch.get(), standing.error());
    }
    std::erase_if(watches_, [](const auto& each) { return each.second->exchanges.empty(); });
    if (!watches_.empty() && !std::exchange(reviewing_, true)) tasks_.Spawn(Review());
  }
  watching_ = false;
}

Task<> Access::Review() {
  std::vector<KeyId> ids;
  ids.reserve(watches_.size());
  for (const auto& [id, watch] : watches_) ids.push_back(id);
  const Result<std::map<KeyId, Principal>> read = co_await keys_->Read(ids);
  reviewing_ = false;
  if (!read) co_return;
  for (const KeyId& id : ids) {
    const auto watch = watches_.find(id);
    if (watch == watches_.end()) continue;
    const auto found = read->find(id);
    if (found != read->end()) watch->second->principal = found->second;
    const Result<> standing = found != read->end() ? CheckStanding(found->second) : Revoked();
    if (!standing) Cut(watch->second.get(), standing.error());
  }
}

}  // namespace space::api
