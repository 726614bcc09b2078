// Answering a guest's DNS queries. None is ever passed on.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "policy/address.h"

namespace space::gateway {

// Takes a valid host name. Returning no address means that the name does not exist.
using LookUp = std::function<std::optional<policy::Address>(const std::string& name)>;

// The reply, or nothing if `message` is not a query.
std::optional<std::string> AnswerQuery(std::string_view message, const LookUp& look_up);

}  // namespace space::gateway
