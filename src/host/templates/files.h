// Templates' snapshots and guest images, as they lie in the state directory. The functions block.
//
// A user's snapshot holds only what differs from its template, so a template is named after its
// memory, and is never changed or made again under that id.
#pragma once

#include <map>
#include <set>

#include "runtime/builtin_templates.h"
#include "vmm/vmm.h"

namespace space::host {

class TemplateFiles {
 public:
  explicit TemplateFiles(const std::string& state);

  // The images' own files may be replaced at any time. Before the server is confined, this gives
  // them a second name in the state directory, if that is on the same file system.
  static void LinkImages(const std::string& state, const runtime::BuiltinTemplates& templates);
  // Afterwards, this copies whatever that left out.
  Result<> KeepImage(const runtime::GuestImage& image) const;

  // A built template's root file system is written into an unnamed file. NameRoot derives a name
  // from its content and owner, and KeepImageFile stores it under FileOfRoot of that name.
  Result<Fd> NewRootFile() const;
  static Result<std::string> NameRoot(const Fd& file, std::string_view owner);
  // An image with that root file system, and everything else from `base`.
  Result<std::shared_ptr<const runtime::GuestImage>> Combine(const std::string& root,
                                                             const runtime::GuestImage& base) const;

  // Saves a booted snapshot and returns its id. `compatibility` names all that it depends on.
  Result<std::string> Save(const std::string& compatibility, const runtime::TemplateSpec& spec,
                           Shape shape, const vmm::Capture& capture) const;
  // The id of a snapshot that new sandboxes can start from.
  Result<std::string> Find(const std::string& compatibility) const;
  bool Has(const std::string& id) const;
  // For the order in which Trim removes snapshots. Find counts as a use too.
  void NoteUse(const std::string& id) const;
  uint64_t DiskBytes(const std::string& id) const;
  // Makes Find skip this snapshot from now on.
  Result<> Retire(const std::string& id) const;

  // A sealed copy, once it is checked against the id.
  Result<std::shared_ptr<const Fd>> LoadMemory(const std::string& id) const;
  Result<std::string> LoadDevices(const std::string& id) const;
  Result<std::shared_ptr<const Fd>> OpenDisk(const std::string& id) const;
  Result<std::optional<Startup>> LoadStartup(const std::string& id) const;
  Result<std::optional<wire::Configure>> LoadConfig(const std::string& id) const;
  // The image that the snapshot was booted from, with no blank disk.
  Result<std::shared_ptr<const runtime::GuestImage>> OpenImage(const std::string& id) const;

  // For sharing files with other workers. The files given to the Keep functions must be unnamed.
  static std::string PrefixOfIds(const std::string& compatibility);
  static std::string FileOfRoot(const std::string& root);
  const std::string& images() const { return images_; }
  Result<std::vector<std::string>> ImageFilesOf(const std::string& id) const;
  Result<Fd> OpenImageFile(const std::string& name) const;
  Result<> KeepImageFile(const Fd& file, const std::string& name) const;
  Result<std::map<std::string, Fd>> OpenAll(const std::string& id) const;
  Result<> KeepAll(const std::string& id, const std::map<std::string, Fd>& files) const;

  // Keeps the snapshots in `needed`, the last used of each `current` image, and their images.
  // Current images then take turns at keeping one more, within `spare_bytes` in all, so that the
  // shapes of one cannot push out those of another. The first of `current` is the base. Each of
  // `roots`, combined with it, is current too.
  Result<> Trim(const std::set<std::string>& needed, uint64_t spare_bytes,
                const std::vector<runtime::TemplateSpecPtr>& current,
                const std::set<std::string>& roots) const;

 private:
  std::string Path(std::string_view id, std::string_view name = "") const;

  std::string templates_;
  std::string images_;
};

}  // namespace space::host
