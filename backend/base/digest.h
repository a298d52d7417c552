// SHA-256 and random ids.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

struct evp_md_ctx_st;

namespace glovebox {

class Sha256 {
 public:
  Sha256();
  void Add(absl::string_view bytes);
  // Lowercase hex. Call it once.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string Sha256Hex(absl::string_view bytes);
// Of all that is left of it.
absl::StatusOr<std::string> Sha256OfFile(int fd);

// `digits` lowercase hex digits from the kernel's random source. At most 64.
std::string RandomHex(size_t digits);

// Whether `text` is exactly `digits` lowercase hex digits.
bool IsHex(absl::string_view text, size_t digits);

}  // namespace glovebox
