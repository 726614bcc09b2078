#include "server/host_metrics.h"

#include "api/monitoring/audit_log.h"

namespace space::server {

void AddHostMetrics(api::Metrics* metrics, const api::Services& services) {
  const sandbox::Sandboxes* sandboxes = services.sandboxes;
  const host::VmHost* worker = services.worker;
  const api::AuditLog* audit = services.audit;
  const sandbox::Capacity capacity = sandboxes->options().capacity;
  const auto gauge = [metrics](const char* name, const char* help, auto read) {
    metrics->AddGauge(name, help, [read] { return static_cast<double>(read()); });
  };
  gauge("space_sandboxes", "Sandboxes of this host, in any state",
        [sandboxes] { return sandboxes->Count(); });
  gauge("space_sandboxes_awake", "VMs that hold capacity",
        [sandboxes] { return sandboxes->Used().sandboxes; });
  gauge("space_sandboxes_capacity", "limits.sandboxes", [capacity] { return capacity.sandboxes; });
  gauge("space_guest_memory_bytes", "Memory that those VMs were given",
        [sandboxes] { return uint64_t{kMiB} * sandboxes->Used().memory_mib; });
  gauge("space_guest_memory_capacity_bytes", "limits.memory_mib",
        [capacity] { return uint64_t{kMiB} * capacity.memory_mib; });
  gauge("space_admission_queued", "Requests that wait for room",
        [sandboxes] { return sandboxes->Queued(); });
  gauge("space_pool_ready", "Warm VMs in the default pool",
        [worker] { return worker->Status().pool_ready; });
  gauge("space_pool_size", "pool.size", [worker] { return worker->Status().pool_size; });
  gauge("space_audit_waiting", "Audit entries that are not stored yet",
        [audit] { return audit->waiting(); });
  metrics->AddCounter("space_audit_unstored_total", "Audit entries that went to the log instead",
                      [audit] { return static_cast<double>(audit->unstored()); });
}

}  // namespace space::server
