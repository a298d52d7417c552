#pragma once

#include <git2.h>

#include <cstdint>
#include <memory>

#include "absl/strings/string_view.h"

namespace glovebox::repo {

// SHA-1, as Git names objects and seals packs with it.
class Sha1 {
 public:
  Sha1();
  // Gives the blob's id, once its `size` bytes are added.
  static Sha1 ForBlob(uint64_t size);

  void Add(absl::string_view bytes);
  git_oid Finish();

 private:
  std::shared_ptr<void> context_;
};

}  // namespace glovebox::repo
