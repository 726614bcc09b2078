#include "guest/tree_watch.h"

#include <sys/epoll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "base/files.h"
#include "guest/open_file.h"

namespace space::guest {
namespace {

using Kind = wire::FileEventKind;

constexpr size_t kMaxDirectories = 16'384;
constexpr uint32_t kEvents =
    IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_EXCL_UNLINK;

Kind KindOf(uint32_t mask) {
  if ((mask & (IN_CREATE | IN_MOVED_TO)) != 0) return Kind::kCreated;
  if ((mask & (IN_DELETE | IN_DELETE_SELF)) != 0) return Kind::kRemoved;
  if ((mask & IN_MOVED_FROM) != 0) return Kind::kRenamed;
  return (mask & IN_ATTRIB) != 0 ? Kind::kChmod : Kind::kModified;
}

}  // namespace

Result<std::shared_ptr<TreeWatch>> TreeWatch::Create(Options options) {
  auto watch = std::make_shared<TreeWatch>();
  watch->options_ = std::move(options);
  TRY_ASSIGN(watch->inotify_, OwnFd(inotify_init1(IN_CLOEXEC | IN_NONBLOCK), "starting a watch"));
  const ActAs acting(watch->options_.user);
  TRY(watch->Add(watch->options_.root));
  TRY(watch->AddPending(kNever));
  return watch;
}

void TreeWatch::Start(EventLoop* loop, std::function<void(wire::FileEvent)> event,
                      std::function<void()> lost) {
  loop_ = loop;
  event_ = std::move(event);
  lost_ = std::move(lost);
  watch_ = loop->Watch(inotify_.get(), EPOLLIN, [this] { Drain(); });
}

Result<> TreeWatch::Add(const std::string& path) {
  const int descriptor = inotify_add_watch(inotify_.get(), path.c_str(), kEvents);
  if (paths_.size() >= kMaxDirectories || (descriptor < 0 && errno == ENOSPC)) {
    return MakeError(ErrorKind::kExhausted, "too many directories to watch under ",
                     Quote(options_.root));
  }
  if (descriptor < 0) return SystemError("watching ", Quote(path));
  paths_[descriptor] = path;
  if (!options_.recursive) return Ok();

  std::error_code error;
  for (std::filesystem::directory_iterator at(path, error), end; !error && at != end;
       at.increment(error)) {
    const std::string child = at->path();
    // Report a new directory's entries, which may have been made before it was watched.
    if (event_ && !BaseName(child).starts_with(kUploadPrefix)) event_({Kind::kCreated, child});
    std::error_code ignored;
    if (at->is_symlink(ignored) || !at->is_directory(ignored)) continue;
    if (options_.skip && options_.skip(child)) continue;
    pending_.push_back(child);
  }
  return Ok();
}

Result<> TreeWatch::AddPending(Deadline deadline) {
  for (; !pending_.empty() && !Passed(deadline); pending_.pop_front()) {
    if (auto added = Add(pending_.front()); !added && added.error().kind == ErrorKind::kExhausted) {
      pending_.clear();
      return added;
    }
  }
  return Ok();
}

// A large tree can appear at once, by a rename. Other work goes on while it is walked.
void TreeWatch::WalkAWhile() {
  const ActAs acting(options_.user);
  if (!AddPending(After(20ms))) lost_();
  if (!pending_.empty()) walk_ = loop_->After(1ms, [this] { WalkAWhile(); });
}

void TreeWatch::Drain() {
  std::array<char, 16 * kKiB> buffer;
  const ssize_t count = read(inotify_.get(), buffer.data(), buffer.size());
  for (ssize_t at = 0; at < count;) {
    inotify_event header{};
    std::memcpy(&header, &buffer[at], sizeof(header));
    const char* name = buffer.data() + at + sizeof(header);
    Handle(header.wd, header.mask, std::string_view(name, strnlen(name, header.len)));
    at += static_cast<ssize_t>(sizeof(header) + header.len);
  }
}

void TreeWatch::Handle(int descriptor, uint32_t mask, std::string_view name) {
  if ((mask & IN_Q_OVERFLOW) != 0) lost_();
  if ((mask & IN_IGNORED) != 0) paths_.erase(descriptor);
  const auto watched = paths_.find(descriptor);
  // What happens to a subdirectory itself is reported by its parent.
  if (watched == paths_.end() || (name.empty() && watched->second != options_.root)) return;

  // An upload's temporary file stays hidden: it shows as its target being created and written.
  const bool completes_upload = std::exchange(after_upload_, false) && (mask & IN_MOVED_TO) != 0;
  if (name.starts_with(kUploadPrefix)) {
    after_upload_ = (mask & IN_MOVED_FROM) != 0;
    return;
  }
  const std::string path = name.empty() ? watched->second : JoinPath(watched->second, name);
  const Kind kind = KindOf(mask);
  event_({kind, path});
  if (completes_upload) event_({Kind::kModified, path});

  if (!options_.recursive || (mask & IN_ISDIR) == 0) return;
  if (kind == Kind::kRenamed) {
    std::erase_if(paths_, [&](const auto& entry) {
      const bool moved = entry.second == path || entry.second.starts_with(path + '/');
      if (moved) inotify_rm_watch(inotify_.get(), entry.first);
      return moved;
    });
  } else if (kind == Kind::kCreated && !(options_.skip && options_.skip(path))) {
    pending_.push_back(path);
    if (pending_.size() == 1) WalkAWhile();
  }
}

}  // namespace space::guest
