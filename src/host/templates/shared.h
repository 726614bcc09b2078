// Keeps a worker's TemplateFiles in step with the cluster's SharedFiles, of which they are a cache.
#pragma once

#include "host/templates/files.h"
#include "host/templates/shared_files.h"

namespace space::host {

class SharedTemplates {
 public:
  // `changing` is held to add anything to `files`. No caller may hold it.
  SharedTemplates(SharedFiles* shared_files, const TemplateFiles* files, Semaphore* changing)
      : shared_files_(shared_files), files_(files), changing_(changing) {}

  // Once this returns, every worker can fetch the booted snapshot and its image for as long as a
  // row that was stored before the call, or a copy of that, names it.
  Async<> Share(std::string id);
  // Returns a statement for the transaction that stores a need for the built image.
  Async<db::Statement> ShareRoot(std::string root);

  // These fetch only what is missing here. If the cluster lacks it too, they fail with kNotFound.
  Async<> Fetch(std::string id);
  Async<> FetchRoot(std::string root);
  // Fetches the latest compatible booted snapshot, without its image. False if there is none.
  Async<bool> FetchLike(std::string compatibility);

 private:
  Async<> ShareSnapshot(std::string id, std::vector<std::string> images);
  Async<> ShareImage(std::string file);
  Async<snapshot::NamedFiles> Download(std::string name);
  Async<> FetchSnapshot(std::string id);
  Async<> FetchImage(std::string file);

  SharedFiles* shared_files_;
  const TemplateFiles* files_;
  Semaphore* changing_;
  Semaphores transfers_;  // By name, so that each file is sent or fetched once.
  ThreadPool thread_{1};
};

// Shares all that the rows in `database` need of one machine's state directory. It may be repeated.
Async<> PublishTemplates(db::Database* database, snapshot::BlobStore* store, std::string state);

}  // namespace space::host
