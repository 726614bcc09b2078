#include "snapshot/s3_store.h"

#include <unistd.h>

#include <set>

#include "base/files.h"
#include "base/pages.h"
#include "snapshot/parallel.h"
#include "snapshot/s3_client.h"

namespace space::snapshot {
namespace {

constexpr uint64_t kMostParts = 10'000;
constexpr size_t kPartsAtOnce = 4;

class S3Store final : public BlobStore {
 public:
  explicit S3Store(S3Settings settings) : client_(std::move(settings)) {}

  Result<> Put(const std::string& name, std::string_view bytes) override {
    return Send(name, {.method = "PUT", .body = bytes}).status();
  }

  Result<> Persist(const std::vector<std::string>& /*names*/) override { return Ok(); }

  Result<std::string> Get(const std::string& name, size_t limit) override {
    Result<std::string> bytes = GetRange(name, 0, std::clamp<uint64_t>(limit, 1, 1024 * kGiB));
    // An empty blob has no first byte, so S3 refuses the range.
    if (!bytes && bytes.error().kind == ErrorKind::kOutOfRange) return std::string();
    if (bytes && bytes->size() > limit) bytes->resize(limit);
    return bytes;
  }

  Result<std::vector<std::string>> List(const std::string& folder) override {
    const std::string start = KeyOfFolder(folder);
    std::set<std::string> names;
    const auto add = [&](std::string_view key) {
      if (!key.starts_with(start)) return;
      key.remove_prefix(start.size());
      if (key.ends_with('/')) key.remove_suffix(1);
      if (IsBlobName(key)) names.emplace(key);
    };
    TRY(ForEachPage({{"prefix", start}, {"delimiter", "/"}}, [&](const Listing& page) {
      for (const BlobInfo& blob : page.blobs) add(blob.name);
      for (const std::string& key : page.folders) add(key);
      return Ok();
    }));
    return std::vector<std::string>(names.begin(), names.end());
  }

  Result<> Remove(const std::string& name) override {
    const Result<S3Reply> reply = Send(name, {.method = "DELETE"});
    if (!reply && reply.error().kind != ErrorKind::kNotFound) return reply.error();
    return Ok();
  }

  Result<BlobInfo> Stat(const std::string& name) override {
    TRY_ASSIGN(const S3Reply reply, Send(name, {.method = "HEAD"}));
    if (!reply.length) return MakeError(ErrorKind::kInternal, "the bucket gave no size for ", name);
    return BlobInfo{name, *reply.length, reply.modified};
  }

  Result<> Walk(const std::string& folder, const Visitor& visit) override {
    const std::string start = KeyOfFolder(folder);
    return ForEachPage({{"prefix", start}}, [&](const Listing& page) -> Result<> {
      for (const BlobInfo& blob : page.blobs) {
        if (!blob.name.starts_with(start)) continue;
        const std::string name = blob.name.substr(client_.settings().prefix.size());
        if (IsBlobName(name)) TRY(visit({name, blob.size, blob.stored_at}));
      }
      return Ok();
    });
  }

  Result<> PutFile(const std::string& name, int file) override {
    TRY_ASSIGN(const uint64_t size, FileSize(file));
    if (size <= client_.settings().part_bytes) {
      std::string bytes(size, '\0');
      TRY(ReadAllAt(file, bytes, 0));
      return Put(name, bytes);
    }
    TRY_ASSIGN(const S3Reply begun, Send(name, {.method = "POST", .query = {{"uploads", ""}}}));
    const std::string upload = XmlText(begun.body, "UploadId");
    if (upload.empty())
      return MakeError(ErrorKind::kInternal, "the bucket began no upload of ", name);
    Result<> outcome = PutParts(name, upload, file, size);
    if (!outcome) std::ignore = Send(name, {.method = "DELETE", .query = {{"uploadId", upload}}});
    return outcome;
  }

  Result<> GetFile(const std::string& name, int file) override {
    TRY_ASSIGN(const BlobInfo blob, Stat(name));
    TRY(CheckSystem(ftruncate(file, static_cast<off_t>(blob.size)), "sizing a copy of ", name));
    const uint64_t part = client_.settings().part_bytes;
    return InParallel((blob.size + part - 1) / part, kPartsAtOnce, [&](size_t i) -> Result<> {
      const uint64_t size = std::min(part, blob.size - i * part);
      TRY_ASSIGN(const std::string bytes, GetRange(name, i * part, size));
      if (bytes.size() != size)
        return MakeError(ErrorKind::kInternal, "the bucket gave another part of ", name);
      return WriteLeavingHoles(file, bytes, i * part);
    });
  }

 private:
  Result<S3Reply> Send(const std::string& name, S3Request request) {
    // A valid blob name needs no escaping in a URL.
    if (!IsBlobName(name)) return MakeError(ErrorKind::kInvalid, Quote(name), " names no blob");
    request.key = client_.settings().prefix + name;
    return client_.Send(request);
  }

  std::string KeyOfFolder(const std::string& folder) const {
    return StrCat(client_.settings().prefix, folder, folder.empty() ? "" : "/");
  }

  Result<std::string> GetRange(const std::string& name, uint64_t at, uint64_t size) {
    TRY_ASSIGN(S3Reply reply, Send(name, {.method = "GET",
                                          .range = StrCat(at, '-', at + size - 1),
                                          .reply_limit = size}));
    return std::move(reply.body);
  }

  Result<> ForEachPage(Query query, const std::function<Result<>(const Listing&)>& visit) {
    query["list-type"] = "2";
    query["max-keys"] = StrCat(client_.settings().page_size);
    for (;;) {
      TRY_ASSIGN(const S3Reply reply, client_.Send({.method = "GET", .query = query}));
      const Result<Listing> page = ParseListing(reply.body);
      if (!page) return page.error().In("the bucket");
      TRY(visit(*page));
      if (page->next.empty()) return Ok();
      if (std::exchange(query["continuation-token"], page->next) == page->next)
        return MakeError(ErrorKind::kInternal, "the bucket: its listing does not advance");
    }
  }

  Result<> PutParts(const std::string& name, const std::string& upload, int file, uint64_t size) {
    const uint64_t part = std::max(client_.settings().part_bytes, size / kMostParts + 1);
    std::vector<std::string> receipts((size + part - 1) / part);
    TRY(InParallel(receipts.size(), kPartsAtOnce, [&](size_t i) -> Result<> {
      std::string bytes(std::min(part, size - i * part), '\0');
      TRY(ReadAllAt(file, bytes, i * part));
      const Query query = {{"partNumber", StrCat(i + 1)}, {"uploadId", upload}};
      TRY_ASSIGN(const S3Reply reply, Send(name, {.method = "PUT", .query = query, .body = bytes}));
      receipts[i] =
          StrCat("<Part><PartNumber>", i + 1, "</PartNumber><ETag>", reply.etag, "</ETag></Part>");
      return Ok();
    }));
    const std::string list =
        StrCat("<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">",
               Join(receipts, ""), "</CompleteMultipartUpload>");
    const Result<S3Reply> ended =
        Send(name, {.method = "POST", .query = {{"uploadId", upload}}, .body = list});
    if (!ended && ended.error().kind != ErrorKind::kNotFound) return ended.error();
    // The upload is also unknown if an earlier try ended it, and only the reply was lost.
    const Result<BlobInfo> blob = Stat(name);
    if (blob && blob->size == size) return Ok();
    return MakeError(ErrorKind::kUnavailable, "the bucket did not finish the upload of ", name);
  }

  S3Client client_;
};

}  // namespace

std::unique_ptr<BlobStore> OpenS3Store(S3Settings settings) {
  return std::make_unique<S3Store>(std::move(settings));
}

}  // namespace space::snapshot
