// Members of request bodies that dialects share. Problems go to the reader.
#pragma once

#include "base/object_reader.h"
#include "model/records.h"

namespace space::api {

inline constexpr size_t kMaxNameBytes = 128;

Environment ReadEnvironment(ObjectReader& parent, std::string_view key = "env");
// From the member "metadata".
Metadata ReadMetadata(ObjectReader& parent);
// How a sandbox uses the secret `name`: from "env", "hosts" and the lists of places.
policy::Placeholder ReadSecretUse(ObjectReader& fields, std::string name);
// From "network_policy" and "secrets". The spec must have its `env` already.
void ReadNetwork(ObjectReader& fields, SandboxSpec& spec);
// What `fields` leaves out is as in `shape`.
Shape ReadShape(ObjectReader fields, Shape shape);

// Also true for a checkpoint's id.
bool IsCheckpointName(std::string_view name);
// From "name". Empty if there is none.
std::string ReadNewCheckpointName(ObjectReader& fields);

}  // namespace space::api
