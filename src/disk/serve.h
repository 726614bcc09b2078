// A disk server's loop. It has one thread, and needs no server while no page is absent.
#pragma once

#include "disk/tracked_disk.h"

namespace space::disk {

// Serves the VMM on `device`, and servers that connect to `listener`. It goes on even after the VMM
// has gone, so that its own end always means a failure.
Result<> Serve(Fd device, Fd listener, TrackedDisk* disk);

}  // namespace space::disk
