#include "sandbox/plain_environments.h"

#include "base/log.h"
#include "db/table.h"
#include "store/metadata.h"

namespace space::sandbox {
namespace {

// While this row of `chores` exists, free pages of the database may still hold plaintext.
constexpr const char* kErasing = "erase old pages";

Async<Environment> SealRow(db::Database* database, keys::DataKeys* keys, std::string table,
                           std::string id, OrgId org, Environment env,
                           std::vector<db::Statement> statements) {
  CO_TRY_ASSIGN(Environment sealed, co_await keys->SealEnvironment(org, env));
  statements.push_back({StrCat("UPDATE ", table, " SET env = $2 WHERE id = $1"),
                        {id, ToJson(store::TextsToJson(sealed))}});
  statements.push_back({"INSERT INTO chores (name, due_at) VALUES ($1, 0) ON CONFLICT DO NOTHING",
                        {std::string(kErasing)}});
  CO_TRY(co_await database->Transact(std::move(statements)));
  co_return sealed;
}

Async<> SealSandbox(db::Database* database, Registry* registry, keys::DataKeys* keys,
                    EntryPtr entry) {
  Sandbox& sandbox = entry->sandbox;
  CO_TRY_ASSIGN(const Environment sealed,
                co_await SealRow(database, keys, "sandboxes", sandbox.id.str(), sandbox.org,
                                 sandbox.spec.env, registry->Fence(sandbox.id)));
  // Forks and templates copy the entry's environment. A step under way would restore the old one.
  const Semaphore::Permit lock = co_await entry->changing.Acquire(kNever);
  sandbox.spec.env = sealed;
  co_return Ok();
}

Async<> SealTemplates(db::Database* database, TemplateTags* tags, keys::DataKeys* keys, OrgId org) {
  // Fetch the key before taking the lock, so that a slow Vault does not block template changes.
  CO_TRY(co_await keys->Get(org));
  const Semaphore::Permit lock = co_await tags->Hold();
  store::SavedTemplateTable table(database);
  CO_TRY_ASSIGN(const std::vector<SavedTemplate> all, co_await table.AllOf(org));
  const std::vector<db::Statement> counting = {
      store::ChangeTable::Counting(org, store::ChangeTable::kTemplates)};
  for (const SavedTemplate& saved : all) {
    if (keys::DataKeys::IsSealed(saved.env)) continue;
    CO_TRY(co_await SealRow(database, keys, "saved_templates", saved.id.str(), org, saved.env,
                            counting));
  }
  co_return co_await (database->IsShared() ? tags->Refresh(org) : tags->Load());
}

Async<> EraseOldPages(db::Database* database, const runtime::Runtime* runtime) {
  const std::vector<db::SqlValue> job = {std::string(kErasing)};
  CO_TRY_ASSIGN(const auto due, co_await db::First<uint64_t>(database->Run(
                                    "SELECT page_count * page_size FROM pragma_page_count, "
                                    "pragma_page_size, chores WHERE name = $1",
                                    job)));
  if (!due) co_return Ok();
  // The whole database passes through the log, and must not take the guests' last space.
  if (runtime->FreeDiskBytes() < *due + kGiB)
    co_return MakeError(ErrorKind::kNoSpace, "the disk has no room to rewrite the database");
  CO_TRY(co_await database->Run("VACUUM"));
  using Outcome = std::tuple<bool, int64_t, int64_t>;  // Whether it was blocked, and two counts.
  CO_TRY_ASSIGN(const auto outcome,
                co_await db::One<Outcome>(database->Run("PRAGMA wal_checkpoint(TRUNCATE)")));
  if (std::get<bool>(outcome))
    co_return MakeError(ErrorKind::kUnavailable, "another program is reading the database");
  CO_TRY(co_await database->Run("DELETE FROM chores WHERE name = $1", job));
  co_return Ok();
}

// During an upgrade, an older worker would start sandboxes without their encrypted environment.
Async<bool> CanAllWorkersOpen(db::Database* database, std::string self) {
  CO_TRY_ASSIGN(const db::Rows behind,
                co_await database->Transact(
                    {{"UPDATE workers SET opens_env = 1 WHERE id = $1 AND opens_env = 0", {self}},
                     {"SELECT 1 FROM workers WHERE opens_env = 0 LIMIT 1"}}));
  co_return behind.empty();
}

}  // namespace

Task<> SealPlainEnvironments(db::Database* database, Sandboxes* sandboxes, keys::DataKeys* keys,
                             const runtime::Runtime* runtime) {
  if (database->IsShared()) {
    const Result<bool> ready = co_await CanAllWorkersOpen(database, sandboxes->registry().owner());
    LogIfFailed(ready, "asking whether all workers are upgraded");
    if (!ready.value_or(false)) co_return;
  }
  std::vector<EntryPtr> plain;
  for (const auto& [id, entry] : sandboxes->registry().entries()) {
    if (!keys::DataKeys::IsSealed(entry->sandbox.spec.env)) plain.push_back(entry);
  }
  std::set<OrgId> failed;  // Wait only once for each unreachable key.
  for (const EntryPtr& entry : plain) {
    if (failed.contains(entry->sandbox.org)) continue;
    const Result<> sealed = co_await SealSandbox(database, &sandboxes->registry(), keys, entry);
    LogIfFailed(sealed, "encrypting the environment of ", entry->sandbox.id.str());
    if (!sealed) failed.insert(entry->sandbox.org);
  }

  const auto owners = co_await db::All<OrgId>(database->Run(
      R"(SELECT DISTINCT org_id FROM saved_templates WHERE env <> '{}' AND env NOT LIKE '{"=%')"));
  LogIfFailed(owners, "looking for templates' environments to encrypt");
  for (const OrgId& org : owners.value_or(std::vector<OrgId>())) {
    LogIfFailed(co_await SealTemplates(database, &sandboxes->tags(), keys, org),
                "encrypting the environments of the templates of ", org.str());
  }

  if (!database->IsShared())
    LogIfFailed(co_await EraseOldPages(database, runtime), "erasing plaintext environments");
}

}  // namespace space::sandbox
