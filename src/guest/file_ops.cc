#include "guest/file_ops.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "base/files.h"
#include "guest/attributes.h"
#include "guest/users.h"
#include "wire/codec.h"

namespace space::guest {
namespace {

wire::FileType TypeOf(mode_t mode) {
  if (S_ISREG(mode)) return wire::FileType::kFile;
  if (S_ISDIR(mode)) return wire::FileType::kDirectory;
  return S_ISLNK(mode) ? wire::FileType::kSymlink : wire::FileType::kOther;
}

Result<wire::FileEntry> Describe(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) < 0) return SystemError(Quote(path));
  constexpr int64_t kLatestSecond = 1'000'000'000'000;
  const int64_t seconds = std::clamp<int64_t>(status.st_mtim.tv_sec, 0, kLatestSecond);
  wire::FileEntry entry{.path = path,
                        .type = TypeOf(status.st_mode),
                        .size = static_cast<uint64_t>(status.st_size),
                        .mode = status.st_mode & 07777,
                        .modified_micros = seconds * 1'000'000 + status.st_mtim.tv_nsec / 1000,
                        .uid = status.st_uid,
                        .gid = status.st_gid,
                        .links = status.st_nlink};
  if (std::error_code ignored; entry.type == wire::FileType::kSymlink) {
    entry.symlink_target = std::filesystem::read_symlink(path, ignored);
  }
  return entry;
}

struct Name {
  std::string text;
  bool may_be_directory = false;
};

// Sorted.
Result<std::vector<Name>> ReadNames(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) return SystemError("listing ", Quote(path));
  std::vector<Name> names;
  for (;;) {
    errno = 0;
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr) break;
    if (const std::string_view name = entry->d_name; name != "." && name != "..")
      names.push_back({std::string(name), entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN});
  }
  if (errno != 0) return SystemError("listing ", Quote(path));
  std::ranges::sort(names, {}, &Name::text);
  return names;
}

class Inspector {
 public:
  wire::FileDetail DetailOf(const wire::FileEntry& entry) const {
    wire::FileDetail detail{.owner = users_(entry.uid),
                            .group = groups_(entry.gid),
                            .type = entry.type,
                            .mode = entry.mode,
                            .attributes = ReadAttributes(entry.path)};
    if (entry.type != wire::FileType::kSymlink) return detail;
    std::error_code error;
    detail.resolved_target = std::filesystem::canonical(entry.path, error);
    if (error) {
      detail.resolved_target = std::filesystem::path(ParentPath(entry.path)) / entry.symlink_target;
    } else if (const Result<wire::FileEntry> target = Describe(detail.resolved_target)) {
      detail.type = target->type;
      detail.mode = target->mode;
    }
    return detail;
  }

 private:
  AccountNames users_{ReadFile("/etc/passwd").value_or("")};
  AccountNames groups_{ReadFile("/etc/group").value_or("")};
};

class Walk {
 public:
  Walk(uint64_t skip, bool detailed) : skip_(skip) {
    if (detailed) inspector_.emplace();
  }

  Result<> Visit(const std::string& directory, uint32_t depth) {
    TRY_ASSIGN(const std::vector<Name> names, ReadNames(directory));
    for (bool searchable = false; const auto& [name, may_be_directory] : names) {
      if (listing_.more) break;
      // Each page passes over all earlier ones, so it must not stat their files. It does stat one
      // in each directory, because a directory that refuses that gave those pages nothing.
      if (searchable && skip_ > 0 && (depth <= 1 || !may_be_directory)) {
        --skip_;
        continue;
      }
      const Result<wire::FileEntry> entry = Describe(JoinPath(directory, name));
      if (!entry && entry.error().kind == ErrorKind::kNotFound) continue;  // Removed just now.
      if (!entry) return entry.error();
      searchable = true;
      Add(*entry);
      // A directory that the user cannot read is listed, without its contents.
      if (depth > 1 && entry->type == wire::FileType::kDirectory) {
        std::ignore = Visit(entry->path, depth - 1);
      }
    }
    return Ok();
  }

  wire::Listing Take() { return std::move(listing_); }

 private:
  void Add(const wire::FileEntry& entry) {
    if (skip_ > 0) {
      --skip_;
    } else if (listing_.entries.size() == wire::kMaxListEntries || text_bytes_ > kMiB) {
      listing_.more = true;
    } else {
      text_bytes_ += entry.path.size() + entry.symlink_target.size();
      listing_.entries.push_back(entry);
      if (inspector_) {
        listing_.details.push_back(inspector_->DetailOf(entry));
        text_bytes_ += wire::Encode(listing_.details.back()).size();
      }
    }
  }

  uint64_t skip_;
  std::optional<Inspector> inspector_;
  size_t text_bytes_ = 0;
  wire::Listing listing_;
};

}  // namespace

Result<wire::FileReply> Perform(const wire::Stat& request) {
  TRY_ASSIGN(wire::FileEntry entry, Describe(request.path));
  wire::FileReply reply{std::move(entry)};
  if (request.detailed) reply.detail = Inspector().DetailOf(reply.entry);
  return reply;
}

Result<wire::Listing> Perform(const wire::List& request) {
  Walk walk(request.skip, request.detailed);
  TRY(walk.Visit(request.path, request.depth));
  return walk.Take();
}

Result<wire::Done> Perform(const wire::MakeDirectory& request) {
  if (request.parents) {
    TRY(MakeDirectories(request.path, request.mode));
  } else if (mkdir(request.path.c_str(), request.mode) < 0) {
    return SystemError("making the directory ", Quote(request.path));
  }
  return wire::Done{};
}

Result<wire::Done> Perform(const wire::Remove& request) {
  if (request.recursive) {
    TRY(Describe(request.path));
    TRY(RemoveTree(request.path));
  } else if (std::remove(request.path.c_str()) < 0) {
    return SystemError("removing ", Quote(request.path));
  }
  return wire::Done{};
}

Result<wire::Done> Perform(const wire::Move& request) {
  if (request.parents) {
    TRY(Describe(request.path));
    TRY(MakeDirectories(ParentPath(request.new_path), 0755));
  }
  TRY(Rename(request.path, request.new_path));
  return wire::Done{};
}

Result<wire::Done> Perform(const wire::MakeSymlink& request) {
  if (symlink(request.target.c_str(), request.path.c_str()) < 0) {
    return SystemError("making the link ", Quote(request.path));
  }
  return wire::Done{};
}

}  // namespace space::guest
