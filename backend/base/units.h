// Sizes, durations and addresses as people type and read them.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "backend/base/status.h"

namespace glovebox {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

// "4096", "512M", "1.5 GiB", "2gb". Units are powers of 1024, as in Docker. Must be positive.
absl::StatusOr<int64_t> ParseBytes(absl::string_view text);
// "30s", "1m30s", "250ms", or a bare number of seconds. Must be positive.
absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text);

// "worker.example:7443", "127.0.0.1:7443", "[::1]:7443".
bool IsHostAndPort(absl::string_view text);

// "512 MiB", "1.5 GiB", "17 bytes".
std::string FormatBytes(uint64_t bytes);

}  // namespace glovebox
