// What a process needs to be part of a cluster: the config's [cluster].
#pragma once

#include <algorithm>
#include <string>

#include "base/time.h"

namespace space::cluster {

// How often a lease is renewed. The search for lost workers runs as often, so a long lease delays
// only the takeover itself.
constexpr Duration RenewalInterval(Duration lease) { return std::min<Duration>(lease / 3, 5s); }

struct Settings {
  std::string database_url;  // Empty: libpq's PG* variables say.
  std::string bucket;        // s3://name/prefix
  std::string secrets_dir;   // As `space cluster init` fills it.
  std::string advertise;     // A worker's IP address, with a port unless that is the listener's.
  // It outlasts a managed database's failover of up to 120 s, with time to renew on both sides.
  Duration lease = 150s;
  // The default for rolling checkpoints, which a cluster needs because a worker's disk can be lost.
  Duration checkpoint_interval = 5min;
  // A stopping worker either drains, for at most `drain_timeout`, or leaves its sandboxes running
  // for the next process on its host, which must start within `restart_grace`.
  bool drains_on_stop = true;
  Duration drain_timeout = 10min;
  Duration restart_grace = 2min;
  Duration retention = 24h;    // Of what is in the bucket, once nothing needs it.
  uint64_t cache_mib = 10240;  // Of the chunks that a worker keeps on its disk.
  // A replica that is told to stop serves on for `stop_delay`, while load balancers learn of it,
  // and then gives the requests that are under way `stop_grace` to end.
  Duration stop_delay = 5s;
  Duration stop_grace = 20s;
};

}  // namespace space::cluster
