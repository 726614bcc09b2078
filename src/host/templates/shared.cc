#include "host/templates/shared.h"

#include "base/log.h"

namespace space::host {
namespace {

using snapshot::NamedFiles;
using store::SharedFileRow;

// The note of a booted snapshot that new sandboxes can start from.
constexpr std::string_view kStartable = "startable";

}  // namespace

Async<> SharedTemplates::ShareSnapshot(std::string id, std::vector<std::string> images) {
  SharedFileRow row{.name = StrCat(SharedFiles::kSnapshot, id)};
  const Semaphore::Permit once = co_await transfers_.Acquire(row.name, kNever);
  CO_TRY_ASSIGN(const auto existing, co_await shared_files_->table().Keep(row.name));
  if (existing) co_return Ok();
  CO_TRY_ASSIGN(NamedFiles files, files_->OpenAll(id));
  if (files.contains("devices")) row.note = kStartable;
  for (const std::string& file : images) row.needs.push_back(StrCat(SharedFiles::kImage, file));
  co_return co_await shared_files_->Put(std::move(row), std::move(files), false);
}

Async<> SharedTemplates::ShareImage(std::string file) {
  const std::string name = StrCat(SharedFiles::kImage, file);
  const Semaphore::Permit once = co_await transfers_.Acquire(name, kNever);
  CO_TRY_ASSIGN(const auto existing, co_await shared_files_->table().Keep(name));
  if (existing) co_return Ok();
  NamedFiles files;
  CO_TRY_ASSIGN(files[file], files_->OpenImageFile(file));
  co_return co_await shared_files_->Put({.name = name}, std::move(files), false);
}

// The snapshot goes first, because its row is what keeps the images from being collected.
Async<> SharedTemplates::Share(std::string id) {
  CO_TRY(co_await FetchSnapshot(id));
  CO_TRY_ASSIGN(const std::vector<std::string> images, files_->ImageFilesOf(id));
  CO_TRY(co_await ShareSnapshot(id, images));
  for (const std::string& file : images) CO_TRY(co_await ShareImage(file));
  co_return Ok();
}

Async<db::Statement> SharedTemplates::ShareRoot(std::string root) {
  const std::string file = TemplateFiles::FileOfRoot(root);
  CO_TRY(co_await ShareImage(file));
  co_return store::SharedFileTable::Keeping(StrCat(SharedFiles::kImage, file));
}

Async<NamedFiles> SharedTemplates::Download(std::string name) {
  CO_TRY_ASSIGN(std::optional<SharedFileRow> row, co_await shared_files_->table().Keep(name));
  if (!row) co_return MakeError(ErrorKind::kNotFound, "the cluster has no ", name);
  LogInfo("fetching ", name);
  co_return co_await shared_files_->Fetch(std::move(*row), files_->images());
}

Async<> SharedTemplates::FetchSnapshot(std::string id) {
  if (files_->Has(id)) co_return Ok();
  const std::string name = StrCat(SharedFiles::kSnapshot, id);
  const Semaphore::Permit once = co_await transfers_.Acquire(name, kNever);
  if (files_->Has(id)) co_return Ok();
  CO_TRY_ASSIGN(const NamedFiles files, co_await Download(name));
  const Semaphore::Permit changing = co_await changing_->Acquire(kNever);
  co_return co_await thread_.Run([&] { return files_->KeepAll(id, files); });
}

Async<> SharedTemplates::FetchImage(std::string file) {
  if (files_->OpenImageFile(file)) co_return Ok();
  const std::string name = StrCat(SharedFiles::kImage, file);
  const Semaphore::Permit once = co_await transfers_.Acquire(name, kNever);
  if (files_->OpenImageFile(file)) co_return Ok();
  CO_TRY_ASSIGN(NamedFiles files, co_await Download(name));
  const Semaphore::Permit changing = co_await changing_->Acquire(kNever);
  co_return co_await thread_.Run([&] { return files_->KeepImageFile(files[file], file); });
}

// The snapshot first, as it is what keeps its image from being trimmed.
Async<> SharedTemplates::Fetch(std::string id) {
  CO_TRY(co_await FetchSnapshot(id));
  CO_TRY_ASSIGN(const std::vector<std::string> images, files_->ImageFilesOf(id));
  for (const std::string& file : images) CO_TRY(co_await FetchImage(file));
  co_return Ok();
}

Async<> SharedTemplates::FetchRoot(std::string root) {
  return FetchImage(TemplateFiles::FileOfRoot(root));
}

Async<bool> SharedTemplates::FetchLike(std::string compatibility) {
  CO_TRY_ASSIGN(const std::vector<SharedFileRow> like,
                co_await shared_files_->table().List(
                    StrCat(SharedFiles::kSnapshot, TemplateFiles::PrefixOfIds(compatibility))));
  const auto latest = std::ranges::find(like, kStartable, &SharedFileRow::note);
  if (latest == like.end()) co_return false;
  const std::string id = latest->name.substr(SharedFiles::kSnapshot.size());
  if (files_->Has(id)) co_return false;  // That snapshot failed here, and was retired.
  CO_TRY(co_await FetchSnapshot(id));
  co_return true;
}

Async<> PublishTemplates(db::Database* database, snapshot::BlobStore* store, std::string state) {
  SharedFiles shared_files(database, store);
  const TemplateFiles files(state);
  Semaphore changing{1};
  SharedTemplates shared(&shared_files, &files, &changing);
  CO_TRY_ASSIGN(const store::TemplateNeeds needs, co_await shared_files.table().Needs());
  // What that machine had lost must not keep all else from moving.
  for (const std::string& id : needs.bases) {
    if (id.empty()) continue;
    if (const auto image = files.OpenImage(id); !image) {
      LogIfFailed(image, "leaving a template out");
      continue;
    }
    CO_TRY(co_await shared.Share(id));
  }
  for (const std::string& root : needs.roots) {
    const Result<Fd> file = files.OpenImageFile(TemplateFiles::FileOfRoot(root));
    LogIfFailed(file, "leaving an image out");
    if (file) CO_TRY(co_await shared.ShareRoot(root));
  }
  co_return Ok();
}

}  // namespace space::host
