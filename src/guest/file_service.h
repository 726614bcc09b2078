// Serves the file and watch requests, doing what can block on worker threads.
#pragma once

#include <map>
#include <memory>

#include "guest/change_tracker.h"
#include "guest/file_ops.h"
#include "guest/file_watch.h"
#include "guest/open_file.h"
#include "guest/workers.h"
#include "wire/transfer_messages.h"

namespace space::guest {

class FileService {
 public:
  FileService(EventLoop* loop, Workers* workers) : loop_(loop), workers_(workers) {}

  // The host started a new connection.
  void AbandonFiles();
  bool HasWatch(const std::string& id) const { return watches_.contains(id); }

  // Any request that file_ops.h performs.
  template <typename Request>
  void Serve(Request request, Respond<typename Request::Reply> respond) {
    RunAsUser<typename Request::Reply>(
        std::move(request), [](const Request& resolved, const User&) { return Perform(resolved); },
        std::move(respond));
  }

  void Serve(wire::OpenToRead request, Respond<wire::OpenedFile> respond);
  void Serve(wire::OpenToWrite request, Respond<wire::OpenedFile> respond);
  void Serve(wire::ReadChunk request, Respond<wire::FileData> respond);
  void Serve(wire::WriteChunk request, Respond<wire::Done> respond);
  void Serve(wire::CloseFile request, Respond<wire::Done> respond);
  void Serve(wire::CommitFile request, Respond<wire::Done> respond) {
    Serve(wire::CloseFile{request.handle, true}, std::move(respond));
  }
  void Serve(wire::WriteFiles request, Respond<wire::FilesWritten> respond) {
    workers_->Run<wire::FilesWritten>(
        [request = std::move(request)]() mutable {
          return OpenFile::WriteMany(std::move(request));
        },
        std::move(respond));
  }
  void Serve(wire::StartWatch request, Respond<wire::Done> respond);
  void Serve(const wire::ReadFileEvents& request, Respond<wire::FileEvents> respond);
  void Serve(const wire::TakeFileEvents& request, const Respond<wire::FileEvents>& respond);
  void Serve(const wire::StopWatch& request, const Respond<wire::Done>& respond);
  void Serve(wire::TrackChanges request, Respond<wire::Tracking> respond);
  void Serve(const wire::ListChanges& request, const Respond<wire::Changes>& respond);

 private:
  template <typename T, typename Request, typename Work>
  void RunAsUser(Request request, Work work, Respond<T> done) {
    workers_->Run<T>(
        [request = std::move(request), work]() mutable -> Result<T> {
          TRY_ASSIGN(User user, FindUser(request.user));
          if constexpr (requires { request.privileged; }) user.privileged = request.privileged;
          request.path = ResolvePath(user, request.path);
          if constexpr (requires { request.new_path; }) {
            request.new_path = ResolvePath(user, request.new_path);
          }
          const ActAs acting(user);
          return work(request, user);
        },
        std::move(done));
  }
  template <typename T, typename Work>
  void RunOnFile(uint64_t handle, Work work, Respond<T> respond);
  Respond<std::shared_ptr<OpenFile>> KeepOpen(Respond<wire::OpenedFile> respond);

  EventLoop* loop_;
  Workers* workers_;
  uint64_t last_handle_ = 0;
  uint64_t connection_ = 0;
  std::map<uint64_t, std::shared_ptr<OpenFile>> files_;
  std::map<std::string, FileWatch> watches_;
  std::shared_ptr<ChangeTracker> tracker_;
};

}  // namespace space::guest
