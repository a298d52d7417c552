// A folder's entries, as the toolbox and init both report them.
#pragma once

#include <string>

#include "backend/base/status.h"

namespace glovebox::wire {

// A serialised Listing of the open folder, of at most kChunkBytes.
absl::StatusOr<std::string> ListEntries(int folder, size_t offset, size_t limit);

}  // namespace glovebox::wire
