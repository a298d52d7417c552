// The labels on every container and volume.
#pragma once

namespace glovebox {

inline constexpr char kSessionLabel[] = "ai.codenib.sandbox";  // The session's id.
inline constexpr char kOwnerLabel[] = "ai.codenib.owner";      // Which daemon's state has it.
inline constexpr char kKindLabel[] = "ai.codenib.kind";
// Unix seconds by which its job is over, whatever its lease. For a reaper that lacks that state.
inline constexpr char kExpiresLabel[] = "ai.codenib.expires";

}  // namespace glovebox
