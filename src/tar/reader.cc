#include "tar/reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/fd.h"
#include "base/units.h"
#include "tar/format.h"

namespace space::tar {
namespace {

// libarchive keeps an entry's whole header in memory, including a list of holes of any length.
constexpr size_t kLargestHeader = 8 * kMiB;

// Normalises a name, and refuses "..". As in tar, an absolute name becomes a relative one.
Result<std::string> Confine(const char* name) {
  if (name == nullptr) return MakeError(ErrorKind::kInvalid, "the archive has a nameless entry");
  std::string path;
  size_t depth = 0;
  for (const std::string_view part : Split(std::string_view(name).substr(0, PATH_MAX + 1), '/')) {
    if (part == "..") {
      return MakeError(ErrorKind::kInvalid, "the archive's ", Quote(name),
                       " could lead out of the destination");
    }
    if (part.empty() || part == ".") continue;
    if (depth++ > 0) path += '/';
    path += part;
  }
  if (depth <= kMaxDepth + 1 && std::string_view(name).size() <= PATH_MAX) return path;
  return MakeError(ErrorKind::kTooLarge, "the archive's ", Quote(name), " is too long or too deep");
}

Result<Entry> Describe(archive_entry* header) {
  Entry entry{.mode = archive_entry_perm(header) & 0777,
              .modified = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)},
              .size = archive_entry_size(header)};
  TRY_ASSIGN(entry.path, Confine(archive_entry_pathname(header)));
  const mode_t type = archive_entry_filetype(header);
  if (const char* first = archive_entry_hardlink(header)) {
    entry.type = Entry::Type::kHardLink;
    TRY_ASSIGN(entry.target, Confine(first));
  } else if (const char* target = archive_entry_symlink(header); type == AE_IFLNK && target) {
    entry.type = Entry::Type::kSymlink;
    entry.target = target;
  } else if (type == AE_IFREG || type == AE_IFDIR) {
    entry.type = type == AE_IFREG ? Entry::Type::kFile : Entry::Type::kFolder;
  }
  return entry;
}

Result<> WriteZeros(int output, int64_t count) {
  const std::string zeros(std::min<int64_t>(count, 64 * kKiB), '\0');
  for (; count > 0; count -= std::ssize(zeros))
    TRY(WriteAll(output, std::string_view(zeros).substr(0, count)));
  return Ok();
}

}  // namespace

Reader::Reader(int input)
    : input_(input), buffer_(256 * kKiB, '\0'), archive_(archive_read_new(), archive_read_free) {}

Result<size_t> Reader::Fill() {
  const ssize_t count = TEMP_FAILURE_RETRY(read(input_, buffer_.data(), buffer_.size()));
  TRY(CheckSystem(count, "reading the archive"));
  if (!allowance_) return count;
  if (std::cmp_greater(count, *allowance_))
    return MakeError(ErrorKind::kTooLarge, "the archive has too much between two files");
  *allowance_ -= count;
  return count;
}

// libarchive would take the end of the input between two entries for the end of the archive.
ssize_t Reader::Supply(archive* /*reader*/, void* self, const void** data) {
  Reader& reader = *static_cast<Reader*>(self);
  *data = reader.buffer_.data();
  const Result<size_t> count = reader.Fill();
  if (count && *count > 0) return static_cast<ssize_t>(*count);
  reader.input_error_ =
      count ? MakeError(ErrorKind::kInvalid, "the archive is cut short, or is not a tar archive")
            : count.error();
  return -1;
}

Error Reader::Failure() const {
  if (input_error_) return *input_error_;
  const char* why = archive_error_string(archive_.get());
  return MakeError(ErrorKind::kInvalid, "reading the tar archive: ", Printable(why ? why : "?"));
}

Result<std::optional<Entry>> Reader::Next() {
  allowance_ = kLargestHeader;
  if (!std::exchange(opened_, true) &&
      (archive_read_support_format_tar(archive_.get()) != ARCHIVE_OK ||
       archive_read_open(archive_.get(), this, nullptr, Supply, nullptr) != ARCHIVE_OK)) {
    return Failure();
  }
  archive_entry* header = nullptr;
  const int outcome = archive_read_next_header(archive_.get(), &header);
  // ARCHIVE_WARN: the name is not in the locale's encoding. libarchive still gives its bytes.
  if (outcome == ARCHIVE_OK || outcome == ARCHIVE_WARN) {
    TRY_ASSIGN(Entry entry, Describe(header));
    return std::optional(std::move(entry));
  }
  if (outcome != ARCHIVE_EOF || input_error_) return Failure();
  for (;;) {
    TRY_ASSIGN(const size_t padding, Fill());
    if (padding == 0) return std::optional<Entry>();
  }
}

Result<> Reader::CopyTo(const Entry& entry, int output, bool is_regular) {
  allowance_.reset();
  const auto in_entry = [&](const Result<>& written) {
    return written ? written : written.error().In(Quote(entry.path));
  };
  int64_t end = 0;  // Of what is written.
  for (;;) {
    const void* data = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int outcome = archive_read_data_block(archive_.get(), &data, &size, &offset);
    if (outcome == ARCHIVE_EOF) break;
    if (outcome != ARCHIVE_OK) return Failure();
    if (size == 0) continue;
    if (offset < end || offset > entry.size || std::cmp_greater(size, entry.size - offset))
      return MakeError(ErrorKind::kInvalid, "the archive's ", Quote(entry.path), " is damaged");
    const std::string_view piece(static_cast<const char*>(data), size);
    if (!is_regular) TRY(in_entry(WriteZeros(output, offset - end)));
    TRY(in_entry(is_regular ? WriteAllAt(output, piece, offset) : WriteAll(output, piece)));
    end = offset + std::ssize(piece);
  }
  if (end >= entry.size) return Ok();
  return in_entry(is_regular ? CheckSystem(ftruncate(output, entry.size), "writing")
                             : WriteZeros(output, entry.size - end));
}

}  // namespace space::tar
