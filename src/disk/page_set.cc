#include "disk/page_set.h"

#include <algorithm>
#include <bit>

namespace space::disk {
namespace {

constexpr uint64_t kWordPages = 64;
constexpr uint64_t kBlockPages = 8 * kPageBytes;

uint64_t RoundUp(uint64_t count, uint64_t unit) { return (count + unit - 1) / unit; }

// Calls visit(word, mask) for the pages from `first` to `end` that are in the block `number`.
void ForEachWord(uint64_t number, uint64_t first, uint64_t end, auto visit) {
  end = std::min(end, (number + 1) * kBlockPages);
  for (uint64_t page = std::max(first, number * kBlockPages), count = 0; page < end;
       page += count) {
    count = std::min(kWordPages - page % kWordPages, end - page);
    visit(page % kBlockPages / kWordPages, ~0ULL >> (kWordPages - count) << page % kWordPages);
  }
}

}  // namespace

Result<PageSet> PageSet::Load(const Fd& file, uint64_t disk_bytes) {
  const uint64_t blocks = RoundUp(disk_bytes, kBlockPages * kPageBytes);
  TRY_ASSIGN(Fd own, Duplicate(file.get()));
  TRY_ASSIGN(const Pages stored, DataPages(std::move(own), blocks * sizeof(Block)));
  PageSet set;
  for (const Extent& piece : stored.Pieces(sizeof(Block))) {
    Block block;
    TRY(ReadAllAt(file.get(), {reinterpret_cast<char*>(block.data()), sizeof(block)}, piece.at));
    if (block != Block()) set.blocks_[piece.at / sizeof(Block)] = block;
  }
  set.Remove(disk_bytes, blocks * kBlockPages * kPageBytes - disk_bytes);
  set.changed_.clear();
  return set;
}

Result<> PageSet::Store(const Fd& file) {
  for (const uint64_t number : changed_) {
    const Block block = blocks_.contains(number) ? blocks_[number] : Block();
    TRY(WriteAllAt(file.get(), {reinterpret_cast<const char*>(block.data()), sizeof(block)},
                   number * sizeof(block)));
  }
  changed_.clear();
  return Ok();
}

void PageSet::Set(uint64_t offset, uint64_t length, bool member) {
  const uint64_t first = offset / kPageBytes;
  const uint64_t end = RoundUp(offset + length, kPageBytes);
  for (uint64_t number = first / kBlockPages; length > 0 && number * kBlockPages < end; ++number) {
    if (!member && !blocks_.contains(number)) continue;
    Block& block = blocks_[number];
    uint64_t flipped = 0;
    ForEachWord(number, first, end, [&](size_t word, uint64_t mask) {
      const uint64_t flips = mask & (member ? ~block[word] : block[word]);
      block[word] ^= flips;
      flipped |= flips;
    });
    if (flipped != 0) changed_.insert(number);
    if (!member && flipped != 0 && block == Block()) blocks_.erase(number);
  }
}

Ranges PageSet::Within(uint64_t offset, uint64_t length) const {
  const uint64_t first = offset / kPageBytes;
  const uint64_t end = RoundUp(offset + length, kPageBytes);
  Ranges ranges;
  for (auto each = blocks_.lower_bound(first / kBlockPages);
       length > 0 && each != blocks_.end() && each->first * kBlockPages < end; ++each) {
    ForEachWord(each->first, first, end, [&](size_t word, uint64_t mask) {
      const uint64_t start = each->first * kBlockPages + word * kWordPages;
      // Adding its lowest bit to a word clears the lowest run of ones.
      for (uint64_t bits = each->second[word] & mask; bits != 0; bits &= bits + (bits & -bits)) {
        const int skipped = std::countr_zero(bits);
        Append(&ranges, (start + skipped) * kPageBytes,
               std::countr_one(bits >> skipped) * kPageBytes);
      }
    });
  }
  return ranges;
}

uint64_t PageSet::FirstOffset() const {
  const auto& [number, block] = *blocks_.begin();
  const auto* word = std::ranges::find_if(block, [](uint64_t bits) { return bits != 0; });
  return (number * kBlockPages + (word - block.data()) * kWordPages + std::countr_zero(*word)) *
         kPageBytes;
}

}  // namespace space::disk
