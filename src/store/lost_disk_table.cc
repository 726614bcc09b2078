#include "store/lost_disk_table.h"

#include "db/table.h"
#include "store/checkpoint_table.h"

namespace space::store {

db::Statement LostDiskTable::Insert(const VmId& vm, const SandboxId& sandbox, Timestamp time) {
  return {
      "INSERT INTO lost_disks SELECT $1, id, org_id, $3, manifest FROM sandboxes WHERE id = $2 "
      "ON CONFLICT DO NOTHING",
      {vm.str(), sandbox.str(), ToMicros(time)}};
}

// One statement reads both tables, so that a disk which is moving between them is not missed.
Async<std::vector<DiskOwner>> LostDiskTable::OwnersOf(std::set<VmId> vms, std::string worker) {
  if (vms.empty()) co_return std::vector<DiskOwner>();
  db::Statement select{.parameters = {std::move(worker)}, .timeout = 1min};
  std::vector<std::string> places;
  for (const VmId& vm : vms) places.push_back(select.Bind(vm.str()));
  const std::string among = StrCat("vm_id IN (", Join(places, ", "), ')');
  select.sql = StrCat("SELECT vm_id, org_id, id FROM sandboxes WHERE owner <> $1 AND ", among,
                      " UNION SELECT vm_id, org_id, sandbox_id FROM lost_disks WHERE ", among);
  co_return co_await db::All<DiskOwner>(database_->Transact({std::move(select)}));
}

Async<std::optional<LostDisk>> LostDiskTable::Find(VmId vm) {
  return db::First<LostDisk>(
      database_->Run("SELECT lost_at, manifest FROM lost_disks WHERE vm_id = $1", {vm.str()}));
}

Async<> LostDiskTable::Replace(VmId vm, Checkpoint checkpoint) {
  return db::Done(database_->Transact({CheckpointTable::Insert(checkpoint),
                                       {"DELETE FROM lost_disks WHERE vm_id = $1", {vm.str()}}}));
}

}  // namespace space::store
