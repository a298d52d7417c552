#pragma once

#include "backend/base/status.h"
#include "backend/wire/frames.h"
#include "backend/wire/guest.pb.h"

namespace glovebox::init {

// Runs `command`, relaying its streams as frames on this process's stdin and stdout. When its
// first process ends, or the daemon asks, kills and reaps every other process in the container,
// and only then sends the kEnd frame. Returns when the daemon hangs up, and not before: an engine
// may drop output that it has not yet copied when a container exits.
// `reader` holds whatever followed the command's frame.
absl::Status Supervise(const wire::Command& command, wire::FrameReader& reader);

}  // namespace glovebox::init
