// Routes each request from the host to the service that handles it.
#pragma once

#include <map>

#include "guest/file_service.h"
#include "guest/login_files.h"
#include "guest/name_files.h"
#include "guest/port.h"
#include "guest/process_table.h"
#include "guest/socket_table.h"
#include "guest/volume_service.h"

namespace space::guest {

class Agent {
 public:
  explicit Agent(EventLoop* loop);

  Result<> Init(bool use_vsock) {
    TRY(processes_.Init());
    return use_vsock ? port_.ListenOnVsock() : port_.OpenSerial();
  }

 private:
  template <typename Reply>
  void Answer(uint32_t call, const Result<Reply>& result);
  void Answer(uint32_t call, const Result<wire::SocketFrame*>& result);
  template <typename Request, typename Reply = typename Request::Reply, typename Handler>
  void On(Handler handler);
  template <typename Request, typename Handler>
  void OnProcess(Handler handler);
  template <typename... Requests, typename Service>
  void Delegate(Service* service);
  void AddMachineRoutes();
  void AddProcessRoutes();
  void Dispatch(wire::FrameView frame);

  Port port_;
  Workers workers_;
  ProcessTable processes_;
  FileService files_;
  SocketTable sockets_;
  VolumeService volumes_{&workers_};
  std::map<uint8_t, std::function<void(wire::FrameView)>> routes_;
  uint64_t connection_ = 0;
  std::optional<std::vector<std::string>> held_;  // Replies held from Freeze until Thaw.
  std::string machine_id_;
  NameFiles names_;
  LoginFiles logins_;
  bool has_startup_ = false;
  wire::Configure image_;
};

}  // namespace space::guest
