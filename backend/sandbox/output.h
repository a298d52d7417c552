#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "glovebox/v1/tools.pb.h"

namespace glovebox {

enum class Stream { kStdout, kStderr };

// Keeps the head and tail of a command's two streams in bounded memory. Each stream is sure of
// half the budget, and gets what the other does not need. Not thread-safe.
class OutputCapture {
 public:
  explicit OutputCapture(size_t budget_bytes) : budget_(budget_bytes) {}

  void Add(Stream stream, absl::string_view bytes);
  // Sets the output, dropped-byte and cut-offset fields.
  void Fill(v1::ExecResponse& response) const;

 private:
  struct Kept {
    std::string bytes;  // The first `budget_` bytes, then at least the last `budget_`.
    uint64_t total = 0;
  };

  size_t budget_;
  Kept out_;
  Kept err_;
};

}  // namespace glovebox
