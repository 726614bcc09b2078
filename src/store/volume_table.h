// The volumes of every organisation. Workers that change one are serialised by its row.
#pragma once

#include "model/records.h"
#include "store/table_base.h"

namespace space::store {

struct VolumeAttachment {
  SandboxId sandbox;
  SandboxState state = SandboxState::kRunning;
  std::string worker;
  VolumeMount mount;
};

class VolumeTable : public TableBase {
 public:
  // Of every guard here: the volume, or where it is attached, is not as it was read.
  static constexpr Reason kChanged{"volume_changed"};

  using TableBase::TableBase;

  Async<std::optional<Volume>> Find(OrgId org, std::string name_or_id);
  // In any organisation.
  Async<std::optional<Volume>> Locate(VolumeId id);
  // In the order of names.
  Async<std::vector<Volume>> List(OrgId org, std::string after, size_t limit);
  // Those that it owns, or that its sandboxes have.
  Async<std::vector<Volume>> OfWorker(std::string worker);
  // Of one volume, or with none of all the organisation's.
  Async<std::vector<VolumeAttachment>> Attachments(OrgId org, VolumeId volume = {});

  // For the transaction that stores a sandbox: a volume has one writer, or any number of readers.
  static void AddAttaching(const OrgId& org, std::vector<VolumeMount> mounts,
                           std::vector<db::Statement>* statements);

  // The next three survive a power cut. A name that is taken is kConflict.
  Async<> Add(Volume volume);
  // Only if its owner and generation are still those of `before`. No worker becomes its owner while
  // another has a sandbox with it, unless that is a reader and the volume needs repair.
  Async<> Replace(Volume before, Volume next);
  // Only if no sandbox has it.
  Async<> Remove(Volume volume);
  // Takes those of workers that are gone back to their manifests, and returns their ids.
  Async<std::vector<VolumeId>> ReleaseAbandoned();
};

}  // namespace space::store
