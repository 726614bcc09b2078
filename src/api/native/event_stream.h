// Streams as server-sent events.
#pragma once

#include "api/native/frames.h"
#include "api/native/route.h"

namespace space::api::native {

// Whether the request's Accept header asks for events.
bool WantsEvents(const Call& call);

// From Last-Event-ID, or ?last_event_id= for a client that cannot set headers. 0 without either.
Result<uint64_t> ResumePoint(const Call& call);

// Sends `frames`, and then those of the source until it ends. A source that fails at once gives an
// error and no stream, unless there are `frames` that the client must see.
Reply EventStream(Call* call, int status, std::shared_ptr<FrameSource> source,
                  std::vector<Frame> frames = {});

}  // namespace space::api::native
