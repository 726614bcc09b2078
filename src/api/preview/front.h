// Serves every request whose Host is a preview's, by forwarding it to the guest's port.
#pragma once

#include "api/dialect/call.h"

namespace space::api::preview {

inline const Route kRoute{"preview", kToken, kSandbox, kStreamed, kRunsAgain};

class Front final : public api::Front {
 public:
  Async<> Serve(Call* call) override;
  Task<> Fail(Call* call, Error error) override;
};

}  // namespace space::api::preview
