// What the lifecycle asks of other workers. One machine has no Cluster: its pointer is null.
#pragma once

#include "model/volume_records.h"
#include "store/worker_table.h"

namespace space::sandbox {

// Workers' reports lag, so two full workers could pass a sandbox back and forth without this.
inline constexpr Duration kShortestStay = 5s;

class Cluster {
 public:
  virtual ~Cluster() = default;

  // The best other worker for a sandbox whose memory was saved on `machine`, if there is any.
  virtual Async<std::optional<store::Home>> FindHome(std::string machine, int64_t memory_mib) = 0;
  // Says that a sandbox now belongs to `home`, whose id is empty if no worker could take it.
  virtual void NoteDeparture(store::Home home) = 0;
  // Asks `worker` to call Volumes::Release.
  virtual Async<> AskToRelease(std::string worker, VolumeId volume) = 0;
};

}  // namespace space::sandbox
