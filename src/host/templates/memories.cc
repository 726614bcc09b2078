#include "host/templates/memories.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace space::host {
namespace {

// A memory file grows as clones touch pages that the template never did.
uint64_t ResidentBytes(const Fd& memory) {
  struct stat status{};
  return fstat(memory.get(), &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
}

}  // namespace

TemplateBudget TemplateBudget::For(const std::string& state, uint64_t memory_mib,
                                   uint64_t disk_mib) {
  std::error_code unknown;
  const uint64_t capacity = std::filesystem::space(state, unknown).capacity;
  const uint64_t share = std::max<uint64_t>(unknown ? 0 : capacity / 10, kGiB);
  return {memory_mib * kMiB, disk_mib > 0 ? disk_mib * kMiB : share};
}

Async<TemplateMemories::MemoryPtr> TemplateMemories::Get(std::string id) {
  const Semaphore::Permit lock = co_await loading_.Acquire(id, kNever);
  MemoryPtr memory = known_[id].memory.lock();
  if (!memory) {
    std::erase_if(known_, [](const auto& each) { return each.second.memory.expired(); });
    uint64_t disk_bytes = 0;
    CO_TRY_ASSIGN(memory, co_await threads_->Run([&] {
      disk_bytes = files_->DiskBytes(id);
      return files_->LoadMemory(id);
    }));
    known_[id] = {memory, disk_bytes};
  }
  NoteUse(id);
  co_return memory;
}

void TemplateMemories::NoteUse(const std::string& id) {
  const Known& known = known_.at(id);
  std::erase_if(kept_, [&](const Kept& each) { return each.id == id; });
  kept_.push_front({id, known.memory.lock(), known.disk_bytes});
  TemplateBudget used;
  std::erase_if(kept_, [&](const Kept& each) {
    const TemplateBudget with = {used.memory_bytes + ResidentBytes(*each.memory),
                                 used.disk_bytes + each.disk_bytes};
    // The latest stays even if it alone is too large, or each of its clones would load it again.
    const bool stays = each.id == id || (with.memory_bytes <= budget_.memory_bytes &&
                                         with.disk_bytes <= budget_.disk_bytes);
    if (stays) used = with;
    if (!stays) files_->NoteUse(each.id);
    return !stays;
  });
}

std::set<std::string> TemplateMemories::KeptIds() const {
  std::set<std::string> ids;
  for (const Kept& each : kept_) ids.insert(each.id);
  return ids;
}

std::set<std::string> TemplateMemories::InUse() const {
  const std::set<std::string> kept = KeptIds();
  std::set<std::string> ids;
  for (const auto& [id, known] : known_) {
    if (known.memory.use_count() > (kept.contains(id) ? 1 : 0)) ids.insert(id);
  }
  return ids;
}

uint64_t TemplateMemories::SpareDiskBytes() const {
  uint64_t left = budget_.disk_bytes;
  for (const Kept& each : kept_) left -= std::min(left, each.disk_bytes);
  return left;
}

void TemplateMemories::ForgetRemoved() {
  std::erase_if(kept_, [this](const Kept& each) { return !files_->Has(each.id); });
}

}  // namespace space::host
