#include "image/uploads.h"

#include <openssl/evp.h>

#include <algorithm>

#include "base/crypto.h"
#include "base/files.h"
#include "base/units.h"
#include "host/templates/shared_files.h"

namespace space::image {
namespace {

// Well above what creates and wakes need, so that builds are refused long before them.
constexpr uint64_t kLeftFreeBytes = 2048 * kMiB;

Error CannotHash() { return MakeError(ErrorKind::kInternal, "hashing an upload failed"); }

Error NoSuchUpload(const std::string& key) {
  return MakeError(ErrorKind::kNotFound, "no upload ", Quote(key),
                   "; uploads last an hour, and not across a restart, so send it again");
}

std::string SharedPrefixOf(const OrgId& org) {
  return StrCat(host::SharedFiles::kUpload, org.str(), '/');
}
std::string SharedNameOf(const OrgId& org, const std::string& key) {
  return SharedPrefixOf(org) + ToHex(Sha256(key));
}

}  // namespace

Result<> AppendIfSpace(int file, std::string_view data) {
  TRY_ASSIGN(const uint64_t free, FreeDiskSpace(file));
  if (free < kLeftFreeBytes + data.size())
    return MakeError(ErrorKind::kNoSpace, "builds need ", kLeftFreeBytes / kMiB,
                     " MiB to stay free on the server's disk");
  return WriteAll(file, data);
}

Async<ArchivePtr> Uploads::Store(Source source) {
  Archive archive;
  CO_TRY_ASSIGN(archive.file, Open(directory_, O_TMPFILE | O_RDWR));
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     EVP_MD_CTX_free);
  if (!hash || EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr) != 1) co_return CannotHash();
  std::string batch;
  const auto write = [&]() -> Result<> {
    if (EVP_DigestUpdate(hash.get(), batch.data(), batch.size()) != 1) return CannotHash();
    return AppendIfSpace(archive.file.get(), batch);
  };
  for (bool ended = false; !ended;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await source());
    ended = piece.empty();
    archive.bytes += piece.size();
    if (archive.bytes > max_bytes_) {
      co_return MakeError(ErrorKind::kTooLarge, "an upload can have at most ", max_bytes_ / kMiB,
                          " MiB on this server (builds.max_upload_mib)");
    }
    batch += piece;
    if (batch.size() < kMiB && !ended) continue;
    CO_TRY(co_await threads_->Run(write));
    batch.clear();
  }
  if (archive.bytes == 0) co_return MakeError(ErrorKind::kInvalid, "the upload is empty");
  std::string digest(EVP_MD_get_size(EVP_sha256()), '\0');
  if (EVP_DigestFinal_ex(hash.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) != 1)
    co_return CannotHash();
  archive.digest = "sha256:" + ToHex(digest);
  co_return std::make_shared<const Archive>(std::move(archive));
}

Async<ArchivePtr> Uploads::Receive(OrgId org, std::string key, Source source) {
  OrgUploads& uploads = by_org_[org];
  if (uploads.arriving >= kMaxArriving)
    co_return MakeError(ErrorKind::kCapacity, "too many uploads at once; try again");
  ++uploads.arriving;
  const Result<ArchivePtr> stored = co_await Store(std::move(source));
  if (stored && key.empty()) key = (*stored)->digest;
  const Result<> shared =
      stored && shared_files_ != nullptr ? co_await Share(org, key, *stored) : Ok();
  --uploads.arriving;
  CO_TRY(shared);
  if (!stored || shared_files_ != nullptr) co_return stored;
  uploads.kept[key] = {*stored, After(kLifetime)};
  Trim(uploads);
  co_return stored;
}

Async<> Uploads::Share(OrgId org, std::string key, ArchivePtr archive) {
  snapshot::NamedFiles files;
  CO_TRY_ASSIGN(files["archive"], Duplicate(archive->file.get()));
  CO_TRY(co_await shared_files_->Put(
      {.name = SharedNameOf(org, key), .note = archive->digest, .bytes = archive->bytes},
      std::move(files), true));
  CO_TRY_ASSIGN(const auto newest_first, co_await shared_files_->table().List(SharedPrefixOf(org)));
  uint64_t bytes = 0;
  for (size_t count = 0; const store::SharedFileRow& row : newest_first) {
    bytes += row.bytes;
    if (++count > kMaxKept || bytes > kMaxKeptSizes * max_bytes_)
      CO_TRY(co_await shared_files_->Drop(row));
  }
  co_return Ok();
}

void Uploads::Trim(OrgUploads& uploads) const {
  uint64_t bytes = 0;
  for (const auto& [key, kept] : uploads.kept) bytes += kept.archive->bytes;
  while (uploads.kept.size() > kMaxKept || bytes > kMaxKeptSizes * max_bytes_) {
    const auto oldest = std::ranges::min_element(
        uploads.kept, {}, [](const auto& each) { return each.second.until; });
    bytes -= oldest->second.archive->bytes;
    uploads.kept.erase(oldest);
  }
}

Async<bool> Uploads::Has(OrgId org, std::string key) {
  if (shared_files_ == nullptr) co_return (co_await Find(org, key)).has_value();
  CO_TRY_ASSIGN(const auto row, co_await shared_files_->table().Keep(SharedNameOf(org, key)));
  co_return row.has_value();
}

Async<ArchivePtr> Uploads::Find(OrgId org, std::string key) {
  if (shared_files_ != nullptr) {
    CO_TRY_ASSIGN(const auto row, co_await shared_files_->table().Keep(SharedNameOf(org, key)));
    if (!row) co_return NoSuchUpload(key);
    CO_TRY_ASSIGN(snapshot::NamedFiles files, co_await shared_files_->Fetch(*row, directory_));
    co_return std::make_shared<const Archive>(
        Archive{std::move(files["archive"]), row->bytes, row->note});
  }
  std::map<std::string, Kept>& kept = by_org_[org].kept;
  const auto found = kept.find(key);
  if (found == kept.end()) co_return NoSuchUpload(key);
  found->second.until = After(kLifetime);
  co_return found->second.archive;
}

void Uploads::ForgetOld() {
  for (auto& [org, uploads] : by_org_)
    std::erase_if(uploads.kept, [](const auto& each) { return Passed(each.second.until); });
}

}  // namespace space::image
