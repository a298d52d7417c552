// Git LFS's pointers.
#pragma once

#include <map>
#include <string>

#include "backend/repo/tree.h"

namespace glovebox::repo {

struct LfsPointer {
  std::string sha256;
  uint64_t size = 0;
};

// By path: the files that hold a pointer, and that a .gitattributes gives `filter=lfs`.
// `listing` may have its submodules expanded; no attribute reaches into one.
absl::StatusOr<std::map<std::string, LfsPointer>> FindLfsPointers(const Repository& repository,
                                                                  const Listing& listing);

}  // namespace glovebox::repo
