#include "guest/file_service.h"

namespace space::guest {
namespace {

constexpr size_t kMaxWatches = 64;

}  // namespace

void FileService::AbandonFiles() {
  ++connection_;
  files_.clear();
}

Respond<std::shared_ptr<OpenFile>> FileService::KeepOpen(Respond<wire::OpenedFile> respond) {
  return [this, connection = connection_,
          respond = std::move(respond)](Result<std::shared_ptr<OpenFile>> file) {
    if (connection != connection_) return;
    if (!file) return respond(file.error());
    files_[++last_handle_] = *file;
    respond(wire::OpenedFile{last_handle_, (*file)->size(), (*file)->name()});
  };
}

template <typename T, typename Work>
void FileService::RunOnFile(uint64_t handle, Work work, Respond<T> respond) {
  const auto found = files_.find(handle);
  if (found == files_.end()) {
    return respond(
        MakeError(ErrorKind::kUnavailable, "the transfer was interrupted; start it again"));
  }
  workers_->Run<T>([file = found->second, work = std::move(work)] { return work(*file); },
                   std::move(respond));
}

void FileService::Serve(wire::OpenToRead request, Respond<wire::OpenedFile> respond) {
  RunAsUser(
      std::move(request),
      [](const wire::OpenToRead& resolved, const User&) { return OpenFile::ToRead(resolved.path); },
      KeepOpen(std::move(respond)));
}

void FileService::Serve(wire::OpenToWrite request, Respond<wire::OpenedFile> respond) {
  RunAsUser(std::move(request), &OpenFile::ToWrite, KeepOpen(std::move(respond)));
}

void FileService::Serve(wire::ReadChunk request, Respond<wire::FileData> respond) {
  RunOnFile(
      request.handle,
      [request](const OpenFile& file) { return file.Read(request.offset, request.length); },
      std::move(respond));
}

void FileService::Serve(wire::WriteChunk request, Respond<wire::Done> respond) {
  RunOnFile(
      request.handle,
      [offset = request.offset, data = std::move(request.data)](const OpenFile& file) {
        return file.Write(offset, data);
      },
      std::move(respond));
}

void FileService::Serve(wire::CloseFile request, Respond<wire::Done> respond) {
  RunOnFile(
      request.handle,
      [request](OpenFile& file) { return request.commit ? file.Commit() : file.Abandon(); },
      std::move(respond));
  files_.erase(request.handle);
}

void FileService::Serve(wire::StartWatch request, Respond<wire::Done> respond) {
  workers_->Run<std::shared_ptr<TreeWatch>>(
      [request]() -> Result<std::shared_ptr<TreeWatch>> {
        TRY_ASSIGN(User user, FindUser(request.user));
        user.privileged = request.privileged;
        return TreeWatch::Create({user, ResolvePath(user, request.path), request.recursive, {}});
      },
      [this, id = std::move(request.id),
       respond = std::move(respond)](Result<std::shared_ptr<TreeWatch>> tree) {
        if (!tree) return respond(tree.error());
        std::erase_if(watches_, [](const auto& entry) { return entry.second.IsAbandoned(); });
        if (watches_.size() >= kMaxWatches) {
          return respond(MakeError(ErrorKind::kExhausted, "the sandbox already has ", kMaxWatches,
                                   " watches; delete some of their sessions"));
        }
        watches_.try_emplace(id, loop_, std::move(*tree));
        respond(wire::Done{});
      });
}

void FileService::Serve(const wire::ReadFileEvents& request, Respond<wire::FileEvents> respond) {
  const auto found = watches_.find(request.id);
  if (found == watches_.end())
    return respond(MakeError(ErrorKind::kNotFound, "the watch has ended"));
  found->second.Read(request, std::move(respond));
}

void FileService::Serve(const wire::TakeFileEvents& request,
                        const Respond<wire::FileEvents>& respond) {
  const auto found = watches_.find(request.id);
  if (found == watches_.end())
    return respond(MakeError(ErrorKind::kNotFound, "the watch has ended"));
  respond(found->second.Take());
}

void FileService::Serve(const wire::StopWatch& request, const Respond<wire::Done>& respond) {
  watches_.erase(request.id);
  respond(wire::Done{});
}

void FileService::Serve(wire::TrackChanges request, Respond<wire::Tracking> respond) {
  if (!request.enabled) {
    tracker_.reset();
    return respond(wire::Tracking{});
  }
  workers_->Run<std::shared_ptr<ChangeTracker>>(
      [request = std::move(request)] { return ChangeTracker::Create(request); },
      [this, respond = std::move(respond)](Result<std::shared_ptr<ChangeTracker>> tracker) {
        if (!tracker) return respond(tracker.error());
        tracker_ = std::move(*tracker);
        tracker_->Start(loop_);
        respond(tracker_->tracking());
      });
}

void FileService::Serve(const wire::ListChanges& request, const Respond<wire::Changes>& respond) {
  respond(tracker_ ? tracker_->List(request) : wire::Changes{});
}

}  // namespace space::guest
