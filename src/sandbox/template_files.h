// Templates' snapshots and guest images, as they lie in the state directory. The functions block.
//
// A user's snapshot holds only what differs from its template, so a template is named after its
// memory, and is never changed or made again under that id.
#pragma once

#include <set>

#include "sandbox/templates.h"
#include "vmm/vmm.h"

namespace space::sandbox {

class TemplateFiles {
 public:
  explicit TemplateFiles(const std::string& state);

  // The images' own files may be replaced at any time. Before the server is confined, this gives
  // them a second name in the state directory, if that is on the same file system.
  static void LinkImages(const std::string& state, const Templates& templates);
  // Afterwards, this copies whatever that left out.
  Result<> KeepImage(const vmm::GuestImage& image) const;

  // `compatibility` is all that it depends on. Returns its id.
  Result<std::string> Save(const std::string& compatibility, const TemplateSpec& spec, Shape shape,
                           const vmm::Capture& capture) const;
  // The id of one that new sandboxes can start from.
  Result<std::string> Find(const std::string& compatibility) const;
  // From now on, Find passes it over.
  Result<> Retire(const std::string& id) const;

  // A sealed copy, once it is checked against the id.
  Result<std::shared_ptr<const Fd>> LoadMemory(const std::string& id) const;
  Result<std::string> LoadDevices(const std::string& id) const;
  Result<std::shared_ptr<const Fd>> OpenDisk(const std::string& id) const;
  Result<std::optional<Startup>> LoadStartup(const std::string& id) const;
  // What it was booted from, with no blank disk.
  Result<std::shared_ptr<const vmm::GuestImage>> OpenImage(const std::string& id) const;

  // Keeps those in `needed`, the `spare` last used of each `current` image, and their images.
  Result<> Trim(const std::set<std::string>& needed, size_t spare,
                const std::vector<TemplateSpecPtr>& current) const;

 private:
  std::string Path(std::string_view id, std::string_view name = "") const;

  std::string templates_;
  std::string images_;
};

}  // namespace space::sandbox
