#include "host/templates/shared_files.h"

#include "base/log.h"
#include "host/templates/files.h"

namespace space::host {
namespace {

using store::SharedFileRow;
using store::SharedFileTable;

constexpr size_t kSpareSnapshots = 6;
constexpr Duration kLongestUpload = 6h;

std::string FolderOf(const std::string& id) { return "parcels/" + id; }

}  // namespace

std::set<std::string> SharedFilesToKeep(const std::vector<SharedFileRow>& all,
                                        const store::TemplateNeeds& needs) {
  std::set<std::string> kept;
  std::map<std::string, size_t> spares_left;
  for (const std::string& base : needs.bases) kept.insert(StrCat(SharedFiles::kSnapshot, base));
  for (const std::string& root : needs.roots) {
    const std::string name = StrCat(SharedFiles::kImage, TemplateFiles::FileOfRoot(root));
    kept.insert(name);
    spares_left[name] = kSpareSnapshots;
  }
  for (const SharedFileRow& row : all) {
    if (row.name.starts_with(SharedFileTable::kGone)) continue;
    for (const std::string& name : row.needs) {
      kept.insert(name);
      if (!row.name.starts_with(SharedFiles::kSnapshot) || spares_left[name] == 0) continue;
      --spares_left[name];
      kept.insert(row.name);
    }
  }
  return kept;
}

Async<> SharedFiles::Put(SharedFileRow row, snapshot::NamedFiles files, bool replaces) {
  row.id = NewUuid();
  CO_TRY(co_await table_.Begin(row));
  Result<std::string> label =
      co_await writers_.Run([&] { return snapshot::PackBundle(store_, FolderOf(row.id), files); });
  if (!label) co_return label.error().In("storing " + row.name);
  row.label = std::move(*label);
  const Result<> named = co_await table_.Finish(row, replaces);
  // After any other error the file may have been named. If not, it is collected as a draft.
  if (named || named.error().kind != ErrorKind::kConflict) co_return named;
  CO_TRY_ASSIGN(const std::optional<SharedFileRow> winner, co_await table_.Keep(row.name));
  if (!winner || winner->id != row.id)
    LogIfFailed(co_await Remove(row.id), "removing a second ", row.name);
  if (winner) co_return Ok();
  co_return MakeError(ErrorKind::kUnavailable, "storing ", row.name, " took too long");
}

Async<snapshot::NamedFiles> SharedFiles::Fetch(SharedFileRow row, std::string directory) {
  Result<snapshot::NamedFiles> files = co_await readers_.Run(
      [&] { return snapshot::UnpackBundle(store_, FolderOf(row.id), row.label, directory); });
  if (!files) co_return files.error().In("fetching " + row.name);
  co_return std::move(files);
}

Async<> SharedFiles::Remove(std::string id) {
  CO_TRY(co_await writers_.Run([&] { return snapshot::RemoveBundle(store_, FolderOf(id)); }));
  co_return co_await table_.Forget(id);
}

Async<> SharedFiles::Drop(SharedFileRow row) {
  CO_TRY_ASSIGN(const bool is_gone, co_await table_.Condemn(row));
  if (!is_gone) co_return Ok();
  co_return co_await Remove(row.id);
}

Async<> SharedFiles::Collect(Duration retention, Duration upload_lifetime) {
  // Read the marks first: whoever kept a file before it was marked had stored their need by then.
  CO_TRY_ASSIGN(const std::vector<SharedFileRow> all, co_await table_.List(""));
  CO_TRY_ASSIGN(const store::TemplateNeeds needs, co_await table_.Needs());
  CO_TRY_ASSIGN(const bool backing_up, co_await backups_.AnyUnderWay());
  if (backing_up) co_return Ok();
  const std::set<std::string> kept = SharedFilesToKeep(all, needs);
  for (const SharedFileRow& row : all) {
    const Duration grace = row.name.starts_with(kUpload)                   ? upload_lifetime
                           : row.name.starts_with(SharedFileTable::kDraft) ? kLongestUpload
                                                                           : retention;
    bool is_gone = row.name.starts_with(SharedFileTable::kGone);
    if (kept.contains(row.name)) {
      if (row.unused_since != 0) CO_TRY(co_await table_.Mark(row, 0));
    } else if (row.unused_since == 0) {
      if (!is_gone) CO_TRY(co_await table_.Mark(row, ToMicros(Now())));
    } else if (!is_gone && FromMicros(row.unused_since) <= Now() - grace) {
      CO_TRY_ASSIGN(is_gone, co_await table_.Condemn(row));
    }
    if (is_gone) CO_TRY(co_await Remove(row.id));
  }
  co_return Ok();
}

}  // namespace space::host
