// Organisations' own templates: built from images, saved from sandboxes, or built-in ones under
// another name. What is in memory changes only once it is stored.
//
// A reference is "NAME", "NAME:TAG", or "NAME@sha256:" with 12 to 64 digits of a tag's digest.
// A tag's data stays on disk for as long as another tag, a sandbox or a snapshot needs it.
//
// In a cluster each worker has a copy of all tags, as of its last Refresh, and applies changes to
// the latest tags. It keeps the data only of tags that have a pool or that it has used recently.
#pragma once

#include "keys/data_keys.h"
#include "model/template_names.h"
#include "sandbox/state/checkpoints.h"
#include "store/change_table.h"
#include "store/saved_template_table.h"

namespace space::sandbox {

// Keeps a built image on the host's disk.
using ImagePin = Guard<BuiltImage>;
using SavedTemplatePtr = std::shared_ptr<const SavedTemplate>;

// A setting that is left out keeps its value, even when the tag moves to a new template.
struct TemplateSettings {
  std::optional<std::string> description;
  std::optional<int64_t> pool_size;
  std::optional<std::optional<policy::Document>> policy;  // An empty one removes it.
};

// A finished build.
struct Publication {
  std::vector<std::string> names;  // Each "NAME" or "NAME:TAG".
  Fd root;                         // From NewImageFile, and holding an erofs image.
  std::string known_root;          // Instead of `root`: the BuiltImage::root of an existing tag.
  ImageConfig config;
  std::optional<Startup> startup;
  Shape shape;  // The default.
  TemplateSettings settings;
  std::string build;
  std::function<bool()> wanted;  // Polled until the last step. False cancels the publication.
  // Given the template's digest, and run in the transaction that stores the names.
  std::function<db::Statement(const std::string&)> also;
};

class TemplateTags {
 public:
  static constexpr size_t kMaxPerOrg = 1000;
  static constexpr int64_t kMaxPoolSize = 32;

  // All pools together hold at most `pool_memory_mib`.
  TemplateTags(db::Database* database, runtime::Runtime* runtime, keys::DataKeys* keys,
               Checkpoints* checkpoints, uint64_t pool_memory_mib)
      : table_(database),
        changes_(database, store::ChangeTable::kTemplates),
        database_(database),
        runtime_(runtime),
        keys_(keys),
        checkpoints_(checkpoints),
        pool_memory_mib_(pool_memory_mib) {}

  // Call once, before anything else.
  Async<> Load();
  // Tells the runtime, which must be open, which pools the tags ask for or may come to need.
  Task<> UpdatePools();
  runtime::TemplateNeeds Needs() const;

  // Learns what other workers have changed. On one machine it does nothing.
  Async<> Refresh(OrgId org);
  // Refreshes, unless `reference` names a built-in template.
  Async<> RefreshFor(OrgId org, std::string reference);
  // Refreshes all organisations with a change in the last `span`, and updates the pools.
  Async<> CatchUp(Duration span);
  // The names of the tags whose data this worker keeps, or may be fetching.
  std::vector<std::string> Cached() const;

  // Finds no built-in template. Names that start with '.' are internal, and need `hidden`.
  Result<SavedTemplatePtr> Find(const OrgId& org, std::string_view reference,
                                bool hidden = false) const;
  // In the order of "name:tag". With `name`, only its tags.
  std::vector<SavedTemplatePtr> List(const OrgId& org, std::string_view name = "") const;
  // The templates that were saved from sandboxes, newest first.
  Async<std::vector<SavedTemplate>> ListSaved(OrgId org, store::SavedTemplateQuery query) {
    return table_.List(std::move(org), std::move(query));
  }
  // Covers built-in templates too. For an unknown reference, it returns some valid shape.
  Shape DefaultShapeOf(const OrgId& org, std::string_view reference) const;
  // How many warm VMs of the template are ready.
  size_t ReadyOf(const SavedTemplate& saved) const;

  // Fails if a name is invalid or built in, or if the organisation would have too many tags.
  Result<> CheckNames(const OrgId& org, const std::vector<std::string>& names) const;
  // An empty, unnamed file, which disappears when it is closed.
  Result<Fd> NewImageFile() const { return runtime_->template_store().NewRootFile(); }
  // Hashes the image, boots it, runs its startup and takes its snapshot. Only then do all the names
  // move to it, at once. After a failure or a crash nothing of it is left. Returns the first
  // name's.
  Async<SavedTemplatePtr> Publish(OrgId org, Publication publication);
  // `store` writes the template to the database, with whatever else belongs in that transaction.
  using Store = std::function<Async<>(SavedTemplate)>;
  Async<> AddSaved(SavedTemplate saved, Store store);
  // Gives `source`, which may be built in, another name.
  Async<SavedTemplatePtr> Tag(OrgId org, std::string source, std::string name);
  Async<SavedTemplatePtr> Configure(OrgId org, std::string reference, TemplateSettings settings);
  // Deletes one tag, or with `every_tag` all tags of the reference's name.
  Async<> Delete(OrgId org, std::string reference, bool every_tag = false);
  Async<> DeleteHidden(OrgId org, std::string name);

  // While the result is held, no tag is added, replaced or deleted.
  Task<Semaphore::Permit> Hold() { return changing_.Acquire(kNever); }
  ImagePin Pin(const std::string& root);
  // Marks a root image or booted snapshot as recently used, so that this worker keeps it.
  void NoteUse(const std::string& data);
  // Call when a sandbox that started from `image` is deleted, so that an unused image is removed.
  Task<> Release(BuiltImagePtr image);

 private:
  using Tags = std::map<std::string, SavedTemplatePtr>;  // By canonical name.

  // One transaction about one organisation's tags.
  struct Edit {
    std::vector<SavedTemplate> put;
    std::vector<SavedTemplatePtr> removed;
    std::vector<db::Statement> also;
  };

  bool IsKeptHere(const SavedTemplate& saved) const;
  Result<SavedTemplatePtr> FindToChange(const OrgId& org, std::string_view reference) const;
  Result<SavedTemplate> CopyOf(const OrgId& org, std::string_view source) const;
  SavedTemplate Named(SavedTemplate saved, std::string name,
                      const TemplateSettings& settings) const;
  Async<> CheckSettings(OrgId org, TemplateSettings settings, policy::Document replaced = {});
  Result<> CheckPools(const std::vector<SavedTemplate>& changed) const;
  Async<SavedTemplatePtr> Change(OrgId org, std::function<Result<Edit>()> plan);
  void Enter(SavedTemplate saved);
  void NoteDropped(const SavedTemplatePtr& saved);
  Async<BuiltImagePtr> KeepImage(OrgId org, const Publication* publication, ImagePin* pin);
  Async<SavedTemplatePtr> BootAndCommit(OrgId org, Publication* publication);
  Task<> Tidy();

  store::SavedTemplateTable table_;
  store::ChangeTable changes_;
  db::Database* database_;
  runtime::Runtime* runtime_;
  keys::DataKeys* keys_;
  Checkpoints* checkpoints_;
  uint64_t pool_memory_mib_;
  std::map<OrgId, Tags> tags_;
  std::multiset<std::string> pinned_;
  std::map<OrgId, int64_t> seen_;  // The tags are at least as new as this count of changes.
  std::list<std::string> used_;    // Most recently used first.
  bool refreshed_ = false;         // Since the pools were updated.
  Semaphore changing_{1};
};

}  // namespace space::sandbox
