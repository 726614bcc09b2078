#include "cli/streams/copy.h"

#include <archive.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/files.h"
#include "tar/pack.h"
#include "tar/unpack.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr std::string_view kStandardStream = "-";
using Consume = std::function<Result<>(std::string_view)>;

std::string ArchiveTarget(const Remote& remote, const std::string& path, http::Fields query) {
  query.emplace_back("path", path);
  if (!remote.user.empty()) query.emplace_back("user", remote.user);
  return StrCat(remote.sandbox, "/archive", http::FormatQuery(query));
}

void ReportSkipped(uint64_t count, const std::vector<std::string>& names) {
  for (const std::string& name : names)
    term::Notify(StrCat("skipping ", Printable(name), ", which is a device or a FIFO"));
  if (count > names.size())
    term::Notify(StrCat("skipping ", count - names.size(), " more like that"));
}

// An input that may stay idle for ever. Reading it fails as soon as the upload has ended.
struct Source {
  int stream = -1;
  int upload = -1;  // The pipe that the upload reads.
  std::string buffer = std::string(256 * kKiB, '\0');
  Result<> outcome = Ok();

  Result<ssize_t> Read() {
    for (;;) {
      // A pipe that has lost its reader reports POLLERR unasked.
      std::array<pollfd, 2> watched{{{stream, POLLIN, 0}, {upload, 0, 0}}};
      TRY(CheckSystem(TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1)), "poll"));
      if (watched[1].revents != 0) return MakeError(ErrorKind::kUnavailable, "the upload ended");
      const ssize_t count = read(stream, buffer.data(), buffer.size());
      if (count >= 0) return count;
      if (errno != EAGAIN && errno != EINTR)
        return SystemError("reading the source").As(ErrorKind::kInvalid);
    }
  }

  static la_ssize_t Supply(archive* /*reader*/, void* self, const void** data) {
    Source& source = *static_cast<Source*>(self);
    *data = source.buffer.data();
    const Result<ssize_t> count = source.Read();
    if (!count) source.outcome = count.error();
    return count.value_or(-1);
  }
};

// Copies all of `source`. With `decompress`, it undoes the compressions that `docker cp` takes.
Result<> Pour(Source source, int output, bool decompress) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> owner(archive_read_new(),
                                                                     archive_read_free);
  archive* const reader = owner.get();
  archive_read_support_format_raw(reader);
  archive_read_support_format_empty(reader);
  for (const int filter :
       {ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_BZIP2, ARCHIVE_FILTER_XZ, ARCHIVE_FILTER_ZSTD}) {
    if (decompress) archive_read_support_filter_by_code(reader, filter);
  }
  int outcome = archive_read_open(reader, &source, nullptr, Source::Supply, nullptr);
  archive_entry* entry = nullptr;
  if (outcome == ARCHIVE_OK) outcome = archive_read_next_header(reader, &entry);
  while (outcome == ARCHIVE_OK) {
    const void* data = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    outcome = archive_read_data_block(reader, &data, &size, &offset);
    if (outcome == ARCHIVE_OK) TRY(WriteAll(output, {static_cast<const char*>(data), size}));
  }
  if (outcome == ARCHIVE_EOF || !source.outcome) return source.outcome;
  const char* why = archive_error_string(reader);
  return MakeError(ErrorKind::kInvalid, "reading the source: ", Printable(why ? why : "?"));
}

// A tar header holds the file's size, so a pipe or a device is first read into a temporary file.
Result<> PackLocal(const tar::Location& source, const std::string& item, int output) {
  TRY_ASSIGN(const struct stat status, source.Stat());
  if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) return tar::Pack(source, item, output);
  // Without O_NONBLOCK, opening a FIFO would wait for its writer.
  TRY_ASSIGN(const Fd stream, source.Open(O_RDONLY | O_NONBLOCK));
  TRY_ASSIGN(const Fd whole, tar::MakeTemporaryFile());
  TRY(Pour({stream.get(), output}, whole.get(), false));
  TRY(CheckSystem(fchmod(whole.get(), (status.st_mode & 0644) | 0600), "fchmod"));
  TRY_ASSIGN(const tar::Location copy, tar::Locate(DescriptorPath(whole.get())));
  return tar::Pack(copy, item, output);
}

Result<tar::Location> LocateSource(const std::string& path) {
  TRY(CheckSystem(access(path.c_str(), R_OK), Quote(path)));
  return tar::Locate(path, {.is_source = true});
}

Async<> UploadTar(Remote remote, std::string destination, std::string item,
                  std::function<Result<>(int)> produce) {
  CO_TRY_ASSIGN(Pipe pipe, MakePipe());
  Result<> produced;
  std::thread producer([&] {
    produced = produce(pipe.write.get());
    pipe.write.Reset();
  });
  const Result<json::object> reply = co_await remote.client->Upload(
      ArchiveTarget(remote, destination, {{"item", item}}), pipe.read.get());
  pipe.read.Reset();
  producer.join();
  // A broken pipe only means that the upload failed first.
  if (!produced && (reply || produced.error().kind != ErrorKind::kUnavailable)) co_return produced;
  if (!reply) co_return reply.error();
  ReportSkipped(IntAt(*reply, "entries_skipped"), StringsAt(*reply, "skipped"));
  co_return Ok();
}

// `consume` gets whole blocks. If the reply is cut off, the text after the last says why.
Async<> DownloadTar(Remote remote, std::string source, Consume consume) {
  std::string rest;
  bool began = false;
  Result<> consumed;
  const Consume split = [&](std::string_view piece) {
    began = true;
    rest += piece;
    const size_t whole = rest.size() / tar::kBlockBytes * tar::kBlockBytes;
    consumed = consume(std::string_view(rest).substr(0, whole));
    rest.erase(0, whole);
    return consumed;
  };
  const Result<> received =
      co_await remote.client->Download(ArchiveTarget(remote, source, {}), split);
  if (!consumed || !began || (received && rest.empty())) co_return received;
  std::string why = received ? "the archive is cut short" : received.error().message;
  if (rest.ends_with('\n')) why = Printable(Trim(rest));
  co_return MakeError(ErrorKind::kUnavailable, "the copy is incomplete: ", why);
}

// Splits SRC:DST. With no colon, the destination is the user's home.
std::pair<std::string, std::string> SplitCopy(const std::string& copy) {
  const size_t colon = copy.rfind(':');
  if (colon == std::string::npos) return {copy, "~/"};
  return {copy.substr(0, colon), copy.substr(colon + 1)};
}

}  // namespace

std::optional<std::pair<std::string, std::string>> SplitRemote(const std::string& text) {
  const size_t colon = text.find(':');
  if (colon == std::string::npos || text.starts_with('/') || text.starts_with('.'))
    return std::nullopt;
  return std::pair(text.substr(0, colon), text.substr(colon + 1));
}

Async<> CopyIn(Remote remote, std::string source, std::string destination) {
  if (destination.empty()) destination = "~/";
  if (source == kStandardStream) {
    if (isatty(STDIN_FILENO) != 0)
      co_return MakeError(ErrorKind::kInvalid, "- reads a tar archive, and stdin is a terminal");
    co_return co_await UploadTar(remote, destination, std::string(tar::kContents), [](int output) {
      return Pour({STDIN_FILENO, output}, output, true);
    });
  }
  CO_TRY_ASSIGN(const tar::Location local, LocateSource(source));
  const std::string item = tar::ItemName(source);
  co_return co_await UploadTar(remote, destination, item,
                               [&](int output) { return PackLocal(local, item, output); });
}

Async<> CopyOut(Remote remote, std::string source, std::string destination) {
  if (source.empty()) source = "~";
  if (destination == kStandardStream) {
    if (isatty(STDOUT_FILENO) != 0)
      co_return MakeError(ErrorKind::kInvalid, "- writes a tar archive, and stdout is a terminal");
    co_return co_await DownloadTar(
        remote, source, [](std::string_view piece) { return WriteAll(STDOUT_FILENO, piece); });
  }
  CO_TRY_ASSIGN(Pipe pipe, MakePipe());
  Result<tar::Unpacked> unpacked;
  std::thread unpacker([&] {
    unpacked = tar::Unpack(pipe.read.get(), destination, {.item = tar::ItemName(source)});
    pipe.read.Reset();
  });
  Result<> passed_on;
  const Result<> received = co_await DownloadTar(remote, source, [&](std::string_view piece) {
    return passed_on = WriteAll(pipe.write.get(), piece);
  });
  pipe.write.Reset();
  unpacker.join();
  if (!received && (passed_on || unpacked)) co_return received;
  if (!unpacked) co_return unpacked.error();
  ReportSkipped(unpacked->skipped, unpacked->skipped_names);
  co_return Ok();
}

Result<> CheckCopies(const std::vector<std::string>& copies) {
  for (const std::string& copy : copies) {
    if (const auto source = LocateSource(SplitCopy(copy).first); !source)
      return source.error().In("--copy");
  }
  return Ok();
}

Async<> CopyAllIn(Remote remote, std::vector<std::string> copies) {
  for (const std::string& copy : copies) {
    const auto [source, destination] = SplitCopy(copy);
    CO_TRY(co_await CopyIn(remote, source == kStandardStream ? "./-" : source, destination));
  }
  co_return Ok();
}

}  // namespace space::cli
