// Blocking operations on the guest's files. Paths are absolute, and the calling thread already
// acts as the request's user.
#pragma once

#include "base/result.h"
#include "wire/messages.h"

namespace space::guest {

Result<wire::FileReply> Perform(const wire::Stat& request);
Result<wire::Listing> Perform(const wire::List& request);
Result<wire::Done> Perform(const wire::MakeDirectory& request);
Result<wire::Done> Perform(const wire::Remove& request);
Result<wire::Done> Perform(const wire::Move& request);
Result<wire::Done> Perform(const wire::MakeSymlink& request);

}  // namespace space::guest
