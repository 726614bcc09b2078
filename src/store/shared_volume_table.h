// What a cluster needs of volumes beyond VolumeTable. Workers take turns on a volume's row.
#pragma once

#include "model/records.h"
#include "store/volume_table.h"

namespace space::store {

struct VolumeAttachment {
  SandboxId sandbox;
  SandboxState state = SandboxState::kRunning;
  std::string worker;
  VolumeMount mount;
};

class SharedVolumeTable {
 public:
  // The reason of every guard here: the volume, or where it is attached, is not as it was read.
  static constexpr std::string_view kChanged = "volume_changed";

  explicit SharedVolumeTable(db::Database* database) : database_(database) {}

  // Of one volume, or with none of all the organisation's.
  Async<std::vector<VolumeAttachment>> Attachments(OrgId org, VolumeId volume = {});
  // For the transaction that stores a sandbox: a volume has one writer, or any number of readers.
  static void AddAttaching(const OrgId& org, std::vector<VolumeMount> mounts,
                           std::vector<db::Statement>* statements);

  // Only if its owner and generation are still those of `before`. No worker becomes its owner while
  // another has a sandbox with it, unless that is a reader and the volume needs repair.
  Async<> Replace(Volume before, Volume next);
  // Only if no sandbox has it.
  Async<> Remove(Volume volume);
  // Takes those of workers that are gone back to their manifests, and returns their ids.
  Async<std::vector<VolumeId>> ReleaseAbandoned();

 private:
  db::Database* database_;
};

}  // namespace space::store
