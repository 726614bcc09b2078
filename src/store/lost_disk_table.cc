#include "store/lost_disk_table.h"

#include "store/checkpoint_table.h"

namespace space::store {

db::Statement LostDiskTable::Insert(const VmId& vm, const SandboxId& sandbox, Timestamp time) {
  return {
      "INSERT INTO lost_disks SELECT $1, id, org_id, $3 FROM sandboxes WHERE id = $2 "
      "ON CONFLICT DO NOTHING",
      {vm.str(), sandbox.str(), ToMicros(time)}};
}

// In one statement, so that a disk which is being given up is found on one side or the other.
Async<std::vector<DiskOwner>> LostDiskTable::OwnersOf(std::set<VmId> vms, std::string worker) {
  std::vector<DiskOwner> owners;
  if (vms.empty()) co_return owners;
  db::Statement select{.parameters = {std::move(worker)}, .timeout = 1min};
  std::vector<std::string> places;
  for (const VmId& vm : vms) {
    select.parameters.emplace_back(vm.str());
    places.push_back(StrCat('$', select.parameters.size()));
  }
  const std::string among = StrCat("vm_id IN (", Join(places, ", "), ')');
  select.sql = StrCat("SELECT vm_id, org_id, id FROM sandboxes WHERE owner <> $1 AND ", among,
                      " UNION SELECT vm_id, org_id, sandbox_id FROM lost_disks WHERE ", among);
  CO_TRY_ASSIGN(const db::Rows rows, co_await database_->Transact({std::move(select)}));
  for (const db::Row& row : rows) {
    db::Columns columns(row);
    owners.push_back({columns.As<VmId>(), columns.As<OrgId>(), columns.As<SandboxId>()});
  }
  co_return owners;
}

Async<std::optional<Timestamp>> LostDiskTable::LostAt(VmId vm) {
  CO_TRY_ASSIGN(
      const db::Rows rows,
      co_await database_->Run("SELECT lost_at FROM lost_disks WHERE vm_id = $1", {vm.str()}));
  co_return rows.empty() ? std::nullopt : std::optional(db::Columns(rows.front()).Time());
}

Async<> LostDiskTable::Replace(VmId vm, Checkpoint checkpoint) {
  CO_TRY(co_await database_->Transact({CheckpointTable::Insert(checkpoint),
                                       {"DELETE FROM lost_disks WHERE vm_id = $1", {vm.str()}}}));
  co_return Ok();
}

}  // namespace space::store
