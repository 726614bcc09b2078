#include "guest/agent.h"

#include <unistd.h>

#include "base/files.h"
#include "guest/image_defaults.h"
#include "guest/machine.h"

namespace space::guest {
namespace {

Result<wire::Done> ToDone(const Result<>& result) {
  if (!result) return result.error();
  return wire::Done{};
}

}  // namespace

template <typename Reply>
void Agent::Answer(uint32_t call, const Result<Reply>& result) {
  std::string reply = wire::EncodeReply(call, result);
  if (held_) return held_->push_back(std::move(reply));
  port_.Send(std::move(reply));
}

void Agent::Answer(uint32_t call, const Result<wire::SocketFrame*>& result) {
  if (!result) return Answer<wire::SocketData>(call, result.error());
  if (*result == nullptr) return Answer<wire::SocketData>(call, wire::SocketData{});
  const std::string_view reply = (*result)->Close(call);
  if (held_) return held_->push_back(std::string(reply));
  port_.SendBorrowed(reply);
}

template <typename Request, typename Reply, typename Handler>
void Agent::On(Handler handler) {
  routes_[Request::kOp] = [this, handler](wire::FrameView frame) {
    Respond<Reply> respond = [this, call = frame.call,
                              connection = connection_](const Result<Reply>& result) {
      if (connection == connection_) Answer(call, result);
    };
    Result<Request> request = wire::Decode<Request>(frame.payload);
    if (!request) return respond(request.error());
    ApplyDefaults(image_, &*request);
    handler(std::move(*request), std::move(respond));
  };
}

template <typename Request, typename Handler>
void Agent::OnProcess(Handler handler) {
  On<Request>([this, handler](Request request, auto respond) {
    const Result<Process*> process = processes_.Find(request.id);
    if (!process) return respond(process.error());
    handler(**process, std::move(request), std::move(respond));
  });
}

template <typename... Requests, typename Service>
void Agent::Delegate(Service* service) {
  (On<Requests>([service](Requests request, auto respond) {
     service->Serve(std::move(request), std::move(respond));
   }),
   ...);
}

Agent::Agent(EventLoop* loop)
    : port_(
          loop, [this](wire::FrameView frame) { Dispatch(frame); },
          // A hang-up only detaches readers, and cancels no call, because it may be noticed after
          // the next connection's hello. A reader that is still there attaches on its next read.
          [this] {
            if (!held_) processes_.DetachReaders();
          }),
      workers_(loop),
      processes_(loop),
      files_(loop, &workers_),
      sockets_(loop) {
  AddMachineRoutes();
  AddProcessRoutes();
  Delegate<wire::Stat, wire::List, wire::MakeDirectory, wire::Remove, wire::Move, wire::MakeSymlink,
           wire::OpenToRead, wire::ReadChunk, wire::OpenToWrite, wire::WriteChunk, wire::CloseFile,
           wire::CommitFile, wire::WriteFiles, wire::StartWatch, wire::ReadFileEvents,
           wire::TakeFileEvents, wire::StopWatch, wire::TrackChanges, wire::ListChanges>(&files_);
  Delegate<wire::OpenSocket, wire::WriteSocket, wire::SendToSocket, wire::ShutdownSocket,
           wire::CloseSocket>(&sockets_);
  On<wire::ReadSocket, wire::SocketFrame*>([this](wire::ReadSocket request, auto respond) {
    sockets_.Serve(request, std::move(respond));
  });
  Delegate<wire::MountVolumes, wire::FlushVolume, wire::SetFileRights>(&volumes_);
}

void Agent::AddMachineRoutes() {
  On<wire::Hello>([this](const wire::Hello& hello, const auto& respond) {
    port_.DropUnsent();
    held_.reset();
    processes_.ForgetCalls();
    files_.AbandonFiles();
    sockets_.CloseAll();
    port_.Send(hello.nonce);
    respond(wire::Welcome{wire::kProtocolVersion});
  });
  On<wire::Configure>([this](wire::Configure image, const auto& respond) {
    image_ = std::move(image);
    processes_.SetEnvironment(image_.env);
    processes_.SetWorkdir(image_.workdir);
    respond(ToDone(MakeDirectories(image_.workdir, 0755)));
  });
  On<wire::Identify>([this](wire::Identify identity, const auto& respond) {
    AddTrustVariables(&identity);
    std::vector<std::string> layered = LayerEnvironment(image_, identity);
    // A user may have filled /run/space, which must not keep the sandbox from resuming.
    std::ignore = logins_.Publish(ForLogins(identity, layered));
    identity.env = std::move(layered);
    const bool renamed = std::exchange(machine_id_, identity.machine_id) != identity.machine_id;
    Result<> taken = Refresh(identity);
    if (taken && renamed) taken = names_.TakeName(identity);
    if (taken && has_startup_) taken = PublishEnvironment(identity);
    processes_.SetEnvironment(identity.env);
    if (!identity.resumed) processes_.ForgetFinished();
    respond(ToDone(taken));
  });
  On<wire::Freeze>([this](wire::Freeze, const auto& respond) {
    names_.Unmap();  // The commands that ran until now may have changed the files.
    const Result<> frozen = processes_.SetFrozen(true);
    respond(ToDone(frozen));
    if (frozen && !held_) held_.emplace();
  });
  On<wire::Thaw>([this](wire::Thaw request, const auto& respond) {
    CatchUpClock(request.time_micros);
    const Result<> thawed = processes_.SetFrozen(false);
    if (held_) {
      for (std::string& reply : *held_) port_.Send(std::move(reply));
      held_.reset();
    }
    respond(ToDone(thawed));
  });
  On<wire::GetStats>([](wire::GetStats, const auto& respond) { respond(ReadStats()); });
  On<wire::GetPresence>([this](const wire::GetPresence& request, const auto& respond) {
    using enum wire::Presence;
    const Process* process = processes_.Find(request.id).value_or(nullptr);
    const bool live = process != nullptr ? !process->info().exit : files_.HasWatch(request.id);
    respond(wire::PresenceReply{live ? kLive : process != nullptr ? kEnded : kGone});
  });
  On<wire::Sync>([this](wire::Sync, auto respond) {
    workers_.Run<wire::Done>(
        [] {
          sync();
          return wire::Done{};
        },
        std::move(respond));
  });
}

void Agent::AddProcessRoutes() {
  On<wire::Spawn>([this](wire::Spawn request, const auto& respond) {
    // Only a template's start command begins before its sandbox's variables are known, so only it
    // needs them in a file. Writing that file is a tenth of an emulated clone's start-up time.
    if (request.tag == wire::kStartupTag && !std::exchange(has_startup_, true))
      std::ignore = PublishEnvironment({.env = processes_.environment()});
    respond(processes_.Spawn(std::move(request)));
  });
  On<wire::StartArchiver>([this](const wire::StartArchiver& job, const auto& respond) {
    respond(processes_.Spawn({.id = job.id,
                              .argv = wire::ArchiverCommand("/proc/self/exe", job),
                              .cwd = "/",
                              .user = "root",
                              .open_stdin = true}));
  });
  On<wire::ListProcesses>(
      [this](const auto& request, const auto& respond) { respond(processes_.List(request)); });
  On<wire::FindProcess>(
      [this](const auto& request, const auto& respond) { respond(processes_.Find(request)); });
  OnProcess<wire::GetProcess>([](Process& process, const auto&, const auto& respond) {
    respond(wire::ProcessReply{process.info()});
  });
  OnProcess<wire::ReadOutput>([](Process& process, const auto& request, auto respond) {
    process.ReadOutput(request, std::move(respond));
  });
  OnProcess<wire::DetachReader>([](Process& process, const auto& request, const auto& respond) {
    process.NoteDelivered(request.delivered);
    process.DetachReader(request.reader);
    respond(wire::Done{});
  });
  OnProcess<wire::WriteInput>([this](Process& process, auto request, auto respond) {
    if (process.info().terminal) sockets_.NoteKeystroke();
    process.WriteInput(std::move(request), std::move(respond));
  });
  OnProcess<wire::CloseInput>([](Process& process, const auto&, const auto& respond) {
    process.CloseInput();
    respond(wire::Done{});
  });
  OnProcess<wire::Resize>([](Process& process, const auto& request, const auto& respond) {
    respond(ToDone(process.Resize(request.size)));
  });
  OnProcess<wire::Signal>([](Process& process, const auto& request, const auto& respond) {
    respond(ToDone(process.Signal(request.signal)));
  });
}

void Agent::Dispatch(wire::FrameView frame) {
  if (frame.type == wire::Hello::kOp) ++connection_;
  if (const auto route = routes_.find(frame.type); route != routes_.end()) {
    return route->second(frame);
  }
  wire::Frame reply = wire::ErrorReply(
      MakeError(ErrorKind::kUnsupported, "the sandbox's agent is too old for this request"));
  reply.call = frame.call;
  port_.Send(wire::EncodeFrame(reply));
}

}  // namespace space::guest
