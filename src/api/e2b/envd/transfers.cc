#include "api/e2b/envd/transfers.h"

#include "api/steps/downloads.h"
#include "guest_io/upload_batch.h"
#include "http/gzip.h"
#include "http/multipart.h"

namespace space::api::e2b::envd {
namespace {

// Whatever a file is, a browser must not run it with the API's origin.
constexpr std::string_view kBytes = "application/octet-stream";
// About 100,000 files with paths of the usual length.
constexpr size_t kMaxReplyBytes = 8 * kMiB;
// Of a form, outside its files.
constexpr uint64_t kMaxOtherBytes = 64 * kMiB;

// A request's body, with its content coding undone.
class Body {
 public:
  Body(http::Exchange* exchange, bool gzip) : exchange_(exchange) {
    if (gzip) gzip_.emplace();
  }

  Result<> CheckNotCut() const { return exchange_->CheckNotCut(); }

  // Valid until the next call. Empty at the end.
  Async<std::string_view> Next() {
    if (!gzip_) co_return co_await exchange_->ReadBodyPiece();
    // A little input can make much output, with no wait in between.
    co_await Yield();
    for (;;) {
      CO_TRY_ASSIGN(const std::string_view decoded, gzip_->Next());
      if (!decoded.empty()) co_return decoded;
      CO_TRY_ASSIGN(const std::string_view piece, co_await exchange_->ReadBodyPiece());
      if (piece.empty()) break;
      gzip_->Feed(piece);
    }
    CO_TRY(gzip_->Finish());
    co_return std::string_view();
  }

 private:
  http::Exchange* exchange_;
  std::optional<http::GzipDecoder> gzip_;
};

class Receiver {
 public:
  Receiver(Body* body, guest_io::Guest guest, FileQuery query,
           std::vector<guest_io::Attribute> attributes)
      : body_(body),
        query_(std::move(query)),
        attributes_(std::move(attributes)),
        batch_(std::move(guest), [this](const std::string& path) { Note(path); }) {}

  Async<> ReceiveBare() {
    CO_TRY(Open(query_.path));
    for (;;) {
      CO_TRY_ASSIGN(const std::string_view piece, co_await body_->Next());
      if (piece.empty()) break;
      CO_TRY(co_await batch_.Write(piece));
    }
    CO_TRY(co_await batch_.Close());
    co_return co_await batch_.Flush();
  }

  // The files that arrived whole are written even if the rest of the form is bad or missing.
  Async<> ReceiveForm(http::MultipartParser parser) {
    const Result<> read = co_await ReadForm(std::move(parser));
    CO_TRY(body_->CheckNotCut());
    CO_TRY(co_await batch_.Flush());
    co_return read;
  }

  std::string Reply() const { return StrCat('[', written_, ']'); }

 private:
  Async<> ReadForm(http::MultipartParser parser) {
    using enum http::MultipartParser::Event::Kind;
    bool has_file = false;
    for (bool in_file = false;;) {
      CO_TRY_ASSIGN(const http::MultipartParser::Event event, parser.Next());
      if (event.kind == kDone) break;
      if (event.kind == kNeedsInput) {
        CO_TRY_ASSIGN(const std::string_view piece, co_await ReadFormPiece());
        if (piece.empty())
          co_return MakeError(ErrorKind::kInvalid, "the form ends before its last boundary");
        parser.Feed(piece);
      } else if (event.kind == kPartBegins && event.name == "file") {
        if (!query_.path.empty() && has_file)
          co_return MakeError(ErrorKind::kInvalid, "with ?path=, a form can hold only one file");
        CO_TRY(Open(query_.path.empty() ? event.filename : query_.path));
        has_file = in_file = true;
      } else if (event.kind == kData && in_file) {
        file_bytes_ += event.data.size();
        CO_TRY(co_await batch_.Write(event.data));
      } else if (event.kind == kPartEnds && std::exchange(in_file, false)) {
        CO_TRY(co_await batch_.Close());
      }
    }
    if (!has_file) co_return MakeError(ErrorKind::kInvalid, "the form has no part named 'file'");
    // The connection can be used again only once all of the body is read.
    for (;;) {
      CO_TRY_ASSIGN(const std::string_view rest, co_await ReadFormPiece());
      if (rest.empty()) co_return Ok();
    }
  }

  Async<std::string_view> ReadFormPiece() {
    if (form_bytes_ - file_bytes_ > kMaxOtherBytes) {
      co_return MakeError(ErrorKind::kTooLarge, "the form has more than ", kMaxOtherBytes,
                          " bytes outside its files");
    }
    CO_TRY_ASSIGN(const std::string_view piece, co_await body_->Next());
    form_bytes_ += piece.size();
    co_return piece;
  }

  Result<> Open(std::string path) {
    TRY(CheckPath(path));
    if (written_.size() > kMaxReplyBytes)
      return MakeError(ErrorKind::kTooLarge, "too many files for one request, at ", Quote(path));
    batch_.Open({.user = query_.user,
                 .path = std::move(path),
                 .parents = true,
                 .privileged = true,
                 .attributes = attributes_});
    return Ok();
  }

  void Note(const std::string& path) {
    if (!written_.empty()) written_ += ',';
    written_ += ToJson(DescribeUpload(path, attributes_));
  }

  Body* body_;
  FileQuery query_;
  std::vector<guest_io::Attribute> attributes_;
  guest_io::UploadBatch batch_;
  std::string written_;  // The items of the reply.
  uint64_t form_bytes_ = 0;
  uint64_t file_bytes_ = 0;
};

Async<> SendCompressed(http::Exchange* exchange, guest_io::Download* download) {
  download->Select(0, download->size());
  // The first chunk comes first, while a failure can still be told as an error.
  CO_TRY_ASSIGN(std::string chunk, co_await download->Next());
  http::GzipEncoder gzip;
  exchange->AddHeader("Content-Encoding", "gzip");
  CO_TRY(co_await exchange->Begin(200, kBytes, std::nullopt));
  for (;;) {
    const bool last = chunk.empty();
    CO_TRY_ASSIGN(chunk, gzip.Encode(chunk));
    CO_TRY(co_await exchange->Write(chunk));
    if (last) co_return co_await exchange->End();
    CO_TRY_ASSIGN(chunk, co_await download->Next());
  }
}

}  // namespace

Async<> SendFile(http::Exchange* exchange, guest_io::Guest guest, FileQuery query) {
  CO_TRY(CheckPath(query.path));
  const guest_io::FileToRead request{.user = query.user, .path = query.path, .privileged = true};
  CO_TRY_ASSIGN(const std::shared_ptr<guest_io::Download> download,
                co_await guest_io::Download::Open(std::move(guest), request));
  exchange->AddHeader("Vary", "Accept-Encoding");
  CO_TRY_ASSIGN(const Part part, ChoosePart(exchange, download->size()));
  if (part.status == 200 && http::InsistsOnGzip(exchange->Header("Accept-Encoding").value_or("")))
    co_return co_await SendCompressed(exchange, download.get());
  co_return co_await SendContents(exchange, download, part.status, part.range);
}

Async<> ReceiveFiles(http::Exchange* exchange, guest_io::Guest guest, FileQuery query) {
  const std::string coding = ToLower(exchange->Header("Content-Encoding").value_or("identity"));
  if (coding != "gzip" && coding != "identity")
    co_return MakeError(ErrorKind::kWrongMediaType, "Content-Encoding: must be gzip or identity");
  CO_TRY_ASSIGN(std::vector<guest_io::Attribute> attributes,
                ReadMetadata(exchange->request().headers));
  Body body(exchange, coding == "gzip");
  Receiver receiver(&body, std::move(guest), std::move(query), std::move(attributes));

  const std::string_view content_type = exchange->Header("Content-Type").value_or("");
  if (const std::string type = http::MediaType(content_type); type == kBytes) {
    CO_TRY(co_await receiver.ReceiveBare());
  } else if (type == "multipart/form-data") {
    CO_TRY_ASSIGN(http::MultipartParser parser, http::MultipartParser::For(content_type));
    CO_TRY(co_await receiver.ReceiveForm(std::move(parser)));
  } else {
    co_return MakeError(ErrorKind::kWrongMediaType, "Content-Type: must be multipart/form-data or ",
                        kBytes);
  }
  const std::string reply = receiver.Reply();
  co_return co_await exchange->Respond(200, "application/json", reply);
}

}  // namespace space::api::e2b::envd
