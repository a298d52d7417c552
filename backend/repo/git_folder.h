#pragma once

#include "backend/repo/source.h"

namespace glovebox::repo {

// Gives the newly filled workspace at `root` a shallow repository of its own, with the packs of
// `store` and HEAD detached at the source's commit. `description`, if not empty, is as
// `git describe --tags` prints it, and becomes the one tag.
absl::Status MakeGitFolder(const Repository& store, const Source& source, int root,
                           const std::string& description);

// "v1.2" for "v1.2" or "v1.2-0-gabc1234", but "v1.2+5.gabc1234" for "v1.2-5-gabc1234": with no
// history Git cannot count commits, and build tools accept a version only in the last form.
std::string TagFor(absl::string_view description, const git_oid& commit);

}  // namespace glovebox::repo
