#pragma once

#include <cstdint>
#include <string>

#include "backend/base/status.h"

namespace glovebox {

struct LineRequest {
  uint64_t offset = 0;  // The first line, counting from 1.
  uint64_t limit = 0;   // Zero for all.
  uint64_t max_bytes = 0;
};

struct LineRange {
  uint64_t size = 0;
  uint64_t remaining_lines = 0;
};

// Positions the regular file, of `file_size` bytes, at the requested lines. Errors name `shown`.
absl::StatusOr<LineRange> SeekToLines(int file, uint64_t file_size, const LineRequest& request,
                                      const std::string& shown);

}  // namespace glovebox
