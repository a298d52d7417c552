#include "backend/sandbox/output.h"

#include <algorithm>

namespace glovebox {

void OutputCapture::Add(Stream stream, absl::string_view bytes) {
  Kept& kept = stream == Stream::kStdout ? out_ : err_;
  kept.total += bytes.size();
  if (budget_ == 0) return;
  kept.bytes.append(bytes.data(), bytes.size());
  // Trimming only now and then keeps the cost linear.
  if (kept.bytes.size() > 3 * budget_) kept.bytes.erase(budget_, kept.bytes.size() - 2 * budget_);
}

void OutputCapture::Fill(v1::ExecResponse& response) const {
  const uint64_t err_share = std::min<uint64_t>(err_.total, budget_ / 2);
  const uint64_t out_size = std::min<uint64_t>(out_.total, budget_ - err_share);
  const uint64_t err_size = std::min<uint64_t>(err_.total, budget_ - out_size);
  const auto cut = [](const Kept& kept, uint64_t size) {
    return kept.bytes.substr(0, size / 2) +
           kept.bytes.substr(kept.bytes.size() - (size - size / 2));
  };
  response.set_stdout(cut(out_, out_size));
  response.set_stderr(cut(err_, err_size));
  response.set_stdout_dropped_bytes(out_.total - out_size);
  response.set_stderr_dropped_bytes(err_.total - err_size);
  if (out_.total > out_size) response.set_stdout_cut_offset(out_size / 2);
  if (err_.total > err_size) response.set_stderr_cut_offset(err_size / 2);
}

}  // namespace glovebox
