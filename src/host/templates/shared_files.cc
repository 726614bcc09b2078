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
  std::map<std::string, size_t> room;
  for (const std::string& base : needs.bases) kept.insert(StrCat(SharedFiles::kSnapshot, base));
  for (const std::string& root : needs.roots) {
    const std::string name = StrCat(SharedFiles::kImage, TemplateFiles::FileOfRoot(root));
    kept.insert(name);
    room[name] = kSpareSnapshots;
  }
  for (const SharedFileRow& parcel : all) {
    if (parcel.name.starts_with(SharedFileTable::kGone)) continue;
    for (const std::string& name : parcel.needs) {
      kept.insert(name);
      if (!parcel.name.starts_with(SharedFiles::kSnapshot) || room[name] == 0) continue;
      --room[name];
      kept.insert(parcel.name);
    }
  }
  return kept;
}

Async<> SharedFiles::Put(SharedFileRow parcel, snapshot::NamedFiles files, bool replaces) {
  parcel.id = NewUuid();
  CO_TRY(co_await table_.Begin(parcel));
  Result<std::string> label = co_await writers_.Run(
      [&] { return snapshot::PackBundle(store_, FolderOf(parcel.id), files); });
  if (!label) co_return label.error().In("storing " + parcel.name);
  parcel.label = std::move(*label);
  const Result<> named = co_await table_.Finish(parcel, replaces);
  // After any other error it may have its name, and if not it is collected as a draft.
  if (named || named.error().kind != ErrorKind::kConflict) co_return named;
  CO_TRY_ASSIGN(const std::optional<SharedFileRow> winner, co_await table_.Keep(parcel.name));
  if (!winner || winner->id != parcel.id)
    LogIfFailed(co_await Remove(parcel.id), "removing a second ", parcel.name);
  if (winner) co_return Ok();
  co_return MakeError(ErrorKind::kUnavailable, "storing ", parcel.name, " took too long");
}

Async<snapshot::NamedFiles> SharedFiles::Fetch(SharedFileRow parcel, std::string directory) {
  Result<snapshot::NamedFiles> files = co_await readers_.Run(
      [&] { return snapshot::UnpackBundle(store_, FolderOf(parcel.id), parcel.label, directory); });
  if (!files) co_return files.error().In("fetching " + parcel.name);
  co_return std::move(files);
}

Async<> SharedFiles::Remove(std::string id) {
  CO_TRY(co_await writers_.Run([&] { return snapshot::RemoveBundle(store_, FolderOf(id)); }));
  co_return co_await table_.Forget(id);
}

Async<> SharedFiles::Drop(SharedFileRow parcel) {
  CO_TRY_ASSIGN(const bool is_gone, co_await table_.Condemn(parcel));
  if (!is_gone) co_return Ok();
  co_return co_await Remove(parcel.id);
}

Async<> SharedFiles::Collect(Duration retention, Duration upload_lifetime) {
  // The marks first: whoever kept a parcel before it was marked had stored their need by then.
  CO_TRY_ASSIGN(const std::vector<SharedFileRow> all, co_await table_.List(""));
  CO_TRY_ASSIGN(const store::TemplateNeeds needs, co_await table_.Needs());
  CO_TRY_ASSIGN(const bool backing_up, co_await backups_.AnyUnderWay());
  if (backing_up) co_return Ok();
  const std::set<std::string> kept = SharedFilesToKeep(all, needs);
  for (const SharedFileRow& parcel : all) {
    const Duration grace = parcel.name.starts_with(kUpload)                   ? upload_lifetime
                           : parcel.name.starts_with(SharedFileTable::kDraft) ? kLongestUpload
                                                                              : retention;
    bool is_gone = parcel.name.starts_with(SharedFileTable::kGone);
    if (kept.contains(parcel.name)) {
      if (parcel.unused_since != 0) CO_TRY(co_await table_.Mark(parcel, 0));
    } else if (parcel.unused_since == 0) {
      if (!is_gone) CO_TRY(co_await table_.Mark(parcel, ToMicros(Now())));
    } else if (!is_gone && FromMicros(parcel.unused_since) <= Now() - grace) {
      CO_TRY_ASSIGN(is_gone, co_await table_.Condemn(parcel));
    }
    if (is_gone) CO_TRY(co_await Remove(parcel.id));
  }
  co_return Ok();
}

}  // namespace space::host
