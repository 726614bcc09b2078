#pragma once

#include "cluster/lease.h"
#include "image/builds.h"
#include "worker/bucket.h"
#include "worker/other_workers.h"

namespace space::worker {

// The services of one worker, which server/run_host.cc owns.
struct Parts {
  Identity* identity = nullptr;
  cluster::Lease* lease = nullptr;
  OtherWorkers* others = nullptr;
  Bucket* bucket = nullptr;
  db::Database* database = nullptr;
  jail::Jails* jails = nullptr;
  egress::Gateways* gateways = nullptr;
  egress::Networks* networks = nullptr;
  host::VmHost* host = nullptr;
  sandbox::Sandboxes* sandboxes = nullptr;
  image::Builds* builds = nullptr;
};

}  // namespace space::worker
