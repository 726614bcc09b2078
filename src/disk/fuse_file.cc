#include "disk/fuse_file.h"

#include <linux/fuse.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

namespace space::disk {
namespace {

constexpr size_t kMostBytes = kMiB;  // For one read or write.
constexpr size_t kRequestBytes = kMostBytes + kPageBytes;
constexpr size_t kBody = sizeof(fuse_in_header);

template <typename T>
T StructAt(std::string_view request, size_t offset) {
  T fields{};
  request.copy(reinterpret_cast<char*>(&fields), sizeof(fields), offset);
  return fields;
}

template <typename T>
std::string_view AsBytes(const T& fields) {
  return {reinterpret_cast<const char*>(&fields), sizeof(fields)};
}

// Both VMMs tell a full host disk apart from other failures.
int ErrnoOf(const Result<>& outcome) {
  return outcome ? 0 : outcome.error().kind == ErrorKind::kNoSpace ? ENOSPC : EIO;
}

}  // namespace

FuseFile::FuseFile(Fd device, TrackedDisk* disk)
    : device_(std::move(device)),
      disk_(disk),
      request_(new char[kRequestBytes]),
      read_(new char[kMostBytes]) {}

Result<> FuseFile::ServeOne() {
  const ssize_t count = read(device_.get(), request_.get(), kRequestBytes);
  if (count < 0 && errno == EAGAIN) return Ok();
  if (count < 0 && errno == ENODEV) {
    device_.Reset();
    return Ok();
  }
  TRY(CheckSystem(count, "reading the VMM's request"));
  const std::string_view request(request_.get(), count);
  if (Lacks(request).empty()) {
    Answer(request);
  } else {
    waiting_.push_back({std::string(request)});
  }
  return Ok();
}

void FuseFile::ServeWaiting() {
  std::erase_if(waiting_, [this](const Waiting& each) {
    const bool ready = Lacks(each.request).empty();
    if (ready) Answer(each.request);
    return ready;
  });
}

std::vector<Extent> FuseFile::TakeWanted(bool all) {
  std::vector<Extent> wanted;
  for (Waiting& each : waiting_) {
    const Ranges lacks =
        std::exchange(each.reported, true) && !all ? Ranges() : Lacks(each.request);
    // One range for each request, so that they fit in a message.
    if (lacks.empty()) continue;
    const uint64_t start = lacks.front().offset;
    wanted.push_back({start, lacks.back().offset + lacks.back().length - start, start});
  }
  return wanted;
}

Ranges FuseFile::Lacks(std::string_view request) const {
  const uint32_t opcode = StructAt<fuse_in_header>(request, 0).opcode;
  if (opcode != FUSE_READ && opcode != FUSE_WRITE) return {};
  const auto asked = StructAt<fuse_read_in>(request, kBody);  // A write starts in the same way.
  return disk_->Lacks(asked.offset, asked.size, opcode == FUSE_WRITE);
}

void FuseFile::Answer(std::string_view request) {
  const auto header = StructAt<fuse_in_header>(request, 0);
  const uint64_t id = header.unique;
  switch (header.opcode) {
    case FUSE_INIT:
      return Reply(id, 0,
                   AsBytes(fuse_init_out{.major = FUSE_KERNEL_VERSION,
                                         .minor = FUSE_KERNEL_MINOR_VERSION,
                                         .flags = FUSE_BIG_WRITES | FUSE_MAX_PAGES,
                                         .max_write = kMostBytes,
                                         .max_pages = kMostBytes / kPageBytes}));
    case FUSE_GETATTR:
      return Reply(id, 0,
                   AsBytes(fuse_attr_out{.attr_valid = INT32_MAX,
                                         .attr = {.ino = FUSE_ROOT_ID,
                                                  .size = disk_->size(),
                                                  .mode = S_IFREG | 0666,
                                                  .nlink = 1}}));
    // Without NOFLUSH, a close in the server or the launcher would wait for this process.
    case FUSE_OPEN:
      return Reply(id, 0, AsBytes(fuse_open_out{.open_flags = FOPEN_DIRECT_IO | FOPEN_NOFLUSH}));
    case FUSE_READ: {
      const auto asked = StructAt<fuse_read_in>(request, kBody);
      const uint64_t start = std::min(asked.offset, disk_->size());
      const size_t count = std::min<uint64_t>({asked.size, kMostBytes, disk_->size() - start});
      return Reply(id, ErrnoOf(disk_->Read(start, {read_.get(), count})), {read_.get(), count});
    }
    case FUSE_WRITE: {
      const auto asked = StructAt<fuse_write_in>(request, kBody);
      const Result<> written = disk_->Write(asked.offset, request.substr(kBody + sizeof(asked)));
      return Reply(id, ErrnoOf(written), AsBytes(fuse_write_out{.size = asked.size}));
    }
    case FUSE_FSYNC: return Reply(id, ErrnoOf(disk_->Flush()));
    case FUSE_RELEASE: return Reply(id, 0);
    // The kernel then does without that kind of request, or refuses the VMM's call.
    default: return Reply(id, ENOSYS);
  }
}

// It fails only for a request that needs no reply, or once the VMM has gone.
void FuseFile::Reply(uint64_t request, int error, std::string_view body) const {
  if (error != 0) body = {};
  fuse_out_header header{static_cast<uint32_t>(sizeof(header) + body.size()), -error, request};
  const std::array<iovec, 2> parts = {
      {{&header, sizeof(header)}, {const_cast<char*>(body.data()), body.size()}}};
  std::ignore = writev(device_.get(), parts.data(), parts.size());
}

}  // namespace space::disk
