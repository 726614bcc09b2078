#include "sandbox/saved_templates.h"

#include "base/log.h"

namespace space::sandbox {
namespace {

Error NoSuchTemplate(std::string_view name) {
  return MakeError(ErrorKind::kNotFound, "no template or snapshot ", Quote(name));
}

}  // namespace

Async<> SavedTemplates::Load() {
  CO_TRY_ASSIGN(bases_, co_await table_.Bases());
  co_return Ok();
}

Async<SavedTemplate> SavedTemplates::Get(OrgId org, std::string name) {
  CO_TRY_ASSIGN(std::optional<SavedTemplate> found, co_await table_.Find(std::move(org), name));
  if (!found) co_return NoSuchTemplate(name);
  co_return std::move(*found);
}

Async<> SavedTemplates::CheckRoomFor(OrgId org, std::string name) {
  CO_TRY_ASSIGN(const int64_t count, co_await table_.CountOthers(std::move(org), std::move(name)));
  if (count < kMaxPerOrg) co_return Ok();
  co_return MakeError(ErrorKind::kNoSpace, "an organisation keeps at most ", kMaxPerOrg,
                      " snapshots as templates; delete some");
}

Async<> SavedTemplates::Add(SavedTemplate saved, Async<> store) {
  const Semaphore::Permit turn = co_await Hold();
  bases_.insert(saved.base);
  const Result<> stored = co_await std::move(store);
  LogIfFailed(co_await Load(), "listing saved templates");
  dropped_(saved.org);
  co_return stored;
}

Async<> SavedTemplates::Delete(OrgId org, std::string name) {
  const Semaphore::Permit turn = co_await Hold();
  CO_TRY_ASSIGN(const bool existed, co_await table_.Remove(org, name));
  if (!existed) co_return NoSuchTemplate(name);
  LogIfFailed(co_await Load(), "listing saved templates");
  dropped_(org);
  co_return Ok();
}

}  // namespace space::sandbox
