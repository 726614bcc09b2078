#include "tar/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>
#include <memory>

#include "base/files.h"
#include "tar/content.h"

namespace space::tar {
namespace {

constexpr size_t kPieceBytes = 128 * kKiB;
constexpr size_t kLargestKernelFile = 16 * kMiB;
constexpr int64_t kLatestOctalTime = 077777777777;

// libarchive cuts a sparse file's name short if it is both long and not ASCII.
bool CanHaveHoles(std::string_view name) {
  constexpr size_t kLongestShortName = 100;
  return name.size() <= kLongestShortName ||
         std::ranges::all_of(name, [](unsigned char c) { return c < 0x80; });
}

class Packer {
 public:
  explicit Packer(int output) : output_(output) {}
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  // Freeing a writer makes it write an end marker, which an incomplete archive must not get.
  ~Packer() { muted_ = true; }

  Result<> Write(const Location& root, const std::string& item) {
    TRY(Check(gnu_.get(), archive_write_set_format_gnutar(gnu_.get())));
    TRY(Check(pax_.get(), archive_write_set_format_pax_restricted(pax_.get())));
    for (archive* writer : {gnu_.get(), pax_.get()}) {
      TRY(Check(writer, archive_write_set_bytes_per_block(writer, 0)));
      TRY(Check(writer, archive_write_open(writer, this, nullptr, Collect, nullptr)));
    }
    TRY_ASSIGN(const struct stat status, root.Stat());
    if (!S_ISDIR(status.st_mode) && (item == kContents || !S_ISREG(status.st_mode))) {
      return MakeError(ErrorKind::kInvalid, Quote(root.path), " is not a ",
                       std::string_view(item == kContents ? "folder" : "file or a folder"));
    }
    TRY(Add({root.folder.get(), root.name, root.path, item, 0, root.is_proc_link}, status));
    TRY(Check(gnu_.get(), archive_write_close(gnu_.get())));
    return WriteAll(output_, unsent_);
  }

 private:
  struct Source {
    int folder;
    std::string name;  // In `folder`.
    std::string path;
    std::string archived_as;
    size_t depth;
    bool is_proc_link = false;

    Result<Fd> Open(int flags) const {
      // O_NONBLOCK: it may have become a FIFO by now.
      flags |= O_RDONLY | O_CLOEXEC | O_NONBLOCK | (is_proc_link ? 0 : O_NOFOLLOW);
      Fd opened(openat(folder, name.c_str(), flags));
      if (!opened) return SystemError("reading ", Quote(path));
      return opened;
    }
  };
  using Writer = std::unique_ptr<archive, decltype(&archive_write_free)>;

  static la_ssize_t Collect(archive* /*writer*/, void* packer, const void* data, size_t size) {
    Packer& self = *static_cast<Packer*>(packer);
    if (self.muted_) return static_cast<la_ssize_t>(size);
    self.unsent_.append(static_cast<const char*>(data), size);
    if (self.unsent_.size() >= kPieceBytes) {
      const size_t whole = self.unsent_.size() / kBlockBytes * kBlockBytes;
      self.sent_ = WriteAll(self.output_, std::string_view(self.unsent_).substr(0, whole));
      self.unsent_.erase(0, whole);
    }
    return self.sent_ ? static_cast<la_ssize_t>(size) : -1;
  }

  // A warning only says that a name was stored as its bytes.
  Result<> Check(archive* writer, int64_t returned) const {
    if (!sent_) return sent_;
    if (returned >= ARCHIVE_WARN) return Ok();
    const char* why = archive_error_string(writer);
    return MakeError(ErrorKind::kInternal, "writing the archive: ", Printable(why ? why : "?"));
  }

  Result<> Add(const Source& source, const struct stat& status) {
    if (S_ISSOCK(status.st_mode)) return Ok();
    archive_entry* const entry = archive_entry_clear(entry_.get());
    archive_entry_copy_pathname(entry, source.archived_as.c_str());
    archive_entry_set_mode(entry, status.st_mode);
    archive_entry_set_uid(entry, status.st_uid);
    archive_entry_set_gid(entry, status.st_gid);
    archive_entry_set_rdev(entry, status.st_rdev);
    archive_entry_set_mtime(entry, status.st_mtime, 0);
    archive_entry_set_size(entry, 0);
    if (S_ISREG(status.st_mode)) {
      if (status.st_nlink <= 1) return AddFile(source, status);
      const auto [first, is_first] =
          linked_.try_emplace({status.st_dev, status.st_ino}, source.archived_as);
      if (is_first) return AddFile(source, status);
      archive_entry_copy_hardlink(entry, first->second.c_str());
    } else if (S_ISLNK(status.st_mode)) {
      const ssize_t size = readlinkat(source.folder, source.name.c_str(), piece_.data(), PATH_MAX);
      TRY(CheckSystem(size, "reading ", Quote(source.path)));
      archive_entry_copy_symlink(entry, piece_.substr(0, size).c_str());
    }
    TRY_ASSIGN(archive* const writer, WriteHeader());
    TRY(Check(writer, archive_write_finish_entry(writer)));
    return S_ISDIR(status.st_mode) ? AddContents(source) : Ok();
  }

  // GNU headers are the default, because some tars warn of a pax name that is not UTF-8. Only pax
  // headers can describe holes and every time. Readers accept a mix of both.
  Result<archive*> WriteHeader() {
    const int64_t time = archive_entry_mtime(entry_.get());
    const bool is_plain =
        archive_entry_sparse_count(entry_.get()) == 0 && time >= 0 && time <= kLatestOctalTime;
    archive* const writer = is_plain ? gnu_.get() : pax_.get();
    TRY(Check(writer, archive_write_header(writer, entry_.get())));
    return writer;
  }

  Result<> AddContents(const Source& source) {
    if (source.depth >= kMaxDepth) {
      return MakeError(ErrorKind::kTooLarge, "folders nest more than ", kMaxDepth, " deep in ",
                       Quote(source.path));
    }
    TRY_ASSIGN(const Fd folder, source.Open(O_DIRECTORY));
    TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(source.path));
    for (const std::string& name : names) {
      const Source child{folder.get(), name, JoinPath(source.path, name),
                         JoinPath(source.archived_as, name), source.depth + 1};
      if (struct stat status{};
          fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
        TRY(Add(child, status));
      } else if (errno != ENOENT) {  // Otherwise it was removed just now.
        return SystemError("reading ", Quote(child.path));
      }
    }
    return Ok();
  }

  // Uses sendfile, which saves three memory copies: most of the cost in an emulated guest. Returns
  // how much it sent, which may be less than `count`, or 0.
  Result<ssize_t> SendDirectly(int file, off_t at, size_t count) {
    if (count % kBlockBytes != 0 || unsent_.size() % kBlockBytes != 0 ||
        FileSize(file).value_or(0) < at + count) {
      return 0;
    }
    TRY(WriteAll(output_, unsent_));
    unsent_.clear();
    return std::max<ssize_t>(sendfile(output_, file, &at, count), 0);
  }

  Result<> AddFile(const Source& source, const struct stat& status) {
    TRY_ASSIGN(const Fd file, source.Open(0));
    // Files in /proc and /sys claim to hold nothing, or one page. Only reading them tells.
    if (source.depth == 0 && (status.st_size == 0 || status.st_size == 4 * kKiB)) {
      TRY_ASSIGN(const std::string content, ReadAll(file.get(), kLargestKernelFile));
      archive_entry_set_size(entry_.get(), std::ssize(content));
      TRY_ASSIGN(archive* const writer, WriteHeader());
      TRY(Check(writer, archive_write_data(writer, content.data(), content.size())));
      return Check(writer, archive_write_finish_entry(writer));
    }
    archive_entry_set_size(entry_.get(), status.st_size);
    const std::vector<Extent> extents = CanHaveHoles(source.archived_as)
                                            ? FindData(file.get(), status)
                                            : std::vector<Extent>{{0, status.st_size}};
    if (extents.front().end - extents.front().start < status.st_size) {
      for (const Extent& data : extents)
        archive_entry_sparse_add_entry(entry_.get(), data.start, data.end - data.start);
    }
    TRY_ASSIGN(archive* const writer, WriteHeader());
    off_t at = 0;
    for (const Extent& data : extents) {
      while (at < data.end) {
        // libarchive counts bytes, so it must also be given dummy ones for a hole and for what
        // sendfile sent. The first piece goes through it, because it writes the list of holes then.
        const bool is_hole = at < data.start;
        ssize_t count = std::min<off_t>((is_hole ? data.start : data.end) - at, kPieceBytes);
        if (!is_hole) {
          TRY_ASSIGN(const ssize_t sent, at > 0 ? SendDirectly(file.get(), at, count) : 0);
          muted_ = sent > 0;
          count = muted_ ? sent : pread(file.get(), piece_.data(), count, at);
        }
        if (count < 0) return SystemError("reading ", Quote(source.path));
        if (count == 0)
          return MakeError(ErrorKind::kConflict, Quote(source.path), " shrank while it was read");
        TRY(Check(writer, archive_write_data(writer, piece_.data(), count)));
        muted_ = false;
        at += count;
      }
    }
    return Check(writer, archive_write_finish_entry(writer));
  }

  int output_;
  bool muted_ = false;  // While set, the writers' output is dropped.
  Result<> sent_;
  std::string unsent_;
  std::string piece_ = std::string(kPieceBytes, '\0');
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;  // Each inode's first name.
  std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry_{archive_entry_new(),
                                                                       archive_entry_free};
  Writer gnu_{archive_write_new(), archive_write_free};
  Writer pax_{archive_write_new(), archive_write_free};
};

}  // namespace

std::string ItemName(std::string_view path) {
  std::string name = BaseName(path);
  const bool is_home = path == "~" || path == "~/";
  return name.empty() || name == ".." || is_home ? std::string(kContents) : name;
}

Result<> Pack(const Location& source, const std::string& item, int output) {
  return Packer(output).Write(source, item);
}

}  // namespace space::tar
