#include "sandbox/templates/tags.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/files.h"
#include "base/log.h"
#include "base/machine_name.h"
#include "sandbox/state/limits.h"
#include "store/built_image.h"

namespace space::sandbox {
namespace {

constexpr size_t kCachedTemplates = 16;
constexpr int kPublishTries = 16;

bool IsHidden(std::string_view name) { return name.starts_with('.'); }

Error NoSuchTemplate(std::string_view reference) {
  return MakeError(ErrorKind::kNotFound, "no template ", Quote(reference),
                   "; `space template ls` lists them")
      .With("field", "template");
}

runtime::PoolKey PoolKeyOf(const SavedTemplate& saved) {
  return {!saved.manifest.empty() ? saved.manifest
          : saved.image           ? saved.image->digest
                                  : saved.template_reference,
          saved.shape};
}

BuiltImagePtr WithDigest(BuiltImage image) {
  const std::string text = store::BuiltImageToText(std::make_shared<const BuiltImage>(image));
  image.digest = "sha256:" + ToHex(Sha256(text));
  return std::make_shared<const BuiltImage>(std::move(image));
}

}  // namespace

Async<> TemplateTags::Load() {
  CO_TRY_ASSIGN(std::vector<SavedTemplate> all, co_await table_.All());
  for (SavedTemplate& saved : all) Enter(std::move(saved));
  co_return Ok();
}

Async<> TemplateTags::Refresh(OrgId org) {
  if (!database_->IsShared()) co_return Ok();
  const int64_t before = seen_[org];
  CO_TRY_ASSIGN(const int64_t count, co_await changes_.Of(org));
  if (count == seen_[org]) co_return Ok();
  CO_TRY_ASSIGN(std::vector<SavedTemplate> all, co_await table_.AllOf(org));
  if (seen_[org] != before && seen_[org] >= count) co_return Ok();  // Another refresh was quicker.
  seen_[org] = count;
  tags_.erase(org);
  for (SavedTemplate& saved : all) Enter(std::move(saved));
  refreshed_ = true;
  co_return Ok();
}

Async<> TemplateTags::RefreshFor(OrgId org, std::string reference) {
  if (reference.empty() || runtime_->templates().Has(NameIn(reference))) co_return Ok();
  co_return co_await Refresh(std::move(org));
}

Async<> TemplateTags::CatchUp(Duration span) {
  CO_TRY_ASSIGN(const store::ChangeTable::Counts counts, co_await changes_.Recent(span));
  for (const auto& [org, count] : counts) {
    if (count != seen_[org]) CO_TRY(co_await Refresh(org));
  }
  if (std::exchange(refreshed_, false)) co_await Tidy();
  co_return Ok();
}

void TemplateTags::NoteUse(const std::string& data) {
  if (!database_->IsShared()) return;
  used_.remove(data);
  used_.push_front(data);
  if (used_.size() > kCachedTemplates) used_.pop_back();
}

bool TemplateTags::IsKeptHere(const SavedTemplate& saved) const {
  return !database_->IsShared() || saved.pool_size > 0 ||
         std::ranges::count(used_, saved.image ? saved.image->root : saved.base) > 0;
}

std::vector<std::string> TemplateTags::Cached() const {
  std::vector<std::string> names;
  for (const auto& [org, tags] : tags_) {
    for (const auto& [name, saved] : tags) {
      if (!IsHidden(name) && IsKeptHere(*saved)) names.push_back(name);
    }
  }
  return names;
}

void TemplateTags::Enter(SavedTemplate saved) {
  // A built-in template may have been rebuilt since.
  if (saved.manifest.empty() && !saved.image) {
    if (const auto spec = runtime_->templates().Find(saved.template_reference))
      saved.template_digest = (*spec)->digest;
  }
  SavedTemplatePtr& place = tags_[saved.org][CanonicalName(saved.name)];
  place = std::make_shared<const SavedTemplate>(std::move(saved));
}

Task<> TemplateTags::UpdatePools() {
  runtime::PoolOrders orders;
  for (const auto& [org, tags] : tags_) {
    for (const auto& [name, saved] : tags) {
      if (IsHidden(name) || saved->disk_only) continue;
      if (!CanLoadMemory(runtime_->info().machine, saved->machine)) continue;
      runtime::PoolOrder& order = orders[PoolKeyOf(*saved)];
      order.floor = std::max<size_t>(order.floor, saved->pool_size);
      const bool is_own = saved->image || !saved->manifest.empty();
      order.name = is_own ? saved->name : saved->template_reference;
      order.owner = is_own ? org.str() : "";
      order.image = saved->image;
      if (!saved->manifest.empty())
        order.unlock = std::bind_front(&keys::DataKeys::Unlock, keys_, org, saved->manifest);
    }
  }
  co_await runtime_->pools().SetOrders(std::move(orders));
}

runtime::TemplateNeeds TemplateTags::Needs() const {
  runtime::TemplateNeeds needs{.roots = {pinned_.begin(), pinned_.end()}};
  for (const auto& [org, tags] : tags_) {
    for (const auto& [name, saved] : tags) {
      if (!IsKeptHere(*saved)) continue;
      needs.bases.insert(saved->base);
      if (saved->image) needs.roots.insert(saved->image->root);
    }
  }
  return needs;
}

Result<SavedTemplatePtr> TemplateTags::Find(const OrgId& org, std::string_view reference,
                                            bool hidden) const {
  const auto tags = tags_.find(org);
  if (tags == tags_.end() || (IsHidden(reference) && !hidden)) return NoSuchTemplate(reference);
  const std::string_view name = NameIn(reference);
  if (const std::string_view rest = reference.substr(name.size()); rest.starts_with('@')) {
    for (const SavedTemplatePtr& saved : List(org, name)) {
      if (!name.empty() && MatchesDigest(DigestOf(*saved), rest.substr(1))) return saved;
    }
    return NoSuchTemplate(reference);
  }
  const auto found = tags->second.find(CanonicalName(reference));
  if (found == tags->second.end()) return NoSuchTemplate(reference);
  return found->second;
}

Result<SavedTemplatePtr> TemplateTags::FindToChange(const OrgId& org,
                                                    std::string_view reference) const {
  if (!runtime_->templates().Has(NameIn(reference))) return Find(org, reference);
  return MakeError(ErrorKind::kForbidden, "the built-in template ", Quote(NameIn(reference)),
                   " cannot be changed or deleted; a tag of your own can refer to it");
}

std::vector<SavedTemplatePtr> TemplateTags::List(const OrgId& org, std::string_view name) const {
  std::vector<SavedTemplatePtr> found;
  const auto tags = tags_.find(org);
  if (tags == tags_.end()) return found;
  for (const auto& [key, saved] : tags->second) {
    if (!IsHidden(key) && (name.empty() || NameIn(key) == name)) found.push_back(saved);
  }
  return found;
}

Shape TemplateTags::DefaultShapeOf(const OrgId& org, std::string_view reference) const {
  const Result<SavedTemplatePtr> own = Find(org, reference);
  return own ? (*own)->shape : runtime_->templates().DefaultShapeOf(reference);
}

size_t TemplateTags::ReadyOf(const SavedTemplate& saved) const {
  return runtime_->pools().StatusOf(PoolKeyOf(saved)).ready;
}

Result<> TemplateTags::CheckNames(const OrgId& org, const std::vector<std::string>& names) const {
  std::set<std::string> added;
  for (const std::string& text : names) {
    TRY_ASSIGN(const std::string name, ParseTemplateName(text));
    if (runtime_->templates().Has(NameIn(name))) {
      return MakeError(ErrorKind::kSchema, "name: ", Quote(NameIn(name)),
                       " is a built-in template's")
          .With("field", "name");
    }
    if (!Find(org, name)) added.insert(CanonicalName(name));
  }
  if (names.empty())
    return MakeError(ErrorKind::kSchema, "name: is required").With("field", "name");
  if (added.empty() || List(org).size() + added.size() <= kMaxPerOrg) return Ok();
  return MakeError(ErrorKind::kNoSpace, "an organisation's templates have at most ", kMaxPerOrg,
                   " tags; delete some");
}

SavedTemplate TemplateTags::Named(SavedTemplate saved, std::string name,
                                  const TemplateSettings& settings) const {
  saved.name = std::move(name);
  if (saved.image) saved.template_reference = saved.name;
  const SavedTemplatePtr before =
      Find(saved.org, saved.name, true).value_or(std::make_shared<const SavedTemplate>());
  saved.description = settings.description.value_or(before->description);
  saved.pool_size = settings.pool_size.value_or(before->pool_size);
  saved.policy = settings.policy.value_or(before->policy);
  return saved;
}

Async<> TemplateTags::CheckSettings(OrgId org, TemplateSettings settings,
                                    policy::Document replaced) {
  if (const int64_t size = settings.pool_size.value_or(0); size < 0 || size > kMaxPoolSize) {
    co_return MakeError(ErrorKind::kSchema, "pool_size: must be from 0 to ", kMaxPoolSize)
        .With("field", "pool_size");
  }
  if (const std::optional<policy::Document> document = settings.policy.value_or(std::nullopt))
    co_return co_await runtime_->network().Check(std::move(org), {*document, {}},
                                                 std::move(replaced));
  co_return Ok();
}

// A change that takes no more memory passes, so that a host can get back under a lowered limit.
Result<> TemplateTags::CheckPools(const std::vector<SavedTemplate>& changed) const {
  const auto memory_of = [](const SavedTemplate& saved) {
    return saved.pool_size * int64_t{saved.shape.memory_mib};
  };
  int64_t growth = 0;
  for (const SavedTemplate& saved : changed) {
    const Result<SavedTemplatePtr> before = Find(saved.org, saved.name);
    growth += memory_of(saved) - (before ? memory_of(**before) : 0);
  }
  int64_t total = growth;
  for (const auto& [org, tags] : tags_) {
    for (const auto& [name, saved] : tags) total += memory_of(*saved);
  }
  if (growth <= 0 || std::cmp_less_equal(total, pool_memory_mib_)) return Ok();
  return MakeError(ErrorKind::kSchema, "pool_size: templates' pools can hold ", pool_memory_mib_,
                   " MiB together, which is half of limits.memory_mib; make one smaller")
      .With("field", "pool_size");
}

// Returns the first tag that it stored, if any. It calls `plan` again if another worker changes the
// tags in between.
Async<SavedTemplatePtr> TemplateTags::Change(OrgId org, std::function<Result<Edit>()> plan) {
  using store::ChangeTable;
  using store::SavedTemplateTable;
  const Semaphore::Permit lock = co_await Hold();
  for (int tries = 0; tries < kPublishTries; ++tries) {
    CO_TRY(co_await Refresh(org));
    CO_TRY_ASSIGN(Edit edit, plan());
    CO_TRY(CheckPools(edit.put));
    std::vector<db::Statement> statements = std::move(edit.also);
    if (database_->IsShared()) {
      statements.insert(statements.begin(),
                        ChangeTable::CountingFrom(seen_[org], org, ChangeTable::kTemplates));
    }
    for (const SavedTemplatePtr& saved : edit.removed)
      statements.push_back(SavedTemplateTable::Remove(*saved));
    for (const SavedTemplate& saved : edit.put) SavedTemplateTable::AddReplace(saved, &statements);
    const Result<db::Rows> stored = co_await database_->Transact(std::move(statements));
    if (!stored && stored.error().Is(ChangeTable::kOvertaken)) continue;
    CO_TRY(stored);

    seen_[org] = -1;  // A refresh may have brought later tags than these.
    for (const SavedTemplatePtr& saved : edit.removed) {
      tags_[org].erase(CanonicalName(saved->name));
      NoteDropped(saved);
    }
    for (const SavedTemplate& saved : edit.put) {
      NoteDropped(Find(org, saved.name).value_or(nullptr));
      Enter(saved);
    }
    if (edit.put.empty()) co_return SavedTemplatePtr();
    co_return Find(org, edit.put.front().name);
  }
  co_return MakeError(ErrorKind::kUnavailable, "the templates keep changing; try again");
}

void TemplateTags::NoteDropped(const SavedTemplatePtr& saved) {
  if (saved && !saved->manifest.empty()) checkpoints_->CollectSoon(saved->org);
}

Task<> TemplateTags::Tidy() {
  co_await UpdatePools();
  LogIfFailed(co_await runtime_->template_store().Trim(), "removing old templates");
}

ImagePin TemplateTags::Pin(const std::string& root) {
  NoteUse(root);
  return ImagePin([this, at = pinned_.insert(root)] { pinned_.erase(at); });
}

Task<> TemplateTags::Release(BuiltImagePtr image) {
  if (!Needs().roots.contains(image->root))
    LogIfFailed(co_await runtime_->template_store().Trim(), "removing old templates");
}

Async<SavedTemplatePtr> TemplateTags::Publish(OrgId org, Publication publication) {
  CO_TRY(co_await Refresh(org));
  CO_TRY(CheckNames(org, publication.names));
  CO_TRY(CheckImageConfig(publication.config, publication.startup));
  CO_TRY(co_await CheckSettings(org, publication.settings));
  const Result<SavedTemplatePtr> published = co_await BootAndCommit(org, &publication);
  publication.root.Reset();
  co_await Tidy();
  co_return published;
}

Async<BuiltImagePtr> TemplateTags::KeepImage(OrgId org, const Publication* publication,
                                             ImagePin* pin) {
  BuiltImage image{.config = publication->config, .startup = publication->startup};
  if (publication->root) {
    runtime::TemplateStore& store = runtime_->template_store();
    CO_TRY_ASSIGN(image.bytes, FileSize(publication->root.get()));
    CO_TRY_ASSIGN(image.root, co_await store.NameRoot(&publication->root, org.str()));
    *pin = Pin(image.root);
    CO_TRY(co_await store.KeepRoot(&publication->root, image.root));
    co_return WithDigest(std::move(image));
  }
  for (const SavedTemplatePtr& saved : List(org)) {
    if (!saved->image || saved->image->root != publication->known_root) continue;
    image.root = saved->image->root;
    image.bytes = saved->image->bytes;
    *pin = Pin(image.root);
    co_return WithDigest(std::move(image));
  }
  co_return MakeError(ErrorKind::kNotFound, "no template has that image any more");
}

Async<SavedTemplatePtr> TemplateTags::BootAndCommit(OrgId org, Publication* publication) {
  const std::function<bool()>& wanted = publication->wanted;
  ImagePin pin;
  CO_TRY_ASSIGN(const BuiltImagePtr image, co_await KeepImage(org, publication, &pin));
  CO_TRY(co_await runtime_->template_store().Prepare(publication->names.front(), image,
                                                     publication->shape, wanted));
  std::vector<db::Statement> keeping;
  CO_TRY(co_await runtime_->template_store().ShareRoot(image->root, &keeping));

  co_return co_await Change(org, [&]() -> Result<Edit> {
    if (!wanted()) return MakeError(ErrorKind::kConflict, "nobody needs the template any more");
    TRY(CheckNames(org, publication->names));
    Edit edit{.also = keeping};
    edit.also.push_back(publication->also(image->digest));
    for (const std::string& text : publication->names) {
      TRY_ASSIGN(std::string name, ParseTemplateName(text));
      edit.put.push_back(Named({.id = SnapshotId::New(),
                                .org = org,
                                .template_digest = image->digest,
                                .shape = publication->shape,
                                .created_at = Now(),
                                .image = image,
                                .build = publication->build},
                               std::move(name), publication->settings));
    }
    return edit;
  });
}

Async<> TemplateTags::AddSaved(SavedTemplate saved, Store store) {
  Semaphore::Permit lock = co_await Hold();
  LogIfFailed(co_await Refresh(saved.org), "reading the settings of ", saved.name);
  saved = Named(saved, saved.name, {});
  const bool had_pool = saved.pool_size > 0;
  // The snapshot's data is stored by now, so it is better to lose the pool than the snapshot.
  if (!CheckPools({saved})) saved.pool_size = 0;
  const Result<> stored = co_await store(saved);
  checkpoints_->CollectSoon(saved.org);
  CO_TRY(stored);
  seen_[saved.org] = -1;
  Enter(std::move(saved));
  lock.reset();
  co_await (had_pool ? Tidy() : UpdatePools());
  co_return Ok();
}

Result<SavedTemplate> TemplateTags::CopyOf(const OrgId& org, std::string_view source) const {
  if (const Result<SavedTemplatePtr> own = Find(org, source)) return **own;
  const Result<runtime::TemplateSpecPtr> spec = runtime_->templates().Find(source);
  if (!spec && spec.error().kind != ErrorKind::kNotFound) return spec.error();
  if (!spec || (*spec)->hidden) return NoSuchTemplate(source);
  return SavedTemplate{.org = org,
                       .template_reference = (*spec)->name,
                       .shape = (*spec)->default_shape,
                       .created_at = Now()};
}

Async<SavedTemplatePtr> TemplateTags::Tag(OrgId org, std::string source, std::string name) {
  const auto plan = [&]() -> Result<Edit> {
    TRY(CheckNames(org, {name}));
    TRY_ASSIGN(std::string parsed, ParseTemplateName(name));
    TRY_ASSIGN(SavedTemplate copy, CopyOf(org, source));
    copy.id = SnapshotId::New();
    return Edit{.put = {Named(std::move(copy), std::move(parsed), {})}};
  };
  CO_TRY_ASSIGN(const SavedTemplatePtr tagged, co_await Change(org, plan));
  co_await Tidy();
  co_return tagged;
}

Async<SavedTemplatePtr> TemplateTags::Configure(OrgId org, std::string reference,
                                                TemplateSettings settings) {
  CO_TRY(co_await Refresh(org));
  CO_TRY_ASSIGN(const SavedTemplatePtr current, FindToChange(org, reference));
  CO_TRY(co_await CheckSettings(org, settings, current->policy.value_or(policy::Document())));
  const auto plan = [&]() -> Result<Edit> {
    TRY_ASSIGN(const SavedTemplatePtr before, FindToChange(org, reference));
    if (before->disk_only && settings.pool_size.value_or(0) > 0) {
      return MakeError(ErrorKind::kConflict,
                       "pool_size: a template that boots from its disk can have no pool")
          .With("field", "pool_size");
    }
    return Edit{.put = {Named(*before, before->name, settings)}};
  };
  CO_TRY_ASSIGN(const SavedTemplatePtr changed, co_await Change(org, plan));
  co_await UpdatePools();
  co_return changed;
}

Async<> TemplateTags::Delete(OrgId org, std::string reference, bool every_tag) {
  const auto plan = [&]() -> Result<Edit> {
    const std::string_view name = NameIn(reference);
    Edit edit;
    if (every_tag && !name.empty()) edit.removed = List(org, name);
    if (edit.removed.empty()) {
      TRY_ASSIGN(edit.removed.emplace_back(), FindToChange(org, reference));
    }
    return edit;
  };
  CO_TRY(co_await Change(org, plan));
  co_await Tidy();
  co_return Ok();
}

Async<> TemplateTags::DeleteHidden(OrgId org, std::string name) {
  const auto plan = [&]() -> Result<Edit> {
    TRY_ASSIGN(const SavedTemplatePtr saved, Find(org, name, true));
    return Edit{.removed = {saved}};
  };
  CO_TRY(co_await Change(org, plan));
  co_await Tidy();
  co_return Ok();
}

}  // namespace space::sandbox
