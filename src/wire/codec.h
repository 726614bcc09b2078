// A binary encoding for plain structs: their fields in order, little-endian, with a 32-bit count
// before each string and list and a flag before each optional.
//
// Decoding trusts nothing, and allocates in proportion to the bytes that are really there.
// A message may gain fields at its end: decoders skip those that they do not know, and leave those
// that are missing at their defaults. Structs inside a message can never change.
#pragma once

#include <bit>
#include <boost/pfr/core.hpp>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/result.h"

namespace space::wire {

static_assert(std::endian::native == std::endian::little);

template <typename T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

class Encoder {
 public:
  explicit Encoder(std::string* out) : out_(out) {}

  void Put(Scalar auto value) {
    out_->append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  void Put(const std::string& text) {
    Put(static_cast<uint32_t>(text.size()));
    // Reserve extra, or the few bytes after a large text would make the whole buffer be copied.
    if (text.size() > out_->capacity()) out_->reserve(out_->size() + text.size() + 64);
    out_->append(text);
  }
  template <typename T>
  void Put(const std::vector<T>& list) {
    Put(static_cast<uint32_t>(list.size()));
    for (const T& element : list) Put(element);
  }
  template <typename T>
  void Put(const std::optional<T>& value) {
    Put(value.has_value());
    if (value) Put(*value);
  }
  template <typename T>
    requires std::is_aggregate_v<T>
  void Put(const T& fields) {
    boost::pfr::for_each_field(fields, [this](const auto& field) { this->Put(field); });
  }

 private:
  std::string* out_;
};

class Decoder {
 public:
  explicit Decoder(std::string_view in) : in_(in) {}

  bool ok() const { return ok_; }
  bool done() const { return in_.empty(); }

  void Get(bool& value) { value = Read<uint8_t>() != 0; }
  void Get(Scalar auto& value) {
    const std::string_view bytes = Take(sizeof(value));
    if (ok_) std::memcpy(&value, bytes.data(), sizeof(value));
  }
  void Get(std::string& text) { text = Take(Read<uint32_t>()); }
  template <typename T>
  void Get(std::vector<T>& list) {
    for (auto left = Read<uint32_t>(); ok_ && left > 0; --left) Get(list.emplace_back());
  }
  template <typename T>
  void Get(std::optional<T>& value) {
    if (Read<bool>()) value = Read<T>();
  }
  template <typename T>
    requires std::is_aggregate_v<T>
  void Get(T& fields) {
    boost::pfr::for_each_field(fields, [this](auto& field) { this->Get(field); });
  }

  template <typename T>
  T Read() {
    T value{};
    Get(value);
    return value;
  }

 private:
  std::string_view Take(size_t count) {
    ok_ = ok_ && count <= in_.size();
    if (!ok_) return {};
    const std::string_view taken = in_.substr(0, count);
    in_.remove_prefix(count);
    return taken;
  }

  std::string_view in_;
  bool ok_ = true;
};

template <typename Message>
std::string Encode(const Message& message) {
  std::string out;
  Encoder(&out).Put(message);
  return out;
}

template <typename Message>
Result<Message> Decode(std::string_view bytes) {
  Message message{};
  Decoder decoder(bytes);
  boost::pfr::for_each_field(message, [&](auto& field) {
    if (!decoder.done()) decoder.Get(field);
  });
  if (!decoder.ok()) return MakeError(ErrorKind::kInvalid, "a message ends inside a field");
  return message;
}

}  // namespace space::wire
