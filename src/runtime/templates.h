// What a host keeps of templates: their images, their booted snapshots, and pools of warm VMs.
#pragma once

#include <set>

#include "base/fd.h"
#include "db/database.h"
#include "model/records.h"
#include "runtime/snapshots.h"

namespace space::runtime {

struct TemplateNeeds {
  std::set<std::string> bases;  // The ids of the booted snapshots that sandboxes depend on.
  std::set<std::string> roots;  // The built images that sandboxes can start from.
};

// The runtime asks this before it removes any template's files.
class TemplateUsers {
 public:
  virtual ~TemplateUsers() = default;
  // Returns what is in use. Not even a power cut can bring back a need for anything else.
  virtual Task<TemplateNeeds> Needs() = 0;
};

class TemplateStore {
 public:
  virtual ~TemplateStore() = default;

  // A build's root image is written into a new file, named by its hash, and then kept. It must be
  // among the TemplateNeeds before it is kept.
  virtual Result<Fd> NewRootFile() const = 0;
  virtual Async<std::string> NameRoot(const Fd* file, std::string owner) = 0;
  virtual Async<> KeepRoot(const Fd* file, std::string root) = 0;
  // In a cluster, uploads it, and adds a guard to the transaction that stores the need for it.
  virtual Async<> ShareRoot(std::string root, std::vector<db::Statement>* transaction) = 0;

  // Boots a template in a shape and takes its snapshot, unless there is one.
  virtual Async<> Prepare(std::string reference, BuiltImagePtr image, Shape shape,
                          std::function<bool()> wanted) = 0;
  // Removes the snapshots and images that nothing needs.
  virtual Async<> Trim() = 0;
};

// A shape, and a built-in template's name, a built image's digest or a snapshot's manifest.
using PoolKey = std::pair<std::string, Shape>;

// A template that may have pools.
struct PoolOrder {
  size_t floor = 0;  // The least size of its pool, in the shape of its key.
  std::string name;
  std::string owner;  // Empty if it is built in.
  BuiltImagePtr image;
  std::function<Async<SnapshotRef>()> unlock;  // For a saved template: fetches its key.
};
using PoolOrders = std::map<PoolKey, PoolOrder>;

struct PoolStatus {
  std::string name;
  std::string owner;
  Shape shape;
  size_t floor = 0;
  size_t target = 0;
  size_t ready = 0;
};

class Pools {
 public:
  virtual ~Pools() = default;

  // Keeps pools for `orders` and the built-in templates. On return, no other pool has a VM.
  virtual Task<> SetOrders(PoolOrders orders) = 0;
  // Pools grow only into the memory that sandboxes leave free.
  virtual void SetFreeMemory(uint64_t free_mib) = 0;
  virtual PoolStatus StatusOf(const PoolKey& key) const = 0;
};

}  // namespace space::runtime
